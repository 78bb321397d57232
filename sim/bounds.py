"""What the kernels take on trust. They check no address, so a program that breaks one of these rules must not run."""

from collections.abc import Iterable, Iterator

import numpy as np

from spikedet.spec import isa
from spikedet.spec.errors import SpikedetError
from spikedet.spec.network import MAX_CEILING, MAX_SIDE, Layer, Network, Tensor, Term
from spikedet.spec.program import Program, Scan, Schedule


def check_bounds(program: Program) -> None:
    for part, holds in _rules(program):
        if not holds:
            raise SpikedetError(f"The program is damaged: {part} is out of bounds. Compile it again.")


def _rules(program: Program) -> Iterator[tuple[str, bool]]:
    network, known = program.network, set(program.network.tensors)
    for tensor in known:
        sides = _within(1, (tensor.height, tensor.width))
        yield f"tensor {tensor.name!r}", sides and tensor.channels > 0 and 0 < tensor.ceiling <= MAX_CEILING
    for layer in network.layers:
        yield f"layer {layer.name!r}", _layer_fits(layer, known)
    for scan in program.schedule.scans:
        yield f"a scan of {scan.source.name!r}", scan.source in known and scan.run_bytes > 0 and _walks(scan, scan.taps)
    yield "its schedule", _schedule_fits(program.schedule, network)


def _within(least: int, numbers: Iterable[int]) -> bool:
    return all(isinstance(number, int | np.integer) and least <= number <= MAX_SIDE for number in numbers)


def _walks(reader: Term | Scan, taps: Iterable[int]) -> bool:
    return _within(1, taps) and _within(0, reader.stride + reader.dilation)


def _has_channels(tensor: Tensor, first: int, channels: int) -> bool:
    return 0 <= first < first + channels <= tensor.channels


def _layer_fits(layer: Layer, known: set[Tensor]) -> bool:
    output, gate, per_output = layer.output, layer.gate, (layer.channels,)
    axes = zip(layer.origin, layer.size, layer.step, (output.height, output.width), strict=True)
    return (
        _within(0, layer.origin)
        and _within(1, layer.size + layer.step)
        and all(origin + (count - 1) * step < side for origin, count, step, side in axes)
        and _has_channels(output, layer.first_channel, layer.channels)
        and layer.bias.shape == layer.shifts.shape == per_output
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


def _term_fits(term: Term, outputs: int) -> bool:
    return (
        term.weights.dtype == np.int8
        and term.weights.shape[2:] in ((1, 1), term.kernel)
        and term.weights.shape[:1] == term.shifts.shape == (outputs,)
        and _has_channels(term.source, term.first_channel, term.channels)
        and outputs % term.groups == 0
        and _walks(term, term.kernel)
    )


def _schedule_fits(schedule: Schedule, network: Network) -> bool:
    instructions, work = schedule.instructions, schedule.work
    if instructions.shape != (len(work), isa.INSTRUCTION_BYTES) or len(work) == 0:
        return False
    op = isa.decode((isa.OPCODE,), instructions)["op"]
    scans = work["scan"][op == isa.Op.COMPUTE]
    return bool(
        op[-1] == isa.Op.END
        and np.all((work["layer"] >= 0) & (work["layer"] < len(network.layers)) & (work["y"] >= 0) & (work["x"] >= 0))
        and np.all((scans >= 0) & (scans < len(schedule.scans)))
    )
