"""Walks a COMPUTE's positions and taps, and reads one word of the spike buffer in each cycle."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import Countdown, log2, split, thermometer_mask, wire
from spikedet.hw.spike_buffer import read_latency
from spikedet.hw.stage import Stage, latency
from spikedet.spec import isa
from spikedet.spec.passes import MAX_WORDS, ROW_TURN, SLICES
from spikedet.spec.target import Target

X = signed(isa.ADDRESS_BITS + 3)
Y = signed(18)
TURN = range(SLICES)


def address_latency(target: Target) -> int:
    """Returns the cycles from `give_way` to the cycle in which the read port is free."""
    return latency(target, registers=2, cuts=3)


class Walker(wiring.Component):
    """Reserves a place in the dispatcher for each dense word that it starts to read; from there nothing stalls.

    Lanewise words go straight to the array, so the walker paces them itself: it shows each for `word_beats` cycles,
    and starts positions `least_cycles` apart.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.COMPUTE),
                "start": In(1),  # a cycle or more after `op` is set
                "give_way": In(1),
                "places": Out(layouts.PLACES),
                "read": Out(layouts.byte_span(target)),
                "stored_word": In(8 * target.word_bytes),
                "word": Out(layouts.word(target)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, op, size = self.target, self.op, self.target.word_bytes
        address_bits = len(self.read.address)

        # Each loop keeps its own share of the address, so that no multiplier is needed.
        step = Signal()
        beat = Countdown(m, "beat", op.word_beats, self.start, step)
        word = beat.outer("word", op.run_bytes[log2(size) :][: MAX_WORDS.bit_length()])
        tap_x = word.outer("tap_x", op.taps_x)
        tap_y = tap_x.outer("tap_y", op.taps_y)
        position = tap_y.outer("position", op.row_length)
        row = position.outer("row", op.rows)
        walking = Signal()
        goes_on = self.start | walking & ~row.wraps
        may_step = Mux(op.lanewise, ~self._too_early(m, step, tap_y), self.places.room & ~self.give_way)
        m.d.sync += [walking.eq(goes_on), step.eq(goes_on & may_step)]
        m.d.comb += self.places.reserve.eq(step & ~op.lanewise)

        last_byte = wire(m, Mux(word.last, op.run_bytes[: log2(size)], size - 1), "last_byte")
        row_address = row.running("address", address_bits, op.source, op.source_step)
        turn = word.running("turn", TURN, 0, 1) + tap_x.running("turn", TURN, 0, 1)
        walked = Stage.first(m, "walk", target, step).cut(
            "summed",
            y=row.running("y", Y, op.first_y, op.step_y) + tap_y.running("y", Y, 0, op.tap_y),
            x=position.running("x", X, op.first_x, op.step_x),
            offset=word.running("x", X, 0, size) + tap_x.running("x", X, 0, op.tap_x),
            row=(row_address + tap_y.running("address", address_bits, 0, op.source_tap))[:address_bits],
            size=last_byte + 1,
            turn=(turn + tap_y.running("turn", TURN, 0, ROW_TURN))[: log2(SLICES)],
            index=self._index(m, word, tap_y, last_byte),
            beat=beat.running("number", len(op.word_beats), 0, 1),
            last=tap_y.all_last,
        )
        self._pad(m, self._read(m, walked))
        return m

    def _too_early(self, m: Module, step: Value, taps: Countdown) -> Value:
        """Says whether a step in the next cycle would start a position before the last has had `least_cycles`."""
        opening = Signal(init=1)
        left = Signal.like(self.op.least_cycles)
        waiting = Mux(step & opening, self.op.least_cycles.any(), left[1:].any())
        with m.If(step):
            m.d.sync += opening.eq(taps.all_last)
        with m.If(step & opening & self.op.lanewise):
            m.d.sync += left.eq(self.op.least_cycles)
        with m.Elif(left.any()):
            m.d.sync += left.eq(left - 1)
        return waiting & Mux(step, taps.all_last, opening)

    def _index(self, m: Module, word: Countdown, taps: Countdown, last_byte: Value) -> Value:
        index = Signal.like(self.word.index, reset_less=True)
        with m.If(taps.rewind):
            m.d.sync += index.eq(0)
        with m.Elif(word.advance):
            m.d.sync += index.eq(index + Mux(self.op.lanewise, ~self.op.shared_weights, last_byte[log2(SLICES) :] + 1))
        return index

    def _read(self, m: Module, walked: Stage) -> Stage:
        """Asks for the bytes of the word that lie inside the tensor."""
        op, address_bits = self.op, len(self.read.address)
        inside = (walked.y >= 0) & (walked.y < op.height)
        placed = walked.cut("placed", x=walked.x + walked.offset, inside=inside, wrapped=walked.y >= op.wrap_y)
        row = (placed.row - Mux(placed.wrapped, op.wrap_bytes, 0))[:address_bits]
        edged = placed.cut("edged", row=row, before=-placed.x, remaining=op.row_bytes - placed.x)
        asked = edged.then(
            "asked",
            address=(edged.row + edged.x)[:address_bits],
            low=_clamp(edged.before, edged.size),
            high=Mux(edged.inside, _clamp(edged.remaining, edged.size), 0),
        )
        assert asked.cycle + 1 == address_latency(self.target)
        m.d.comb += [
            self.read.valid.eq(asked.valid & (asked.beat == 0)),
            self.read.address.eq(asked.address),
            self.read.first.eq(asked.low),
            self.read.stop.eq(asked.high),
        ]
        return asked

    def _pad(self, m: Module, asked: Stage) -> None:
        size = self.target.word_bytes
        coming = asked.at(asked.cycle + read_latency(self.target) - 1)
        inside = thermometer_mask(coming.high, size) & ~thermometer_mask(coming.low, size)
        arrived = coming.then("arrived", padding=thermometer_mask(coming.size, size) & ~inside)
        stored = zip(split(self.stored_word, 8), arrived.padding, strict=True)
        m.d.comb += [
            self.word.valid.eq(arrived.valid),
            self.word.data.eq(Cat(byte | Mux(padded, self.op.pad, 0) for byte, padded in stored)),
            self.word.index.eq(arrived.index),
            self.word.turn.eq(arrived.turn),
            self.word.beat.eq(arrived.beat),
            self.word.last.eq(arrived.last),
        ]


def _clamp(value: Value, limit: Value) -> Value:
    """Clamps to 0..limit a signed value that is much wider than the limit."""
    low, high, negative = value[: len(limit)], value[len(limit) : -1], value[-1]
    return Mux(negative, 0, Mux(high.any() | (low > limit), limit, low))
