"""A program as text that people can read and diff."""

from __future__ import annotations

from collections.abc import Iterator

from spikedet.sim.timing.worst_case import worst_case_cycles
from spikedet.spec import isa
from spikedet.spec.isa import Combine, Op
from spikedet.spec.network import Layer, Tensor, Term
from spikedet.spec.program import Program

LINES_AT_ONCE = 4096


def listing(program: Program) -> Iterator[str]:
    network, schedule = program.network, program.schedule
    yield "target  " + ", ".join(f"{key} = {value}" for key, value in program.target)
    yield (
        f"memory  {schedule.memory_bytes:,} bytes, with {len(schedule.instructions):,} instructions "
        f"and {len(schedule.weights):,} bytes of weights"
    )
    cycles = worst_case_cycles(program)
    yield f"time    at most {cycles:,} cycles for any frame, or {cycles / program.target.clock_mhz / 1000:,.2f} ms"
    addresses = {placement.tensor: placement.address for placement in schedule.placements}
    for kind, ports in (("input", network.inputs), ("output", network.outputs)):
        for port in ports:
            shape = "×".join(map(str, port.shape))
            yield f"{kind:7} {_name(port.name)} {shape} as {_tensor(port.tensor)} at {addresses[port.tensor]:#x}"
    if network.tail:
        yield "host    runs the graph's tail on these outputs"
    yield ""
    for layer in network.layers:
        yield from _layer(layer)
    yield ""
    for first in range(0, len(schedule.instructions), LINES_AT_ONCE):
        yield from _instructions(program, slice(first, first + LINES_AT_ONCE))


def _name(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _tensor(tensor: Tensor) -> str:
    return f"{_name(tensor.name)} [{tensor.height}×{tensor.width}×{tensor.channels}, 0..{tensor.ceiling}]"


def _span(first: int, count: int) -> str:
    return f"{first}:{first + count}"


def _layer(layer: Layer) -> Iterator[str]:
    yield (
        f"layer {_name(layer.name)} → {_tensor(layer.output)}, channels {_span(layer.first_channel, layer.channels)}, "
        f"{layer.accumulator_bits()}-bit sums >> {layer.shifts.min()}..{layer.shifts.max()}"
    )
    for term in layer.terms:
        yield f"    {'max' if layer.maximum else 'add'}  {_term(term)}"
    if layer.gate:
        yield f"    gate {_name(layer.gate.source.name)}[{_span(layer.gate.first_channel, layer.channels)}]"


def _term(term: Term) -> str:
    kind = "depthwise" if term.depthwise else "dense" if term.groups == 1 else f"{term.groups} groups"
    notable = [
        f", {name} {getattr(term, name)}"
        for name in ("stride", "dilation", "origin", "pad")
        if getattr(term, name) != getattr(Term, name)
    ]
    channels = _span(term.first_channel, term.channels)
    return f"{_name(term.source.name)}[{channels}] {term.kernel[0]}×{term.kernel[1]} {kind}{''.join(notable)}"


def _instructions(program: Program, part: slice) -> Iterator[str]:
    isa.check_handles("The listing", (Op.BEGIN, Op.END, Op.COMPUTE, *isa.TRANSFER_OPS))
    instructions = program.schedule.instructions[part]
    transfers, computes = (isa.decode(layout, instructions) for layout in (isa.TRANSFER, isa.COMPUTE))
    for row, (layer, _, y, x, channel, _) in enumerate(program.schedule.work[part].tolist()):
        op = Op(transfers["op"][row])
        at = {name: column[row] for name, column in (computes if op == Op.COMPUTE else transfers).items()}
        if op == Op.COMPUTE:
            ports = f"on {1 << at['port_bits']} ports" if at["port_bits"] else "on 1 port"
            operands = (
                f"{Combine(at['combine']).name.lower()} [{_span(y, at['rows'])}, {_span(x, at['row_length'])}, "
                f"{_span(channel, at['width'])}] {at['taps_y']}×{at['taps_x']}×{at['run_bytes']} bytes "
                f"{'lanewise' if at['lanewise'] else ports}{', shortcut' * at['has_shortcut']}, "
                f"weights {at['weights']} → " + (f"spikes {at['output']:#x}" if at["fire"] else "sums")
            )
        elif op in isa.TRANSFER_OPS:
            operands = (
                f"memory {at['address']:#x}, buffer {at['buffer']:#x}, {at['rows']}×{at['beats']} beats"
                + ", coded" * at["coded"]
            )
        else:
            yield f"{part.start + row:7} {op.name}"
            continue
        operands += ", overlapped" * at["overlap"]
        yield f"{part.start + row:7} {op.name:12} {operands}  ; {_name(program.network.layers[layer].name)}"
