"""Amaranth's netlist in the terms that Verilog is written in: runs of bits, operands and trees of statements."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from amaranth import Value
from amaranth.hdl import Fragment, _ir, _nir
from amaranth.lib import wiring

from spikedet.support.collector import collector_paused

Bits: TypeAlias = _nir.Value
ALWAYS = _nir.Net.from_const(1)
# No bit of these operators' results depends on a higher bit of an operand, so they can be cut to the bits in use.
CUTTABLE = ("~", "&", "|", "^", "+", "-", "*", "<<", "m")


def flat_ports(component: wiring.Component) -> dict[str, tuple[Value, wiring.Flow]]:
    """Return a component's ports under their names in Verilog, such as `m_axi_araddr`."""
    members = component.signature.flatten(component)
    return {"_".join(map(str, path)): (Value.cast(value), member.flow) for path, member, value in members}


@collector_paused()
def build_netlist(component: wiring.Component, name: str) -> _nir.Netlist:
    directions = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}
    ports = {port: (value, directions[flow]) for port, (value, flow) in flat_ports(component).items()}
    return _ir.build_netlist(Fragment.get(component, None), ports, name=name)


def output_of(cell: int, width: int, start: int = 0) -> Bits:
    return Bits(_nir.Net.from_cell(cell, start + bit) for bit in range(width))


def runs(bits: Bits) -> Iterator[tuple[Bits, int]]:
    """Cut bits, from the lowest, into constants and neighbouring outputs of a cell. Each comes with its repeats."""
    start = 0
    while start < len(bits):
        first, stop = bits[start], start + 1
        step = 0 if bits[stop : stop + 1] == (first,) else 1
        while stop < len(bits) and (bits[stop].is_const if first.is_const else bits[stop] == bits[stop - 1] + step):
            stop += 1
        repeated = not step and not first.is_const
        yield (bits[start : start + 1], stop - start) if repeated else (bits[start:stop], 1)
        start = stop


def shortened(bits: Bits, signed: bool) -> Bits:
    """Drop the upper bits that only extend a number."""
    width = len(bits)
    while width > 1 and bits[width - 1] == (bits[width - 2] if signed else _nir.Net.from_const(0)):
        width -= 1
    return bits[:width]


class Expression(NamedTuple):
    operator: str  # This is one of `_nir.Operator`'s.
    operands: tuple[Bits, ...]
    width: int
    signed: bool = False  # Verilog is to extend the operands by their signs.


def expression(cell: _nir.Operator | _nir.Part, used: int) -> Expression:
    """Describe a cell of whose result only the lowest `used` bits are read."""
    if isinstance(cell, _nir.Part):
        if cell.stride.bit_count() != 1:
            raise NotImplementedError(f"A selection at {cell.src_loc} would need a multiplier.")
        offset = Bits([*Bits.zeros(cell.stride.bit_length() - 1), *cell.offset])
        extension = cell.value[-1:] if cell.value_signed else Bits.zeros()
        value = Bits(cell.value + extension * (used - len(cell.value)))
        return Expression("s>>" if cell.value_signed else "u>>", (value, offset), len(value))
    operator, operands, width = cell.operator, cell.inputs, cell.width
    if operator in CUTTABLE:
        amount = 1 if operator == "<<" else None
        operands, width = tuple(each if at == amount else each[:used] for at, each in enumerate(operands)), used
    if operator in ("+", "-", "*"):
        # Synthesis builds what is written, so it is given the operands without their extension.
        variables = [each for each in operands if not each.is_const]
        zero, sign = (sum(len(shortened(each, signed)) for each in variables) for signed in (False, True))
        return Expression(operator, tuple(shortened(each, sign < zero) for each in operands), width, sign < zero)
    return Expression(operator, operands, width)


class Assignment(NamedTuple):
    start: int
    value: Bits


@dataclass
class Choice:
    """The first branch with a pattern that `test` matches is taken. A branch of None always matches."""

    test: Bits
    patterns: list[tuple[str, ...] | None]
    branches: dict[int, list[Statement]] = field(default_factory=dict)

    def conditions(self) -> list[Bits | None] | None:
        """Return the one bit that each branch asks for, if this is a chain of `If`."""
        wanted = self.patterns[: max(self.branches) + 1]
        if any(each is not None and [pattern.replace("-", "") for pattern in each] != ["1"] for each in wanted):
            return None
        return [Bits(self.test[-1 - each[0].index("1")]) if each else None for each in wanted]


Statement = Assignment | Choice


def statements(netlist: _nir.Netlist, cell: _nir.AssignmentList) -> list[Statement]:
    """Nest a cell's assignments again as they were written."""
    top: list[Statement] = [Assignment(0, cell.default)]
    choices: dict[int, Choice] = {}

    def block(condition: _nir.Net) -> list[Statement]:
        if condition == ALWAYS:
            return top
        if condition.cell not in choices:
            priority = netlist.cells[condition.cell]
            tests = [None if net == ALWAYS else netlist.cells[net.cell] for net in priority.inputs]
            tested = next((test.value for test in tests if test), Bits())
            choices[condition.cell] = Choice(tested, [test.patterns if test else None for test in tests])
            block(priority.en).append(choices[condition.cell])
        return choices[condition.cell].branches.setdefault(condition.bit, [])

    for assignment in cell.assignments:
        block(assignment.cond).append(Assignment(assignment.start, assignment.value))
    return top


def reads(block: list[Statement]) -> Iterator[Bits]:
    for statement in block:
        if isinstance(statement, Assignment):
            yield statement.value
            continue
        yield from filter(None, statement.conditions() or [statement.test])
        for branch in statement.branches.values():
            yield from reads(branch)
