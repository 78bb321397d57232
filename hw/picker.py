"""One slice of the dispatcher: it queues the pieces of words that hold spikes, and picks one spike at a time."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import either, log2, split, wire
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
    which it is `granted`, and `pick` describes that spike two `cut`s later.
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
        several = Signal(reset_less=True)  # worked out a cycle ahead, since the queue waits for it
        finishing = wire(m, self.granted & ~several, "finishing")
        m.d.comb += queue.o.ready.eq(finishing | ~holding)
        with m.If(queue.o.ready):
            m.d.sync += holding.eq(queue.o.valid)
        three_here, two_next = _at_least(m, spikes, 3)[-1], _at_least(m, head.spikes, 2)[-1]
        # The grant comes late, so it only says when to move on, and not to what.
        goes_on = wire(m, holding & several, "goes_on")
        with m.If(self.granted | ~holding & queue.o.valid):
            m.d.sync += [spikes.eq(Mux(goes_on, rest, head.spikes)), octet.eq(Mux(goes_on, octet, head.octet))]
            m.d.sync += untouched.eq(~goes_on)
            m.d.sync += several.eq(Mux(goes_on, three_here, two_next))
        m.d.sync += self.wants.eq(self.open | Mux(finishing, queue.o.valid & ~head.first, self.wants))

        picked = Stage.first(m, "pick", self.target, self.granted)
        picked = picked.cut("found", place=_place(wire(m, spikes ^ rest, "lowest")), octet=octet, untouched=untouched)
        bit, byte = picked.place[:3], picked.place[3:]
        value = Cat(bit[2] & self.packed, byte)
        previous = Signal.like(value, name="previous", reset_less=True)
        with m.If(picked.valid):
            m.d.sync += previous.eq(value)
        described = picked.cut(
            "described",
            octet=(picked.octet + byte)[: len(octet)],
            high=value[0],
            step=Cat(bit[:2], bit[2] & ~self.packed),
            fresh=picked.untouched | (value != previous),
        )
        m.d.comb += [getattr(self.pick, name).eq(getattr(described, name)) for name in self.pick.signature.members]
        return m


def _at_least(m: Module, bits: Value, most: int) -> Value:
    """Bit n says that more than n of the bits are set. As a tree, it is quicker than a carry chain."""
    if len(bits) == 1:
        return Cat(bits, Const(0, most - 1))
    low, high = (Cat(1, _at_least(m, half, most)) for half in split(bits, len(bits) // 2))
    counts = Cat(either(low[part] & high[n - part] for part in range(n + 1)) for n in range(1, most + 1))
    return wire(m, counts, "at_least")


def _place(one_hot: Value) -> Value:
    places = range(len(one_hot))
    return Cat(Cat(one_hot[place] for place in places if place >> bit & 1).any() for bit in range(log2(len(one_hot))))
