"""One slice of the dispatcher: it queues the pieces of words that hold spikes, and picks one spike at a time."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import log2, wire
from spikedet.hw.queue import Queue
from spikedet.hw.stage import Stage
from spikedet.spec.passes import octet_bits, piece_bytes
from spikedet.spec.target import Target


def piece(target: Target) -> data.StructLayout:
    """One byte from each octet of a word. `first` marks the slice's first piece in a position."""
    octet = 8 * piece_bytes(target) - target.word_bytes - 1
    return data.StructLayout({"spikes": target.word_bytes, "octet": octet, "first": 1})


class Picker(wiring.Component):
    """`open` lets it start on the next position that has pieces here, all of which came two or more cycles before.

    From the next cycle it `wants` to send, until that position's spikes are gone. It sends the lowest in each cycle in
    which it is `granted`, and `pick` describes that spike a `cut` later.
    """

    def __init__(self, target: Target, depth: int) -> None:
        self.target, self.depth = target, depth
        super().__init__(
            {
                "pieces": In(wiring.Signature({"valid": Out(1), "payload": Out(piece(target))})),
                "packed": In(1),
                "open": In(1),
                "wants": Out(1),
                "granted": In(1),
                "pick": Out(layouts.pick(target)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.queue = queue = Queue(piece(self.target), self.depth)
        m.d.comb += [queue.i.valid.eq(self.pieces.valid), queue.i.payload.eq(self.pieces.payload)]
        head = queue.o.payload

        spikes = Signal.like(head.spikes, name="spikes", reset_less=True)
        octet = Signal(octet_bits(self.target), reset_less=True)
        holding = Signal()
        untouched = Signal(reset_less=True)
        rest = wire(m, spikes & (spikes - 1)[: len(spikes)], "rest")
        several = wire(m, _several(spikes), "several")
        finishing = wire(m, self.granted & ~several, "finishing")
        m.d.comb += queue.o.ready.eq(finishing | ~holding)
        with m.If(queue.o.ready):
            m.d.sync += holding.eq(queue.o.valid)
        # The grant comes late, so it only says when to move on, and not to what.
        goes_on = wire(m, holding & several, "goes_on")
        with m.If(self.granted | ~holding & queue.o.valid):
            m.d.sync += [spikes.eq(Mux(goes_on, rest, head.spikes)), octet.eq(Mux(goes_on, octet, head.octet))]
            m.d.sync += untouched.eq(~goes_on)
        m.d.sync += self.wants.eq(self.open | Mux(finishing, queue.o.valid & ~head.first, self.wants))

        picked = Stage.first(m, "pick", self.target, self.granted)
        picked = picked.cut("found", place=_place(wire(m, spikes ^ rest, "lowest")), octet=octet, untouched=untouched)
        bit, byte = picked.place[:3], picked.place[3:]
        value = Cat(bit[2] & self.packed, byte)
        previous = Signal.like(value, name="previous", reset_less=True)
        with m.If(picked.valid):
            m.d.sync += previous.eq(value)
        m.d.comb += [
            self.pick.valid.eq(picked.valid),
            self.pick.octet.eq(picked.octet + byte),
            self.pick.high.eq(value[0]),
            self.pick.step.eq(Cat(bit[:2], bit[2] & ~self.packed)),
            self.pick.fresh.eq(picked.untouched | (value != previous)),
        ]
        return m


def _several(bits: Value) -> Value:
    """Whether two or more bits are set, as a tree that is quicker than a carry chain."""
    if len(bits) == 2:
        return bits.all()
    low, high = bits[: len(bits) // 2], bits[len(bits) // 2 :]
    return _several(low) | _several(high) | low.any() & high.any()


def _place(one_hot: Value) -> Value:
    places = range(len(one_hot))
    return Cat(Cat(one_hot[place] for place in places if place >> bit & 1).any() for bit in range(log2(len(one_hot))))
