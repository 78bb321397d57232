"""Walks a COMPUTE's positions and taps, and reads one word of the spike buffer in each cycle."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import Countdown, delay_with_reset, log2, register, registers, thermometer_mask
from spikedet.hw.spike_buffer import READ_LATENCY
from spikedet.spec import isa
from spikedet.spec.target import Target

ADDRESS_LATENCY = 4
X = signed(isa.ADDRESS_BITS + 3)
Y = signed(18)


class Walker(wiring.Component):
    """Reserves a place in the dispatcher for each word that it starts to read; from there nothing stalls."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.COMPUTE),
                "start": In(1),  # a cycle or more after `op` is set
                "room": In(1),
                "reserve": Out(1),
                "read": Out(layouts.byte_span(target)),
                "values": In(8).array(target.columns),
                "word": Out(layouts.word(target)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        op, columns, address_bits = self.op, self.target.columns, len(self.read.address)

        # Each loop keeps its own share of the address, so that no multiplier is needed.
        word = Countdown(m, "word", op.words, self.start, self.reserve)
        tap_x = word.outer("tap_x", op.taps_x)
        tap_y = tap_x.outer("tap_y", op.taps_y)
        position = tap_y.outer("position", op.row_length)
        row = position.outer("row", op.rows)
        walking = Signal()
        goes_on = self.start | walking & ~row.wraps
        m.d.sync += [walking.eq(goes_on), self.reserve.eq(goes_on & self.room)]

        tap_offset = word.running("x", X, 0, columns) + tap_x.running("x", X, 0, op.tap_x)
        position_x = position.running("x", X, op.first_x, op.step_x)
        y = row.running("y", Y, op.first_y, op.step_y) + tap_y.running("y", Y, 0, op.tap_y)
        row_address = row.running("address", address_bits, op.source, op.source_step)
        row_address += tap_y.running("address", address_bits, 0, op.source_tap)

        s1_valid = delay_with_reset(m, self.reserve, "s1_valid")
        s1_y, s1_offset, s1_x = registers(m, [y, tap_offset, position_x], "s1_place")
        s1_tail = register(m, word.last, "s1_tail")
        s1_last = register(m, tap_y.all_last, "s1_last")
        line = self._weight_line(m, s1_valid, s1_tail, s1_last)

        s2_x = register(m, s1_x + s1_offset, "s2_x")
        s2_wrapped = register(m, s1_y >= op.wrap_y, "s2_wrapped")
        s2_inside = delay_with_reset(m, s1_valid & (s1_y >= 0) & (s1_y < op.height), "s2_inside")
        s2_row = register(m, row_address[:address_bits], "s2_row", cycles=2)
        s2_size = register(m, Mux(s1_tail, op.tail_bytes[: log2(columns)] + 1, columns), "s2_size")

        s3_row = register(m, (s2_row - Mux(s2_wrapped, op.wrap_bytes, 0))[:address_bits], "s3_row")
        s3_before, s3_remaining = registers(m, [-s2_x, op.row_bytes - s2_x], "s3_edge")
        s3_x, s3_size = registers(m, [s2_x[:address_bits], s2_size], "s3_word")
        s3_stop = Mux(delay_with_reset(m, s2_inside, "s3_inside"), _clamp(s3_remaining, s3_size), 0)
        m.d.comb += [
            self.read.address.eq(register(m, (s3_row + s3_x)[:address_bits], "s4_address")),
            self.read.first.eq(register(m, _clamp(s3_before, s3_size), "s4_first")),
            self.read.stop.eq(register(m, s3_stop, "s4_stop")),
        ]

        first, stop = registers(m, [self.read.first, self.read.stop], "span", cycles=READ_LATENCY - 1)
        size = register(m, s3_size, "size", cycles=READ_LATENCY)
        inside = register(m, thermometer_mask(stop, columns) & ~thermometer_mask(first, columns), "inside")
        present = register(m, thermometer_mask(size, columns), "present")
        values = [Mux(inside[i], self.values[i], Mux(present[i], op.pad, 0)) for i in range(columns)]
        after_s1 = ADDRESS_LATENCY + READ_LATENCY
        m.d.comb += [
            port.eq(value) for port, value in zip(self.word.values, registers(m, values, "value"), strict=True)
        ]
        m.d.comb += [
            self.word.valid.eq(delay_with_reset(m, s1_valid, "valid", cycles=after_s1)),
            self.word.line.eq(register(m, line, "line", cycles=after_s1)),
            self.word.last.eq(register(m, s1_last, "last", cycles=after_s1)),
        ]
        return m

    def _weight_line(self, m: Module, valid: Any, tail: Any, last: Any) -> Any:
        target = self.target
        line = Signal.like(self.word.line, reset_less=True)
        with m.If(self.start | valid & last):
            m.d.sync += line.eq(self.op.weights + isa.header_lines(target.ports))
        with m.Elif(valid):
            m.d.sync += line.eq(line + Mux(tail, self.op.tail_lines, target.columns // target.ports))
        return line


def _clamp(value: Any, limit: Any) -> Any:
    """To 0..limit, for a signed value that is much wider than the limit."""
    low, high, negative = value[: len(limit)], value[len(limit) : -1], value[-1]
    return Mux(negative, 0, Mux(high.any() | (low > limit), limit, low))
