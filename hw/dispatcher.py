"""Turns dense words into spikes, one for each port in each cycle, and spends no time on a zero bit."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pacer import Pacer
from spikedet.hw.picker import Picker
from spikedet.hw.pipeline import delay_with_reset, log2, rotate, select, split
from spikedet.hw.stage import Stage, latency
from spikedet.spec.passes import QUEUE_DEPTH, SLICES
from spikedet.spec.target import Target


def lead(target: Target) -> int:
    """Returns how far the pacer runs ahead of the pickers, which gives a shortcut's values time to arrive."""
    return latency(target, registers=0, cuts=1)


def pick_latency(target: Target) -> int:
    """Returns the cycles from `ending` to `last`."""
    return lead(target) + latency(target, registers=0, cuts=2)


class Dispatcher(wiring.Component):
    """Deals each word to the slices, as `spec.passes` describes. The ports wait for each other once a position.

    Raise `places.reserve` once for each word, with it or before it, and only a cycle after `places.room` was high. A
    word must come at least `lead` cycles after that. `last` is high with a position's last picks, or after them.
    `op` stands still from the first word until then.
    """

    def __init__(self, target: Target, depth: int = QUEUE_DEPTH) -> None:
        self.target, self.depth = target, depth
        super().__init__(
            {
                "op": In(layouts.PACE),
                "places": In(layouts.PLACES),
                "word": In(layouts.word(target)),
                "ending": Out(1),
                "picks": Out(layouts.pick(target)).array(SLICES),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, dealt = self.target, self._deal(m)
        m.submodules.pacer = pacer = Pacer(target, self.depth)
        wiring.connect(m, wiring.flipped(self.places), pacer.places)
        m.d.comb += [
            pacer.op.eq(self.op),
            pacer.valid.eq(dealt.valid),
            Cat(pacer.pieces).eq(Cat(dealt.pieces)),
            pacer.last.eq(dealt.last),
            self.ending.eq(pacer.ending),
            self.last.eq(delay_with_reset(m, pacer.ending, "ended", cycles=pick_latency(target))),
        ]
        opens = delay_with_reset(m, pacer.opens, "opens", cycles=lead(target))

        spiking = Signal(SLICES)
        begun = Signal(SLICES)  # the slices that have had a piece of this position
        m.d.comb += spiking.eq(Cat(piece.any() for piece in dealt.pieces))
        with m.If(dealt.valid):
            m.d.sync += begun.eq(Mux(dealt.last, 0, begun | spiking))

        # Whether two slices that are so far apart share a port. Words come long before their first spike is sent.
        sharing = [
            select(self.op.port_bits, [Const(apart % ports == 0) for ports in layouts.shapes(target)])
            for apart in range(SLICES)
        ]
        shared = dealt.cut("shape", shared=Cat(sharing)).shared
        pickers = [Picker(target, self.depth) for _ in range(SLICES)]
        for index, picker in enumerate(pickers):
            m.submodules[f"slice{index}"] = picker
            wiring.connect(m, picker.pick, wiring.flipped(self.picks[index]))
            # A port serves its slices in order, so it never leaves a value half sent.
            waiting = Cat(rival.wants & shared[index - other] for other, rival in enumerate(pickers[:index])).any()
            m.d.comb += [
                picker.pieces.valid.eq(dealt.valid & spiking[index]),
                picker.pieces.payload.spikes.eq(dealt.pieces[index]),
                picker.pieces.payload.octet.eq(dealt.octet),
                picker.pieces.payload.first.eq(~begun[index]),
                picker.packed.eq(self.op.packed_source),
                picker.open.eq(opens[index]),
                picker.granted.eq(picker.wants & ~waiting),
            ]
        return m

    def _deal(self, m: Module) -> Stage:
        word = self.word
        octets = [split(octet, 8) for octet in split(word.data, 8 * SLICES)]
        skewed = [Cat(octet[(index - row) % SLICES] for row, octet in enumerate(octets)) for index in range(SLICES)]
        pieces = rotate(m, skewed, (-word.turn)[: log2(SLICES)], "turned")
        taken = Stage.first(m, "deal", self.target, word.valid & ~self.op.lanewise)
        return taken.cut("dealt", pieces=pieces, octet=word.index, last=word.last)
