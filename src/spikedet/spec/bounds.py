"""What the simulator's kernels take on trust. They check no address, so a program that breaks a rule must not run."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from spikedet.spec import isa
from spikedet.spec.isa import Op
from spikedet.spec.lif import MAX_SPIKES, NO_LEAK, THRESHOLD_BIT
from spikedet.spec.network import MAX_CEILING, MAX_SIDE, Layer, Network, Tensor, Term, neuron_steps
from spikedet.spec.packing import packings
from spikedet.spec.program import Program, Scan
from spikedet.support.errors import SpikedetError

MAX_VALUES = 2**30  # of a tensor
MAX_ORIGIN = 4 * MAX_SIDE  # a side, with room for margins that several paddings made
EXTENT = isa.COMPUTE[: 1 + [field.name for field in isa.COMPUTE].index("row_length")]  # all that needs decoding

Rules = Iterator[tuple[str, bool]]
"""Each part of a program, and whether it is sound. A rule may rely on those before it."""


def check_bounds(program: Program) -> None:
    enforce(network_bounds(program.network))
    enforce(schedule_bounds(program))


def enforce(rules: Rules, program: object = "The program") -> None:
    for part, holds in rules:
        if not holds:
            raise SpikedetError(f"{program} is damaged: {part} is out of bounds. Compile it again.")


def network_bounds(network: Network) -> Rules:
    yield "its network", bool(network.inputs and network.layers and network.outputs)
    known = set(network.tensors)
    for tensor in network.tensors:
        sides = _within(1, (tensor.height, tensor.width))
        yield f"tensor {tensor.name!r}", sides and 0 < tensor.values <= MAX_VALUES and 0 < tensor.ceiling <= MAX_CEILING
    for port in (*network.inputs, *network.outputs):
        yield f"port {port.name!r}", port.tensor in known
    for layer in network.layers:
        yield f"layer {layer.name!r}", _layer_fits(layer, known)
    for steps in neuron_steps(network.layers):
        yield f"the time steps of layer {steps[0].name!r}", _steps_fit(steps)


def schedule_bounds(program: Program) -> Rules:
    schedule, known = program.schedule, set(program.network.tensors)
    for scan in schedule.scans:
        yield f"a scan of {scan.source.name!r}", scan.source in known and _scan_fits(scan)
    instructions, work = schedule.instructions, schedule.work
    yield "its schedule", work.ndim == 1 and instructions.shape == (len(work), isa.INSTRUCTION_BYTES) and len(work) > 0
    op = isa.decode((isa.OPCODE,), instructions)["op"]
    yield "an instruction", op[-1] == Op.END and bool(np.isin(op, list(Op)).all())
    yield "an instruction's layer", _indexes(work["layer"], len(program.network.layers))
    isa.check_handles("The check of bounds", (Op.BEGIN, Op.END, Op.COMPUTE, *isa.TRANSFER_OPS))
    yield "a coded tensor", all(each.tensor in known for each in schedule.coded)
    yield "a coded transfer", _chunks_fit(program, np.isin(op, isa.TRANSFER_OPS))
    yield "a COMPUTE", _computes_fit(program, op == Op.COMPUTE)


def _indexes(numbers: np.ndarray, count: int | np.ndarray) -> bool:
    return bool(np.all((numbers >= 0) & (numbers < count)))


def _within(least: int, numbers: Iterable[int]) -> bool:
    return all(isinstance(number, int | np.integer) and least <= number <= MAX_SIDE for number in numbers)


def _walks(reader: Term | Scan, taps: Iterable[int]) -> bool:
    near = all(abs(place) <= MAX_ORIGIN for place in reader.origin)
    return near and _within(1, (*taps, *reader.dilation)) and _within(0, reader.stride)


def _has_channels(tensor: Tensor, first: int, channels: int) -> bool:
    return 0 <= first < first + channels <= tensor.channels


def _layer_fits(layer: Layer, known: set[Tensor]) -> bool:
    output, gate, per_output = layer.output, layer.gate, (layer.bias.size,)
    axes = zip(layer.origin, layer.size, layer.step, (output.height, output.width), strict=True)
    return (
        _within(0, layer.origin)
        and _within(1, layer.size + layer.step)
        and all(origin + (count - 1) * step < side for origin, count, step, side in axes)
        and layer.bias.shape == layer.shifts.shape == per_output
        and _has_channels(output, layer.first_channel, layer.channels)
        and len(layer.terms) > 0
        and all(term.source in known and _term_fits(term, layer.channels) for term in layer.terms)
        and (
            gate is None
            or (
                gate.source in known
                and (gate.source.height, gate.source.width) == layer.size
                and _has_channels(gate.source, gate.first_channel, layer.channels)
                and gate.offset.shape == per_output
            )
        )
    )


def _steps_fit(steps: Sequence[Layer]) -> bool:
    if len(steps) == 1 or steps[-1].carry:
        return steps[-1].carry is None
    output = steps[0].output
    shared = (output, output.channels, output.height, output.width, (len(steps), 1), None, False)
    return output.ceiling <= MAX_SPIKES and all(
        (each.output, each.channels, each.size[0] * len(steps), each.size[1], each.step, each.gate, each.maximum)
        == shared
        and each.origin == (step, 0)
        and bool((each.shifts == THRESHOLD_BIT).all())
        and (each.carry is None or 0 < each.carry.leak <= NO_LEAK)
        for step, each in enumerate(steps)
    )


def _term_fits(term: Term, outputs: int) -> bool:
    return (
        term.weights.dtype == np.int8
        and term.weights.shape[2:] in ((1, 1), term.kernel)
        and term.weights.shape[:1] == term.shifts.shape == (outputs,)
        and _has_channels(term.source, term.first_channel, term.channels)
        and outputs % term.groups == 0
        and 0 <= term.pad <= term.source.ceiling
        and _walks(term, term.kernel)
    )


def _scan_fits(scan: Scan) -> bool:
    pixel_bytes = scan.source.pixel_bytes
    run_fits = 0 <= scan.first_byte < pixel_bytes and 0 < scan.run_bytes <= MAX_SIDE * pixel_bytes
    return (
        run_fits
        and scan.packing in (1, 2)
        and 0 <= scan.pad <= min(scan.source.ceiling, 255)
        and _walks(scan, scan.taps)
    )


def _chunks_fit(program: Program, chosen: np.ndarray) -> bool:
    """Each coded tensor is a whole number of chunks, and each coded transfer names chunks that exist."""
    target, packing, total = program.target, packings(program.network, program.target), 0
    for each in program.schedule.coded:
        if each.tensor.value_bytes > 1 or not 0 < each.chunk_beats <= target.chunk_beats:
            return False
        chunks, spare = divmod(each.tensor.values, each.chunk_beats * target.bus_bytes * packing[each.tensor])
        if spare:
            return False
        total += chunks
    fields = isa.decode(isa.TRANSFER, program.schedule.instructions[chosen])
    coded = fields["coded"] == 1
    return _indexes(program.schedule.work["chunk"][chosen][coded], total - fields["rows"][coded] + 1)


def _computes_fit(program: Program, chosen: np.ndarray) -> bool:
    """Each has a scan, and lies within its layer and the array."""
    work = program.schedule.work[chosen]
    fields = isa.decode(EXTENT, program.schedule.instructions[chosen])
    heights, widths = np.array([layer.size for layer in program.network.layers])[work["layer"]].T
    return (
        len(work) > 0
        and _indexes(work["scan"], len(program.schedule.scans))
        and _indexes(work["y"], heights - fields["rows"] + 1)
        and _indexes(work["x"], widths - fields["row_length"] + 1)
        and _indexes(fields["width"], program.target.lanes + 1)
        and _indexes(fields["port_bits"], program.target.ports.bit_length())
    )
