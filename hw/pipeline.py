"""Small parts from which the pipelines are built.

Data registers have no reset, which keeps them cheap; every flag that says that data is valid has one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value


def register(m: Module, value: Any, name: str, *, cycles: int = 1, reset: bool = False) -> Any:
    """`value`, some cycles later."""
    for _ in range(cycles):
        later = Signal(value.shape(), name=name, reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def registers(m: Module, values: Sequence[Any], name: str, *, cycles: int = 1) -> list[Any]:
    return [register(m, value, f"{name}{index}", cycles=cycles) for index, value in enumerate(values)]


def flag(m: Module, value: Any, name: str, *, cycles: int = 1) -> Any:
    """A control bit, some cycles later; a reset clears it."""
    return register(m, value, name, cycles=cycles, reset=True)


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


def count_ones(bits: Any) -> Any:
    """As look-up tables over four bits at a time, which are smaller and faster than chains of adders."""
    parts = [bits[i : i + 4] for i in range(0, len(bits), 4)]
    tables = [sum((n.bit_count() >> bit & 1) << n for n in range(16)) for bit in range(3)]
    counts = [Cat(Const(table, 16).bit_select(part, 1) for table in tables) for part in parts]
    return tree(counts, Value.__add__)[: len(bits).bit_length()]


def select(index: Any, options: Sequence[Any]) -> Any:
    """`options[index]` as a tree of multiplexers: a variable part-select would put a multiplier in the Verilog."""
    if len(options) == 1:
        return options[0]
    bit = (len(options) - 1).bit_length() - 1
    return Mux(index[bit], select(index, options[1 << bit :]), select(index, options[: 1 << bit]))


def split(value: Any, width: int) -> list[Any]:
    return [value[i : i + width] for i in range(0, len(value), width)]


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def below(limit: Any, count: int) -> Any:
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
