"""Counts a position's spikes before they are dispatched, so that its length is known when it starts."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import count_ones, folds, maximum, select, split, total, tree, wire
from spikedet.hw.queue import Queue
from spikedet.hw.stage import Stage
from spikedet.spec.passes import LENGTH_BYTES, MAX_WORDS, SLICES
from spikedet.spec.target import Target


class Pacer(wiring.Component):
    """A position takes as many cycles as its busiest port has spikes, and at least `least_cycles`.

    `opens` marks the slices that have spikes in it, in the cycle before its first. `ending` marks its last, and frees
    its places in the queues. The next position follows at once if all its words have been counted.
    """

    def __init__(self, target: Target, depth: int) -> None:
        self.target, self.depth = target, depth
        super().__init__(
            {
                "op": In(layouts.PACE),
                "places": In(layouts.PLACES),
                "valid": In(1),
                "pieces": In(target.word_bytes).array(SLICES),
                "last": In(1),  # of its position
                "opens": Out(SLICES),
                "ending": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        measured = self._measure(m, self._add_up(m))
        fields = {"cycles": len(measured.cycles), "slices": SLICES}
        length = data.StructLayout(fields | {"words": 8 * LENGTH_BYTES - sum(fields.values())})
        m.submodules.lengths = lengths = Queue(length, self.depth)
        m.d.comb += [
            lengths.i.valid.eq(measured.valid),
            lengths.i.payload.eq(Cat(measured.cycles, measured.slices, measured.words)),
        ]

        coming = lengths.o.payload
        left = Signal.like(coming.cycles, name="left", reset_less=True)
        words = Signal.like(measured.words, name="words", reset_less=True)
        free = Signal(init=1)  # no cycle of a position follows this one
        m.d.comb += lengths.o.ready.eq(free)
        with m.If(free & lengths.o.valid):
            m.d.comb += self.opens.eq(coming.slices)
            m.d.sync += [left.eq(coming.cycles), words.eq(coming.words)]
            m.d.sync += [free.eq(coming.cycles == 1), self.ending.eq(coming.cycles == 1)]
        with m.Elif(free):
            m.d.sync += self.ending.eq(0)
        with m.Else():
            m.d.sync += [left.eq(left - 1), free.eq(left == 2), self.ending.eq(left == 2)]

        reserved = Signal(range(self.depth))
        with m.If(self.places.reserve | self.ending):
            m.d.sync += reserved.eq(reserved + self.places.reserve - Mux(self.ending, words, 0))
        m.d.comb += self.places.room.eq(reserved < self.depth - 2)  # the walker answers a cycle late
        return m

    def _add_up(self, m: Module) -> Stage:
        """Returns a stage with each position's words, and its spikes in each slice."""
        word = Stage.first(m, "count", self.target, self.valid, last=self.last)
        by_byte = word.cut("by_byte", counts=[[count_ones(byte) for byte in split(each, 8)] for each in self.pieces])
        counted = by_byte.cut("by_piece", counts=[total(counts) for counts in by_byte.counts])
        opening = Signal(init=1)
        complete = Signal()
        words = Signal(range(MAX_WORDS + 1), name="counted_words", reset_less=True)
        most = MAX_WORDS * self.target.word_bytes
        spikes = [Signal(range(most + 1), name=f"spikes{index}", reset_less=True) for index in range(SLICES)]
        m.d.sync += complete.eq(counted.valid & counted.last)
        with m.If(counted.valid):
            m.d.sync += opening.eq(counted.last)
            for running, count in zip([words, *spikes], [1, *counted.counts], strict=True):
                m.d.sync += running.eq(Mux(opening, 0, running) + count)
        return Stage.first(m, "measure", self.target, complete, words=words, spikes=spikes)

    def _measure(self, m: Module, position: Stage) -> Stage:
        def larger(first: Value, second: Value) -> Value:
            return wire(m, maximum(first, second), "larger")

        def busiest(ports: Sequence[Value]) -> Value:
            return tree(ports, larger)

        by_shape = folds(position.spikes, lambda first, second: wire(m, first + second, "both"), self.target.ports)
        folded = position.cut("folded", by_shape=by_shape, slices=Cat(count.any() for count in position.spikes))
        halves = [[busiest(ports[side::2] or ports) for side in range(2)] for ports in folded.by_shape]
        halved = folded.cut("halved", halves=halves)
        most = select(self.op.port_bits, [busiest(pair) for pair in halved.halves])
        compared = halved.cut("compared", most=most, least=self.op.least_cycles + 1)
        return compared.cut("stretched", cycles=maximum(compared.most, compared.least))
