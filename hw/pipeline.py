"""Small parts from which the pipelines are built.

Data registers have no reset, which keeps them cheap; every flag that says that data is valid has one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.utils import exact_log2

LUT_INPUTS = 6  # on 7-series

log2 = exact_log2


def wire(m: Module, value: Any, name: str) -> Any:
    """An expression is written out in the Verilog wherever it is used, unless it has a name."""
    named = Signal(value.shape(), name=name)
    m.d.comb += named.eq(value)
    return named


def register(m: Module, value: Any, name: str, *, cycles: int = 1, reset: bool = False) -> Any:
    """`value`, some cycles later."""
    for _ in range(cycles):
        later = Signal(value.shape(), name=name, reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def registers(m: Module, values: Sequence[Any], name: str, *, cycles: int = 1) -> list[Any]:
    return [register(m, value, f"{name}{index}", cycles=cycles) for index, value in enumerate(values)]


def named_registers(m: Module, **values: Any) -> list[Any]:
    return [register(m, value, name) for name, value in values.items()]


def delay_with_reset(m: Module, value: Any, name: str, *, cycles: int = 1) -> Any:
    """A control bit, some cycles later; a reset clears it."""
    return register(m, value, name, cycles=cycles, reset=True)


def delay_or_zero(m: Module, value: Any, blank: Any, name: str) -> Any:
    """`value` or zero, a cycle later. The choice costs no logic: it is the register's synchronous reset."""
    return register(m, Mux(blank, 0, value), name)


def tree(values: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    middle = len(values) // 2
    return combine(tree(values[:middle], combine), tree(values[middle:], combine)) if middle else values[0]


def pipelined_tree(m: Module, values: Sequence[Any], combine: Callable[[Any, Any], Any], name: str, cycles: int) -> Any:
    """A tree that takes the same number of cycles however many values it has, so that targets share their latencies."""
    for left in range(cycles, 0, -1):
        levels = (len(values) - 1).bit_length()
        fan_in = 1 << -(-levels // left)
        values = registers(m, [tree(values[i : i + fan_in], combine) for i in range(0, len(values), fan_in)], name)
    return values[0]


def maximum(a: Any, b: Any) -> Any:
    return Mux(a > b, a, b)


def add(plain: Any, worked_out: Any) -> Any:
    """The sum of a register and some logic, as `plain - ~worked_out - 1`.

    A carry chain on 7-series wants one operand as it is, and takes logic before the other into its own LUTs. Yosys
    orders the operands of an addition as it likes, but not those of a subtraction.
    """
    shape = (plain + worked_out).shape()
    plain, worked_out = (operand | Const(0, shape) for operand in (plain, worked_out))
    total = (Cat(0, plain) - Cat(1, ~worked_out))[1 : 1 + shape.width]
    return total.as_signed() if shape.signed else total


def count_ones(m: Module, bits: Any, name: str, cycles: int) -> Any:
    """Each group of bits is two look-up tables, one of which fits into the LUTs of the adder that joins them."""
    groups = split(bits, 2 * LUT_INPUTS - 1)
    counts = [add(_table_of_ones(group[:LUT_INPUTS]), _table_of_ones(group[LUT_INPUTS:])) for group in groups]
    counts = [count[: len(group).bit_length()] for count, group in zip(counts, groups, strict=True)]
    return pipelined_tree(m, registers(m, counts, name), Value.__add__, name, cycles - 1)[: len(bits).bit_length()]


def _table_of_ones(bits: Any) -> Any:
    entries = range(2 ** len(bits))
    tables = [sum((n.bit_count() >> bit & 1) << n for n in entries) for bit in range(len(bits).bit_length())]
    return Cat(Const(table, len(entries)).bit_select(bits, 1) for table in tables)


def select(index: Any, options: Sequence[Any]) -> Any:
    """`options[index]` as a tree of multiplexers: a variable part-select would put a multiplier in the Verilog."""
    if len(options) == 1:
        return options[0]
    bit = (len(options) - 1).bit_length() - 1
    return Mux(index[bit], select(index, options[1 << bit :]), select(index, options[: 1 << bit]))


def split(value: Any, width: int) -> list[Any]:
    return [value[i : i + width] for i in range(0, len(value), width)]


def thermometer_mask(limit: Any, count: int) -> Any:
    """Bit i, of `count`, is i < limit."""
    return ~(Const(2**count - 1, count) << limit)[:count]


class Countdown:
    """The counter of a loop. `last` comes straight from a register, and so does `all_last` of a nest of loops.

    The count must stand for a cycle before `restart`. With `inner`, it advances when that loop wraps.
    """

    def __init__(
        self, m: Module, name: str, count_less_one: Any, restart: Any, step: Any, inner: Countdown | None = None
    ) -> None:
        self.m, self.name, self.restart, self.step = m, name, restart, step
        self.last = Signal(name=f"{name}_last", reset_less=True)
        self.all_last = Signal(name=f"{name}_all_last", reset_less=True)
        self.advance = step & inner.all_last if inner else step
        self.wraps = step & self.all_last
        self.rewind = restart | self.wraps
        left = self.running("left", len(count_less_one), count_less_one, -1)
        single = register(m, count_less_one == 0, f"{name}_single")
        next_last = Mux(self.rewind, single, Mux(self.advance, left == 1, self.last))
        self.next_all_last: Any = next_last & inner.next_all_last if inner else next_last
        m.d.sync += [self.last.eq(next_last), self.all_last.eq(self.next_all_last)]

    def outer(self, name: str, count_less_one: Any) -> Countdown:
        """The loop around this one."""
        return Countdown(self.m, name, count_less_one, self.restart, self.step, self)

    def running(self, name: str, shape: Any, first: Any, step: Any) -> Any:
        """A value that is `first + i·step` in round i."""
        value = Signal(shape, name=f"{self.name}_{name}", reset_less=True)
        with self.m.If(self.rewind):
            self.m.d.sync += value.eq(first)
        with self.m.Elif(self.advance):
            self.m.d.sync += value.eq(value + step)
        return value
