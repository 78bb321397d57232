"""What a program from a file must keep besides its bounds, for its results to mean what spec.network says."""

import math
from collections import Counter, defaultdict

import numpy as np

from spikedet.spec import image, isa
from spikedet.spec.bounds import Rules, network_bounds, schedule_bounds
from spikedet.spec.network import (
    MAX_LEFT_SHIFT,
    MAX_RIGHT_SHIFT,
    Layer,
    Network,
    Port,
    Tensor,
    accumulator_bits,
    neuron_steps,
)
from spikedet.spec.program import Program
from spikedet.spec.target import Target

MAX_DENSE_MACS = 2**50  # of a layer, so that sums over layers and frames fit 64 bits


def network_rules(network: Network, target: Target) -> Rules:
    yield from network_bounds(network)
    for port in (*network.inputs, *network.outputs):
        yield f"the shape or scale of {port.name!r}", _port_is_sound(port)
    for port in network.inputs:
        yield f"input {port.name!r}", len(port.shape) in (2, 3, 4) and port.shape[0] == 1 and bool(port.scale.all())
    shapes = [{port.name: port.shape for port in ports} for ports in (network.inputs[1:], network.outputs)]
    for before, after in network.states:
        yield (
            f"state {before!r}",
            before in shapes[0] and shapes[0][before] == shapes[1].get(after) and not network.tail,
        )
    written = Counter({port.tensor: port.tensor.values for port in network.inputs})
    writers: dict[Tensor, list[Layer]] = defaultdict(list)

    def whole(tensor: Tensor) -> bool:
        return written[tensor] == tensor.values

    for layer in network.layers:
        sources = (reader.source for reader in (*layer.terms, layer.gate) if reader)
        free = not whole(layer.output) and not any(_overlap(layer, other) for other in writers[layer.output])
        yield f"the place of layer {layer.name!r}", free and all(map(whole, sources))
        yield f"the arithmetic of layer {layer.name!r}", _layer_is_sound(layer)
        written[layer.output] += math.prod(layer.size) * layer.channels
        writers[layer.output].append(layer)
    for steps in neuron_steps(network.layers):
        yield f"the arithmetic of layer {steps[0].name!r}", accumulator_bits(steps) <= target.accumulator_bits
    for tensor in written:
        yield f"what is written to {tensor.name!r}", whole(tensor)


def schedule_rules(program: Program) -> Rules:
    yield from schedule_bounds(program)
    network, schedule = program.network, program.schedule
    first = isa.decode(isa.LAYOUTS[isa.Op.BEGIN], schedule.instructions[:1])
    yield (
        "the target of its schedule",
        (first["op"][0], first["signature"][0]) == (isa.Op.BEGIN, program.target.signature),
    )
    yield "an instruction's check", not np.bitwise_xor.reduce(schedule.instructions.view("<u2"), axis=1).any()
    constants = image.instruction_bytes(len(schedule.instructions), program.target) + schedule.weights.size
    yield (
        "its memory",
        schedule.weights.ndim == 1 and constants <= schedule.memory_bytes <= program.target.dram_mib << 20,
    )
    placements = {placement.tensor: placement for placement in schedule.placements}
    for port in (*network.inputs, *network.outputs):
        yield f"the address of {port.name!r}", port.tensor in placements
        tensor, place = port.tensor, placements[port.tensor]
        row_bytes = tensor.width * tensor.pixel_bytes
        end = place.address + (tensor.height - 1) * place.row_step + row_bytes
        inside = constants <= place.address and end <= schedule.memory_bytes
        yield f"the address of {port.name!r}", inside and row_bytes <= place.row_step <= schedule.memory_bytes


def _overlap(first: Layer, second: Layer) -> bool:
    def places(layer: Layer) -> list[range]:
        axes = zip(layer.origin, layer.size, layer.step, strict=True)
        sides = (range(origin, origin + count * step, step) for origin, count, step in axes)
        return [range(layer.first_channel, layer.first_channel + layer.channels), *sides]

    return not any(set(ours).isdisjoint(theirs) for ours, theirs in zip(places(first), places(second), strict=True))


def _port_is_sound(port: Port) -> bool:
    return (
        min(port.shape, default=1) > 0
        and math.prod(port.shape) == port.tensor.values
        and len(port.tie_origin) in (0, port.tensor.channels)
        and all(map(math.isfinite, port.tie_origin))
        and all(each.size in (1, port.tensor.channels) and np.isfinite(each).all() for each in (port.scale, port.zero))
    )


def _layer_is_sound(layer: Layer) -> bool:
    return bool(
        layer.shifts.max() <= MAX_RIGHT_SHIFT
        and all(int(term.shifts.max()) + 8 * (term.source.value_bytes - 1) <= MAX_LEFT_SHIFT for term in layer.terms)
        and (layer.gate is None or layer.gate.source.value_bytes == 1)
        and (not layer.maximum or _is_plain_maximum(layer))
        and 0 <= layer.dense_macs <= MAX_DENSE_MACS
    )


def _is_plain_maximum(layer: Layer) -> bool:
    term, *others = layer.terms
    unchanged = (term.weights == 1).all() and not any(each.any() for each in (term.shifts, layer.shifts, layer.bias))
    return bool(unchanged) and term.depthwise and term.source.value_bytes == 1 and not others and layer.gate is None
