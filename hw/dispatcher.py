"""Turns words into spikes, one for each port in each cycle, and spends no time on a zero bit."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.layouts import STEPS
from spikedet.hw.pipeline import (
    below,
    count_ones,
    flag,
    log2,
    maximum,
    pipelined_tree,
    register,
    registers,
    select,
    split,
)
from spikedet.hw.queue import Queue, room
from spikedet.spec.target import Target

QUEUE_DEPTH = 32  # more than the cycles from a freed place to the word that fills it, so the array never starves


class Dispatcher(wiring.Component):
    """A word takes as many beats as its busiest port has spikes, and at least one; lanewise it takes `word_beats`.
    The last word of a position is stretched until the position has taken `firing_cycles`, so nothing later stalls.

    Raise `reserve` once for each word, while `room` is high or a cycle later, with the word or before it.
    `pace` stands still from two cycles before the first word until the last beat has left.
    """

    def __init__(self, target: Target, depth: int = QUEUE_DEPTH) -> None:
        self.target, self.depth = target, depth
        super().__init__(
            {
                "pace": In(layouts.PACE),
                "room": Out(1),
                "reserve": In(1),
                "word": In(layouts.word(target)),
                "beat": Out(layouts.beat(target)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports, word = self.target.ports, self.word
        by_port = [Cat(word.values[port::ports]) for port in range(ports)]
        waiting = data.StructLayout(
            {"spikes": data.ArrayLayout(len(by_port[0]), ports), "line": len(word.line), "last": 1}
        )
        m.submodules.words = words = Queue(waiting, self.depth)
        counted, extra_beats = self._count_beats(m)
        m.submodules.lengths = lengths = Queue(len(extra_beats) + 1, self.depth)
        m.d.comb += [
            words.push.eq(word.valid),
            words.item.eq(Cat(*by_port, word.line, word.last)),
            words.publish.eq(counted),
            lengths.push.eq(counted),
            lengths.item.eq(Cat(extra_beats == 0, extra_beats)),
            lengths.publish.eq(counted),
        ]

        # `take` is high in a word's last beat, and while there is no word.
        take = Signal(init=1)
        busy = Signal()
        beats_left = Signal(len(extra_beats), reset_less=True)
        line = Signal.like(word.line, reset_less=True)
        last = Signal(reset_less=True)
        first_step = Signal(range(2 * STEPS), reset_less=True)
        remaining = [Signal(len(spikes), name=f"remaining{p}", reset_less=True) for p, spikes in enumerate(by_port)]
        lanewise = register(m, self.pace.lanewise, "lanewise")
        lowered = [(spikes - ~lanewise)[: len(spikes)] for spikes in remaining]
        lowest = [Mux(lanewise, spikes, spikes & ~less) for spikes, less in zip(remaining, lowered, strict=True)]
        released = flag(m, take & words.valid, "released")
        m.d.comb += [
            lengths.pull.eq(take),
            words.pull.eq(take),
            self.room.eq(room(m, self.depth, self.reserve, released, late=1)),
        ]
        with m.If(take):
            m.d.sync += [spikes.eq(words.head.spikes[port]) for port, spikes in enumerate(remaining)]
            m.d.sync += [line.eq(words.head.line), last.eq(words.head.last), first_step.eq(0), busy.eq(words.valid)]
            m.d.sync += [beats_left.eq(lengths.head[1:]), take.eq(~words.valid | lengths.head[0])]
        with m.Else():
            m.d.sync += [beats_left.eq(beats_left - 1), take.eq(beats_left == 1)]
            m.d.sync += [spikes.eq(spikes & less) for spikes, less in zip(remaining, lowered, strict=True)]
            with m.If(first_step < STEPS):
                m.d.sync += first_step.eq(first_step + ports)

        picked = registers(m, lowest, "picked")
        picked_line, picked_step = registers(m, [line, first_step], "picked_at")
        self._send(m, picked, picked_line, picked_step, busy, lanewise)
        m.d.comb += [
            self.beat.valid.eq(flag(m, busy, "valid", cycles=3)),
            self.beat.last.eq(flag(m, busy & take & last, "last", cycles=3)),
        ]
        return m

    def _count_beats(self, m: Module) -> tuple[Any, Any]:
        """Each word's beats after its first. Counting ahead keeps a search for the end out of the dispatch loop."""
        ports, pace = self.target.ports, self.pace
        per_value = registers(m, [count_ones(value) for value in self.word.values], "value_spikes")
        per_port = [pipelined_tree(m, per_value[p::ports], Value.__add__, "port_spikes", 2) for p in range(ports)]
        busiest = pipelined_tree(m, per_port, maximum, "busiest", 2)
        needed = Mux(pace.lanewise, pace.word_beats, Mux(busiest.any(), (busiest - 1)[: len(busiest)], 0))
        needed = register(m, needed, "needed")
        valid, last = flag(m, self.word.valid, "counting", cycles=6), register(m, self.word.last, "closing", cycles=6)

        opening = Signal(init=1)
        still_owed = Signal.like(pace.firing_cycles, reset_less=True)
        owed = Mux(opening, pace.firing_cycles, still_owed)
        spare = owed + ~Cat(needed, Const(0, 1)).as_signed()  # owed - needed - 1
        with m.If(valid):
            m.d.sync += [opening.eq(last), still_owed.eq(Mux(spare < 0, 0, spare))]
        return flag(m, valid, "counted"), register(m, Mux(last & (spare >= 0), owed, needed), "extra_beats")

    def _send(self, m: Module, picked: list[Any], line: Any, first_step: Any, busy: Any, lanewise: Any) -> None:
        """`picked` holds each port's one spike, or the whole word if lanewise."""
        columns, ports = self.target.columns, self.target.ports
        values = [split(picked[column % ports], STEPS)[column // ports] for column in range(columns)]
        in_use = register(m, below(self.pace.width[: log2(columns)] + 1, columns), "in_use")
        in_use = Mux(flag(m, busy, "sending", cycles=2), in_use, 0)
        line = register(m, line, "line")
        for port, spike in enumerate(picked):
            index = Cat(
                (spike & sum(1 << n for n in range(len(spike)) if n >> bit & 1)).any()
                for bit in range(log2(len(spike)))
            )
            step = first_step | port
            own_spikes = Cat(select(first_step[log2(ports) : -1], value[port::ports]) for value in values)
            own_spikes = Mux(first_step[-1], 0, own_spikes)
            index, found, step, own_spikes = registers(m, [index, spike.any(), step, own_spikes], f"port{port}_")
            sent = [
                (line + Mux(lanewise, 0, index[log2(STEPS) :]))[: len(line)],
                Mux(lanewise, step, index)[: log2(STEPS)],
                in_use & Mux(lanewise, own_spikes, found.replicate(columns)),
            ]
            outputs = self.beat.lines[port], self.beat.steps[port], self.beat.columns[port]
            m.d.comb += [out.eq(value) for out, value in zip(outputs, registers(m, sent, f"sent{port}_"), strict=True)]
