"""Small parts from which the pipelines are built.

Data registers have no reset, which keeps them cheap; every flag that says that data is valid has one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from amaranth import Cat, Const, Module, Mux, ShapeLike, Signal, Value, ValueLike
from amaranth.utils import exact_log2

Combiner = Callable[[Value, Value], Value]

log2 = exact_log2


def wire(m: Module, value: Value, name: str) -> Value:
    """An expression is written out in the Verilog wherever it is used, unless it has a name."""
    named = Signal(value.shape(), name=name)
    m.d.comb += named.eq(value)
    return named


def register(m: Module, value: Value, name: str, *, cycles: int = 1, reset: bool = False) -> Value:
    """Returns `value`, some cycles later."""
    for _ in range(cycles):
        later = Signal(value.shape(), name=name, reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def registers(m: Module, values: Sequence[Value], name: str, *, cycles: int = 1) -> list[Value]:
    return [register(m, value, f"{name}{index}", cycles=cycles) for index, value in enumerate(values)]


def named_registers(m: Module, **values: Value) -> list[Value]:
    return [register(m, value, name) for name, value in values.items()]


def delay_with_reset(m: Module, value: Value, name: str, *, cycles: int = 1) -> Value:
    """Returns a control bit, some cycles later. A reset clears it."""
    return register(m, value, name, cycles=cycles, reset=True)


def tree(values: Sequence[Value], combine: Combiner) -> Value:
    middle = len(values) // 2
    return combine(tree(values[:middle], combine), tree(values[middle:], combine)) if middle else values[0]


def folds(values: Sequence[Value], combine: Combiner, most: int) -> list[list[Value]]:
    """Returns, for n = 1, 2, 4 and so on up to `most`, the n combinations of every nth value."""
    half = len(values) // 2
    fewer = folds(list(map(combine, values[:half], values[half:])), combine, most) if half else []
    return [*fewer, list(values)] if len(values) <= most else fewer


def total(values: Sequence[Value]) -> Value:
    return tree(values, Value.__add__)


def either(values: Iterable[Value]) -> Value:
    return tree(list(values), Value.__or__)


def maximum(a: Value, b: Value) -> Value:
    return Mux(a > b, a, b)


def count_ones(bits: Value) -> Value:
    return total(list(bits))


def rotate(m: Module, values: Sequence[Value], amount: Value, name: str, unit: int = 1) -> list[Value]:
    """Result i is value i + amount·unit, counted round the ring."""
    width, ring = len(values[0]), Cat(values)
    for bit, turns in enumerate(amount):
        ring = wire(m, Mux(turns, ring.rotate_right(width * unit << bit), ring), f"{name}{bit}")
    return split(ring, width)


def select(index: Value, options: Sequence[Value]) -> Value:
    """Builds `options[index]` as a tree of multiplexers, since a variable part-select would need a multiplier."""
    if len(options) == 1:
        return options[0]
    bit = (len(options) - 1).bit_length() - 1
    return Mux(index[bit], select(index, options[1 << bit :]), select(index, options[: 1 << bit]))


def split(value: Value, width: int) -> list[Value]:
    return [value[i : i + width] for i in range(0, len(value), width)]


def thermometer_mask(limit: Value, count: int) -> Value:
    """Bit i, of `count`, is i < limit."""
    return ~(Const(2**count - 1, count) << limit)[:count]


class Countdown:
    """The counter of a loop. `last` comes straight from a register, and so does `all_last` of a nest of loops.

    The count must stand from `restart` on. With `inner`, it advances when that loop wraps.
    """

    def __init__(
        self, m: Module, name: str, count_less_one: Value, restart: Value, step: Value, inner: Countdown | None = None
    ) -> None:
        self.m, self.name, self.restart, self.step = m, name, restart, step
        self.last = Signal(name=f"{name}_last", reset_less=True)
        self.all_last = Signal(name=f"{name}_all_last", reset_less=True)
        self.advance = step & inner.all_last if inner else step
        self.wraps = step & self.all_last
        self.rewind = restart | self.wraps
        left = self.running("left", len(count_less_one), count_less_one, -1)
        # What `last` becomes at a restart and at a step. Neither waits for those signals, which may come late.
        single = count_less_one == 0
        stepped = Mux(self.all_last, single, Mux(inner.all_last if inner else 1, left == 1, self.last))
        self.all_single: Value = wire(m, single & inner.all_single if inner else single, f"{name}_all_single")
        self.all_stepped: Value = wire(m, stepped & inner.all_stepped if inner else stepped, f"{name}_all_stepped")
        with m.If(restart):
            m.d.sync += [self.last.eq(single), self.all_last.eq(self.all_single)]
        with m.Elif(step):
            m.d.sync += [self.last.eq(stepped), self.all_last.eq(self.all_stepped)]

    def outer(self, name: str, count_less_one: Value) -> Countdown:
        """Returns the loop around this one."""
        return Countdown(self.m, name, count_less_one, self.restart, self.step, self)

    def running(self, name: str, shape: ShapeLike, first: ValueLike, step: ValueLike) -> Value:
        """Returns a value that is `first + i·step` in round i."""
        value = Signal(shape, name=f"{self.name}_{name}", reset_less=True)
        with self.m.If(self.rewind):
            self.m.d.sync += value.eq(first)
        with self.m.Elif(self.advance):
            self.m.d.sync += value.eq(value + step)
        return value
