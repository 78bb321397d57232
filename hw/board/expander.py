"""Expands the coded parts of requests, so that the rest of the link sees plain bytes. `spec.link` has the code."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.spec.link import MAX_DISTANCE, SHIFT_BITS, WORD_BYTES

# A byte after SLIP's escapes. It may open a request, or say that a coded part follows and at what distance.
SYMBOL = data.StructLayout({"byte": 8, "opens": 1, "coded": 1})


class Expander(wiring.Component):
    """It takes a bit in a cycle, which is far quicker than the line. A new request ends a coded part at any point."""

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(SYMBOL)), "o": Out(stream.Signature(SYMBOL))})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        head = Signal(SYMBOL)
        head_valid = Signal()
        bits = Signal(8)
        bits_left = Signal(range(9))
        words_left = Signal(8)
        bytes_left = Signal(range(WORD_BYTES))
        shift = Signal(SHIFT_BITS)
        wanted = Signal(SHIFT_BITS)  # These are the bits that a number still lacks.
        folded = Signal(8)
        distance = Signal(range(MAX_DISTANCE + 1))
        earlier = Signal(data.ArrayLayout(8, MAX_DISTANCE))
        predicted = Signal(8)

        m.d.comb += self.i.ready.eq(~head_valid)
        with m.If(~head_valid):
            m.d.sync += [head.eq(self.i.payload), head_valid.eq(self.i.valid)]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        def has_bit() -> Signal:
            """Return whether `bits[0]` is taken in this cycle. If there is none, fetch the next byte."""
            taken = Signal()
            m.d.comb += taken.eq(bits_left != 0)
            with m.If(taken):
                m.d.sync += [bits.eq(bits >> 1), bits_left.eq(bits_left - 1)]
            with m.Elif(head_valid & head.opens):
                m.next = "PLAIN"
            with m.Elif(head_valid):
                m.d.sync += [bits.eq(head.byte), bits_left.eq(8), head_valid.eq(0)]
            return taken

        with m.FSM():
            with m.State("PLAIN"):
                m.d.sync += [bits_left.eq(0), earlier.eq(0), folded.eq(0), wanted.eq(SHIFT_BITS)]
                with m.If(head_valid & head.coded):
                    m.d.sync += [distance.eq(head.byte), head_valid.eq(0)]
                    m.next = "COUNT"
                with m.Elif(head_valid & ~self.o.valid):
                    m.d.sync += [self.o.payload.eq(head), self.o.valid.eq(1), head_valid.eq(0)]

            with m.State("COUNT"), m.If(head_valid):
                m.d.sync += [words_left.eq(head.byte), head_valid.eq(head.opens)]
                m.next = "SHIFT"

            with m.State("SHIFT"), m.If(has_bit()):
                m.d.sync += [shift.eq(Cat(bits[0], shift)), wanted.eq(wanted - 1), bytes_left.eq(WORD_BYTES - 1)]
                with m.If(wanted == 1):
                    m.next = "HIGH_PART"

            with m.State("HIGH_PART"), m.If(has_bit()):
                m.d.sync += [folded.eq(folded + bits[0]), wanted.eq(shift)]
                with m.If(~bits[0] & (shift == 0)):
                    m.next = "EMIT"
                with m.Elif(~bits[0]):
                    m.next = "LOW_PART"

            with m.State("LOW_PART"), m.If(has_bit()):
                m.d.sync += [folded.eq(Cat(bits[0], folded)), wanted.eq(wanted - 1)]
                with m.If(wanted == 1):
                    m.next = "EMIT"

            with m.State("EMIT"), m.If(~self.o.valid):
                byte = (predicted + Mux(folded[0], ~(folded >> 1), folded >> 1))[:8]
                m.d.sync += [self.o.payload.eq(byte), self.o.valid.eq(1), earlier.eq(Cat(byte, earlier))]
                m.d.sync += [folded.eq(0), wanted.eq(SHIFT_BITS), bytes_left.eq(bytes_left - 1)]
                with m.If(bytes_left != 0):
                    m.next = "HIGH_PART"
                with m.Elif(words_left != 0):
                    m.d.sync += words_left.eq(words_left - 1)
                    m.next = "SHIFT"
                with m.Else():
                    m.next = "PLAIN"

        with m.Switch(distance):
            for back in range(MAX_DISTANCE + 1):
                with m.Case(back):
                    m.d.sync += predicted.eq(earlier[back - 1] if back else 0)
        return m
