"""Cuts a transfer into AXI bursts, one in each cycle."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi, layouts
from spikedet.hw.pipeline import Countdown, log2, register
from spikedet.spec.target import Target

SETUP_CYCLES = 2  # from a new `transfer` to `start`
BURST = data.StructLayout({"address": axi.ADDRESS_BITS, "length": 8})


class Bursts(wiring.Component):
    """No burst crosses a multiple of the longest burst's size, and so none crosses a 4 KB boundary."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "transfer": In(layouts.TRANSFER),
                "base": In(axi.ADDRESS_BITS),
                "start": In(1),
                "busy": Out(1),
                "o": Out(stream.Signature(BURST)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        transfer, byte_bits, burst_bits = self.transfer, log2(self.target.bus_bytes), log2(self.target.burst_beats)
        bits = axi.ADDRESS_BITS - byte_bits  # addresses here count beats
        first = register(m, (self.base[byte_bits:] + transfer.address[byte_bits:])[:bits], "first")
        step = transfer.address_step[byte_bits:]

        cutting = Signal()
        address = Signal(bits, reset_less=True)
        advance = cutting & (self.o.ready | ~self.o.valid)
        ends_row = Signal()
        row = Countdown(m, "row", transfer.rows, ~cutting, advance & ends_row)
        beats = layouts.row_beats(self.target, transfer)
        end_bits = max(len(beats), burst_bits) + 1  # enough to tell a row's bursts apart
        row_end = row.running("end", end_bits, first + beats, step)
        next_row = row.running("next", bits, first + step, step)
        m.d.comb += [
            ends_row.eq(address[burst_bits:end_bits] == row_end[burst_bits:]),
            self.busy.eq(cutting | self.o.valid),
        ]
        m.d.sync += cutting.eq(self.start | cutting & ~row.wraps)

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(~cutting):
            m.d.sync += address.eq(first)
        with m.Elif(advance):
            last_beat = Mux(ends_row, row_end[:burst_bits], self.target.burst_beats - 1)
            m.d.sync += [
                self.o.valid.eq(1),
                self.o.payload.address.eq(Cat(Const(0, byte_bits), address)),
                self.o.payload.length.eq(last_beat - address[:burst_bits]),
                address.eq(Mux(ends_row, next_row, Cat(Const(0, burst_bits), address[burst_bits:] + 1))),
            ]
        return m
