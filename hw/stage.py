"""Pipelines that never stall, and whose registers are clocked only while they take an item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from amaranth import Module, Signal, Value

from spikedet.spec.target import Target

Payload: TypeAlias = Value | Sequence[Value]


class Stage:
    """The item that is at one point of a pipeline while `valid` is high. Its fields are attributes.

    A field of an earlier stage can be read from any later one, which builds the registers that carry it there. All
    registers keep their values between items. `cycle` counts the registers since the pipeline's first stage.
    """

    def __init__(self, logic: Module, pipelined: int, valid: Value, before: Stage | None, name: str, clocked: bool):
        self._logic, self._pipelined, self._before, self._name, self._clocked = logic, pipelined, before, name, clocked
        self.valid = valid
        self.cycle: int = before.cycle + clocked if before else 0

    @classmethod
    def first(cls, m: Module, name: str, target: Target, valid: Value, **fields: Payload) -> Stage:
        # A module of its own keeps a carried field free of the `If` in which it happens to be read first.
        m.submodules[name] = logic = Module()
        stage = cls(logic, target.pipelined, valid, None, name, clocked=False)
        vars(stage).update(fields)
        return stage

    def then(self, name: str, **fields: Payload) -> Stage:
        """Returns the stage a cycle later, with these further fields."""
        return self._next(name, fields, clocked=True)

    def cut(self, name: str, **fields: Payload) -> Stage:
        """Like `then` on a pipelined target. On any other, the new stage is in the same cycle and made of wires."""
        return self._next(name, fields, clocked=bool(self._pipelined))

    def at(self, cycle: int) -> Stage:
        """Returns the stage in this cycle of the pipeline, before or after this one."""
        if cycle < self.cycle and self._before:
            return self._before.at(cycle)
        return self if cycle == self.cycle else self.then(f"cycle{self.cycle + 1}").at(cycle)

    def _next(self, name: str, fields: dict[str, Payload], clocked: bool) -> Stage:
        valid = self.valid
        if clocked:
            valid = Signal(name=f"{name}_valid")
            self._logic.d.sync += valid.eq(self.valid)
        stage = Stage(self._logic, self._pipelined, valid, self, name, clocked)
        vars(stage).update({field: stage._take(field, value) for field, value in fields.items()})
        return stage

    def __getattr__(self, field: str) -> Value:
        if field.startswith("_") or self._before is None:
            raise AttributeError(field)
        earlier = getattr(self._before, field)
        vars(self)[field] = carried = self._take(field, earlier) if self._clocked else earlier
        return carried

    def _take(self, field: str, value: Payload) -> Payload:
        if isinstance(value, list | tuple):
            return [self._take(f"{field}{index}", each) for index, each in enumerate(value)]
        taken = Signal.like(value, name=f"{self._name}_{field}", reset_less=True, init=0)
        if self._clocked and self._before:
            with self._logic.If(self._before.valid):
                self._logic.d.sync += taken.eq(value)
        else:
            self._logic.d.comb += taken.eq(value)
        return taken


def latency(target: Target, registers: int, cuts: int) -> int:
    """Returns the cycles of a pipeline with so many calls of `then` and of `cut`."""
    return registers + cuts * target.pipelined
