"""Seeded random networks, inputs and targets that reach every corner of spec.network and spec.target."""

from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from spikedet.sim.ports import encode
from spikedet.spec.lif import Carry
from spikedet.spec.network import MAX_LEFT_SHIFT, MAX_RIGHT_SHIFT, Gate, Layer, Network, Port, Tensor, Term
from spikedet.spec.target import Target
from tests.reference import layer_sums, place

CEILINGS = (1, 3, 4, 6, 15, 15, 100, 127, 255, 255, 255, 1023, 40_000, 2**16 - 1, 100_000, 2**24 - 1)
CHANNELS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 33, 40, 70)


def random_target(seed):
    rng = np.random.default_rng([seed, 1])

    def power(low, high):
        return 2 ** int(rng.integers(low.bit_length() - 1, high.bit_length()))

    lanes = power(16, 1024)
    while True:
        columns = power(max(4, lanes // 8), min(lanes, 256))
        bus_bytes = power(4, min(columns, 64))
        try:
            return Target(
                lanes=lanes,
                pipelined=seed % 2,
                columns=columns,
                neurons=power(1, columns),
                bus_bytes=bus_bytes,
                dram_bytes_per_cycle=power(max(1, bus_bytes // 4), bus_bytes),
                dram_latency=int(rng.choice([1, 2, 7, 32, 100])),
                burst_beats=power(1, 256),
                accumulator_bits=int(rng.choice([16, 20, 24, 27, 32, 32])),
                spike_buffer_bytes=power(max(1024, 8 * columns), 2**16) // 4 * int(rng.integers(4, 8)),
                spike_banks=power(1, 8),
                weight_buffer_bytes=lanes * power(16, 256),
                sum_buffer_bytes=columns * power(8, 256),
            )
        except ValidationError:
            continue


def random_inputs(network, seed, kind="random"):
    """One frame: `random` spikes, none at all (`silent`), or every value at its ceiling (`full`)."""
    rng = np.random.default_rng([seed, 2])
    return {port.name: _random_frame(rng, port, kind) for port in network.inputs}


def _random_frame(rng, port, kind):
    tensor = port.tensor
    shape = (tensor.channels, tensor.height * tensor.width)
    levels = rng.uniform(-0.05, 1.05, shape) * tensor.ceiling * (rng.random(shape) < rng.choice([0.2, 0.6, 1]))
    levels = {"random": levels, "silent": 0 * levels, "full": np.full(shape, tensor.ceiling + 1)}[kind]
    return ((levels - port.zero[:, None]) * port.scale[:, None]).astype(np.float32).reshape(port.shape)


def network_of(layer):
    """Of one layer, with values in and out as they are."""

    def port(each):
        shape = (1, each.channels, each.height, each.width)
        return Port(each.name, shape, each, np.ones(each.channels, "f"), np.zeros(each.channels, "f"))

    return Network(
        tuple(map(port, dict.fromkeys(term.source for term in layer.terms))), (layer,), (port(layer.output),)
    )


def random_network(seed, accumulator_bits=32, tensors=5, lean=False):
    """A network that computes `tensors` tensors. Those that nothing reads are its outputs.

    A `lean` one is more like a trained spiking network, with short windows, plain shortcuts and some 4-bit weights.
    """
    builder = (_LeanBuilder if lean else _Builder)(np.random.default_rng([seed, 3]), accumulator_bits)
    inputs = tuple(builder.add_input() for _ in range(builder.pick(1, 1, 2)))
    for _ in range(tensors):
        builder.add_tensor()
    layers = tuple(builder.layers)
    read = {reader.source for layer in layers for reader in (*layer.terms, layer.gate) if reader}
    written = dict.fromkeys(layer.output for layer in layers)
    outputs = tuple(builder.port(tensor) for tensor in written if tensor not in read or builder.chance(0.2))
    return Network(tuple(port for port in inputs if port.tensor in read), layers, outputs)


def random_lif_network(seed):
    """Two or three populations of LIF neurons, each over the same few time steps. The last one is the output."""
    builder = _LeanBuilder(np.random.default_rng([seed, 5]), 32)
    port, steps = builder.add_input(), builder.between(2, 5)
    source, source_steps = port.tensor, 1
    for _ in range(builder.between(2, 3)):
        stride = builder.pick((1, 1), (1, 1), (2, 2))
        size = (-(-source.height // source_steps // stride[0]), -(-source.width // stride[1]))
        channels = builder.pick(3, 6, 16, 20, 48)
        output = Tensor(f"lif{len(builder.layers)}", size[0] * steps, size[1], channels, builder.pick(1, 1, 4, 255))
        zeros = np.zeros(channels, np.int64)
        blank = Layer(output.name, output, size, (), zeros, np.full(channels, 20, np.uint8), step=(steps, 1))
        terms = [builder.term(blank, source, stride, builder.pick("dense", "dense", "grouped", "depthwise"))]
        terms += [builder.term(blank, source, stride, "shortcut")] if builder.chance(0.3) else []
        bias = builder.rng.integers(-(2**18), 2**20, channels)
        for step in range(steps):
            carry = Carry(builder.pick(256, 128, 192, 230, 64, 1, 255), hard=bool(builder.chance(0.5)))
            read = tuple(_at_step(term, step % source_steps, source_steps) for term in terms)
            layer = replace(blank, terms=read, bias=bias, origin=(step, 0), carry=carry if step < steps - 1 else None)
            builder.layers.append(layer)
        source, source_steps = output, steps
    return Network((port,), tuple(builder.layers), (builder.port(source),))


def _at_step(term, step, steps):
    """The term on one step's rows of its source, with weights whose sums lie about the threshold."""
    reach = np.abs(term.tap_weights.astype(int)).sum(axis=(1, 2, 3)) * term.source.ceiling
    shifts = np.clip(24 - np.log2(reach + 1), 0, 23).astype(np.uint8)
    walk = {name: (getattr(term, name)[0] * steps, getattr(term, name)[1]) for name in ("stride", "dilation")}
    return replace(term, shifts=shifts, origin=(term.origin[0] * steps + step, term.origin[1]), **walk)


class _Builder:
    """Runs a frame through each layer as it is made, to choose a bias and shifts that keep its neurons alive."""

    def __init__(self, rng, accumulator_bits):
        self.rng = rng
        self.bits = accumulator_bits
        self.values = {}
        self.layers = []

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return self.rng.random() < probability

    def tensor(self, size, channels, widest=2**24):
        ceilings = [ceiling for ceiling in CEILINGS if ceiling <= widest and ceiling < 2 ** (self.bits - 8)]
        return Tensor(f"t{len(self.values)}", *size, channels, self.pick(*ceilings))

    def channels(self, like):
        return self.pick(like, self.pick(*CHANNELS))

    def port(self, tensor):
        scale = self.rng.uniform(0.01, 2, tensor.channels).astype(np.float32)
        zero = self.rng.integers(0, 1 + self.pick(0, tensor.ceiling // 2), tensor.channels).astype(np.float32)
        return Port(tensor.name, (1, tensor.channels, tensor.height, tensor.width), tensor, scale, zero)

    def add_input(self):
        size = (self.between(2, 9), self.between(2, 11))
        port = self.port(self.tensor(size, self.pick(1, 3, *CHANNELS), widest=self.pick(255, 255, 2**24)))
        self.values[port.tensor] = encode(port, _random_frame(self.rng, port, "random"))
        return port

    def add_tensor(self):
        """One layer, or several that share their output by channels, by phases, or by both."""
        source = self.pick(*self.values, *[list(self.values)[-1]] * 4)
        stride = self.pick((1, 1), (1, 1), (1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (1, 2), (3, 1))
        size = (-(-source.height // stride[0]), -(-source.width // stride[1]))
        if self.chance(0.08):
            size = (1, 1)
        elif size == (1, 1) or self.chance(0.1):
            size = (self.between(1, 7), self.between(1, 7))
        step = self.pick((2, 2), (1, 2), (3, 1)) if size[0] * size[1] <= 30 and self.chance(0.25) else (1, 1)
        parts = [self.channels(source.channels) for _ in range(self.pick(1, 1, 1, 2, 3))]
        parts = parts if sum(parts) <= 100 else [min(parts[0], 100)]
        output = self.tensor((size[0] * step[0], size[1] * step[1]), sum(parts))
        values = np.zeros((output.height, output.width, output.channels), np.int64)
        for index, channels in enumerate(parts):
            for origin in np.ndindex(*step):
                zeros = np.zeros(channels, np.int64)
                where = {"first_channel": sum(parts[:index]), "origin": origin, "step": step}
                blank = Layer(f"{output.name}.{index}", output, size, (), zeros, zeros.astype(np.uint8), **where)
                layer, sums = self.maximum(blank, source, stride) or self.summing(blank, source, stride)
                place(layer, values)[:] = np.clip(sums >> layer.shifts.astype(np.int64), 0, output.ceiling)
                macs = sum(term.tap_weights.size for term in layer.terms if term.synaptic) * size[0] * size[1]
                self.layers.append(replace(layer, dense_macs=macs))
        self.values[output] = values

    def maximum(self, layer, source, stride):
        if source.window > 8 or source.channels < layer.channels or not self.chance(0.2):
            return None
        term = self.term(layer, source, stride, "depthwise")
        ones = np.ones((layer.channels, 1, 1, 1), np.int8)
        layer = replace(layer, terms=(replace(term, weights=ones, shifts=layer.shifts, synaptic=False),), maximum=True)
        return layer, layer_sums(layer, self.values)[0]

    def summing(self, layer, source, stride):
        terms = [self.term(layer, source, stride, self.pick("dense", "dense", "grouped", "depthwise", "shared"))]
        for _ in range(self.pick(0, 0, 0, 1, 1, 2)):
            other = self.pick(*self.values)
            reach = (other.height // layer.size[0], other.width // layer.size[1])
            terms.append(self.term(layer, other, reach, self.pick("dense", "depthwise", "shortcut", "shortcut")))
        layer = self.fit(replace(layer, terms=tuple(terms), gate=self.gate(layer)))
        return self.calibrate(layer)

    def term(self, layer, source, stride, kind):
        outputs = layer.channels
        groups = 1 if kind == "dense" or source.channels < outputs else outputs
        if kind == "grouped" or (kind == "shared" and self.chance(0.3)):
            groups = self.pick(*[n for n in range(1, min(outputs, source.channels) + 1) if outputs % n == 0])
        most = source.channels // groups
        members = (
            1 if groups == outputs and kind not in ("dense", "grouped") else self.pick(most, self.between(1, most))
        )
        kernel = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (2, 2), (1, 3), (3, 2), (5, 5), (4, 1))
        dilation = self.pick((1, 1), (1, 1), (1, 1), (2, 2), (1, 3), (2, 1))
        if kind == "shortcut" or (kernel == (5, 5) and groups * members > 16):
            kernel, dilation = (1, 1), (1, 1)
        origin = tuple(
            -((k - 1) * d // 2) + self.pick(0, 0, 0, 0, 0, -2, -1, 1) for k, d in zip(kernel, dilation, strict=True)
        )
        if layer.size == (1, 1) and kind == "shared":  # a global sum
            kernel, dilation, origin = (source.height, source.width), (1, 1), (0, 0)
        elif self.chance(0.06):
            stride, origin = self.pick((0, 0), (0, stride[1]), (stride[0], 0)), (0, 0)
        shape = (outputs, members, *((1, 1) if kind == "shared" else kernel))
        weights = self.rng.integers(-128, 128, shape) >> self.pick(0, 0, 0, 3)
        return Term(
            source,
            weights.astype(np.int8),
            self.rng.integers(0, self.pick(1, 1, 4, 12), outputs).astype(np.uint8),
            kernel=kernel,
            groups=groups,
            first_channel=self.between(0, source.channels - groups * members),
            stride=stride,
            dilation=dilation,
            origin=origin,
            pad=self.pick(0, 0, self.between(0, source.ceiling)),
            synaptic=kind not in ("shared", "shortcut"),
        )

    def gate(self, layer):
        sized = [tensor for tensor in self.values if (tensor.height, tensor.width) == layer.size]
        able = [tensor for tensor in sized if tensor.channels >= layer.channels and tensor.window <= 8]
        if not able or not self.chance(0.3):
            return None
        source = self.pick(*able)
        return Gate(source, np.zeros_like(layer.bias), self.between(0, source.channels - layer.channels))

    def fit(self, layer):
        """Lower the shifts, then the weights, until any sum fits the accumulator."""
        top_shifts = (int(term.shifts.max()) + 8 * (term.source.value_bytes - 1) for term in layer.terms)
        if layer.accumulator_bits() <= self.bits and max(top_shifts) <= MAX_LEFT_SHIFT:
            return layer
        return self.fit(replace(layer, terms=tuple(self.lowered(term) for term in layer.terms)))

    def lowered(self, term):
        if term.shifts.any():
            return replace(term, shifts=term.shifts // 2)
        if np.abs(term.weights.astype(int)).max() > 1:
            return replace(term, weights=(term.weights / 2).astype(np.int8))
        return replace(term, weights=term.weights * (self.rng.random(term.weights.shape) < 0.6))

    def calibrate(self, layer):
        """Silence a share of the neurons, and let the largest sums just pass the ceiling."""
        sums = layer_sums(layer, self.values)[0]
        over = (0, 1) if layer.size[0] * layer.size[1] > 3 else None
        low, high = np.quantile(sums, [self.pick(0.1, 0.5, 0.75), 0.97], axis=over).astype(np.int64)
        shifts = np.log2(np.maximum((high - low) / layer.output.ceiling, 1)).astype(np.uint8) + layer.shifts
        least, greatest = (limit.astype(np.int64) for limit in layer.sum_range())
        half = 2 ** (self.bits - 1)
        constant = np.clip(layer.bias - low, -half - least, half - 1 - greatest)
        layer = replace(layer, shifts=np.minimum(shifts, MAX_RIGHT_SHIFT))
        if layer.gate is None:
            return replace(layer, bias=constant), sums + constant
        layer = replace(layer, gate=replace(layer.gate, offset=constant))
        biased = replace(layer, bias=self.rng.integers(-50, 50, layer.channels))
        layer = biased if biased.accumulator_bits() <= self.bits else layer
        return layer, layer_sums(layer, self.values)[0]


class _LeanBuilder(_Builder):
    def tensor(self, size, channels, widest=2**24):
        return Tensor(f"t{len(self.values)}", *size, channels, self.pick(1, 7, 15, 15, 15, 15, 255))

    def channels(self, like):
        return self.pick(like + like % 2, like + like % 2, 2, 6, 16, 32, 48, 64, 96)

    def term(self, layer, source, stride, kind):
        term = super().term(layer, source, stride, self.pick(kind, "dense") if kind == "shared" else kind)
        weights, first = term.weights >> self.pick(0, 4), term.first_channel // 2 * 2
        if kind == "shortcut" and term.depthwise:
            return replace(term, weights=np.ones_like(weights), first_channel=first, stride=(1, 1), origin=(0, 0))
        if not term.depthwise and weights.shape[1] > 1:
            weights = weights[:, : weights.shape[1] // 2 * 2]
        return replace(term, weights=weights, first_channel=first)
