"""Walks the beats of a transfer, row by row."""

from __future__ import annotations

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.spec.target import Target


class RectangleWalker(wiring.Component):
    """Shows the first beat in the cycle after `start`, and the next after each `advance`.

    The counts are one less than they mean, and all inputs stand until the walk is over.
    """

    def __init__(self, target: Target, address_bits: int) -> None:
        super().__init__(
            {
                "first": In(address_bits),
                "row_step": In(address_bits),
                "rows": In(layouts.TRANSFER["rows"].width),
                "beats": In(layouts.row_bits(target)),
                "start": In(1),
                "advance": In(1),
                "address": Out(address_bits),
                "opens_row": Out(1),
                "ends_row": Out(1),
                "last_row": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        next_row = Signal.like(self.address, reset_less=True)
        beats_left = Signal.like(self.beats, reset_less=True)
        rows_left = Signal.like(self.rows, reset_less=True)
        open_row = [beats_left.eq(self.beats), self.opens_row.eq(1), self.ends_row.eq(self.beats == 0)]
        with m.If(self.start):
            m.d.sync += open_row
            m.d.sync += [self.address.eq(self.first), next_row.eq(self.first + self.row_step)]
            m.d.sync += [rows_left.eq(self.rows), self.last_row.eq(self.rows == 0)]
        with m.Elif(self.advance & self.ends_row):
            m.d.sync += open_row
            m.d.sync += [self.address.eq(next_row), next_row.eq(next_row + self.row_step)]
            m.d.sync += [rows_left.eq(rows_left - 1), self.last_row.eq(rows_left == 1)]
        with m.Elif(self.advance):
            m.d.sync += [beats_left.eq(beats_left - 1), self.opens_row.eq(0), self.ends_row.eq(beats_left == 1)]
            m.d.sync += self.address.eq(self.address + 1)
        return m
