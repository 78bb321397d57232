"""Turns words into spikes, one for each port in each cycle, and spends no time on a zero bit."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import delay_or_zero, delay_with_reset, log2, register, select, split, wire
from spikedet.hw.queue import Queue, room
from spikedet.hw.spike_counter import SpikeCounter, length_layout
from spikedet.spec import timing
from spikedet.spec.network import MAX_CEILING
from spikedet.spec.target import NIBBLE_STEPS, Target

QUEUE_DEPTH = 32  # more than the cycles from a freed place to the word that fills it, so the array never starves
SEND_CYCLES = 2  # from picking a spike to its beat
MAX_VALUE_BYTES = MAX_CEILING.bit_length() // 8


class Dispatcher(wiring.Component):
    """A word's low nibbles take as many beats as their busiest port has spikes, and at least one. Its high nibbles
    follow in the same way, if they have any. Lanewise it takes `word_beats`, and its bytes beyond `width` must be
    zero. The last word of a position is stretched until that has taken `firing_cycles`, so nothing later stalls.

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
                "accumulates": Out(layouts.accumulates(target)),
            }
        )
        # What the next cycle begins, if anything: the word at the head of the queue, or this word's high nibbles.
        self.next_word = Signal(init=1)
        self.next_nibbles = Signal()
        self.working = Signal()  # the beat belongs to a word, and not to its stretch

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words, lengths = self._queue_words(m)
        self._pace_words(m, words, lengths.head)

        line = Signal.like(self.word.line, reset_less=True)
        high = Signal(reset_less=True)
        held = Signal.like(words.head.high, reset_less=True)
        first_step = Signal(range(NIBBLE_STEPS), reset_less=True)
        m.d.sync += first_step.eq(Mux(self.next_word | self.next_nibbles, 0, first_step + self.target.lanewise_ports))
        with m.If(self.next_word):
            m.d.sync += [line.eq(words.head.line), held.eq(words.head.high), high.eq(0)]
        with m.Elif(self.next_nibbles):
            m.d.sync += high.eq(1)
        m.d.comb += [
            self.beat.valid.eq(delay_with_reset(m, self.working, "valid", cycles=SEND_CYCLES)),
            self.beat.line.eq(delay_with_reset(m, line, "sent_line", cycles=SEND_CYCLES)),
            self.beat.high.eq(delay_with_reset(m, high, "sent_high", cycles=SEND_CYCLES)),
        ]

        nibbles = [self._pick(m, port, words.head.low[port], held[port]) for port in range(self.target.ports)]
        self._send_lanewise(m, [nibble for row in zip(*nibbles, strict=True) for nibble in row], first_step)
        return m

    def _queue_words(self, m: Module) -> tuple[Queue, Queue]:
        """A word may leave its queue once its length is known."""
        target, word = self.target, self.word
        low, high = layouts.nibbles(word, target.ports)
        spikes = data.ArrayLayout(len(low[0]), target.ports)
        waiting = data.StructLayout({"low": spikes, "high": spikes, "line": len(word.line), "last": 1})
        m.submodules.counter = counter = SpikeCounter(target)
        m.submodules.words = words = Queue(waiting, self.depth)
        m.submodules.lengths = lengths = Queue(length_layout(target), self.depth)
        wiring.connect(m, wiring.flipped(word), counter.word)
        released = delay_with_reset(m, self.next_word & words.valid, "released")
        m.d.comb += [port.eq(sends) for port, sends in zip(counter.sends, self.beat.sends, strict=True)]
        m.d.comb += [
            counter.pace.eq(self.pace),
            self.accumulates.eq(counter.accumulates),
            words.push.eq(word.valid),
            words.item.eq(Cat(*low, *high, word.line, word.last)),
            words.publish.eq(counter.counted),
            words.pull.eq(self.next_word),
            lengths.push.eq(counter.counted),
            lengths.item.eq(counter.length),
            lengths.publish.eq(counter.counted),
            lengths.pull.eq(self.next_word),
            self.room.eq(room(m, self.depth, self.reserve, released, late=1)),
        ]
        return words, lengths

    def _pace_words(self, m: Module, words: Queue, length: Any) -> None:
        """`next_word` and `next_nibbles` reach every spike, so each is decided a cycle ahead."""
        taken = Signal.like(length, reset_less=True)
        beats_left = Signal.like(length.low, reset_less=True)
        busy = Signal()
        last = Signal(init=1)  # the latest word ends its position
        done = Signal(reset_less=True)  # these nibbles need no further beat
        more = Signal(reset_less=True)  # high nibbles follow them
        will_be_done, will_have_more, will_be_last = (Signal(name=f"next_{bit.name}") for bit in (done, more, last))
        with m.If(self.next_word):
            m.d.sync += [busy.eq(words.valid), self.working.eq(words.valid)]
            m.d.sync += [taken.eq(length), beats_left.eq(length.low)]
            m.d.comb += [will_be_done.eq(length.low_is_short), will_have_more.eq(words.valid & length.has_high)]
            m.d.comb += will_be_last.eq(Mux(words.valid, words.head.last, last))
        with m.Elif(self.next_nibbles):
            m.d.sync += beats_left.eq(taken.high)
            m.d.comb += [will_be_done.eq(taken.high_is_short), will_be_last.eq(last)]
        with m.Else():
            m.d.sync += [beats_left.eq(beats_left - 1), self.working.eq(~done)]
            m.d.comb += [will_be_done.eq(done | (beats_left == 2)), will_have_more.eq(more), will_be_last.eq(last)]

        between_positions = self.next_word & last
        may_end = ~will_be_last | self._fired_in_time(m, between_positions)
        m.d.sync += [
            done.eq(will_be_done),
            more.eq(will_have_more),
            last.eq(will_be_last),
            self.next_word.eq(self.next_word & ~words.valid | will_be_done & ~will_have_more & may_end),
            self.next_nibbles.eq(will_be_done & will_have_more),
        ]
        m.d.comb += self.beat.last.eq(delay_with_reset(m, busy & between_positions, "sent_last", cycles=SEND_CYCLES))

    def _fired_in_time(self, m: Module, restart: Any) -> Any:
        """Whether a position that began after `restart` has taken `firing_cycles` when the next cycle ends."""
        slowest = {"width": self.target.columns, "gate_beats": layouts.STEPS, "value_bytes": MAX_VALUE_BYTES}
        extra_cycles = self.pace.firing_cycles[: timing.firing_cycles(self.target, slowest).bit_length()]
        elapsed = Signal.like(extra_cycles, reset_less=True)
        enough = Signal(reset_less=True)
        will_be_enough = Mux(restart, register(m, extra_cycles == 0, "brief"), enough | (elapsed == extra_cycles))
        m.d.sync += [elapsed.eq(Mux(restart, 1, elapsed + 1)), enough.eq(will_be_enough)]
        return will_be_enough

    def _pick(self, m: Module, port: int, low: Any, high: Any) -> list[Any]:
        """Sends a port's lowest spike, unless lanewise, and returns its nibbles a cycle late.

        They are kept inverted. Adding one then carries up to the lowest spike, and no further.
        """
        lanewise = self.pace.lanewise
        silent = Signal(len(low), name=f"silent{port}", reset_less=True)
        carried = wire(m, silent + register(m, ~lanewise, f"picking{port}"), f"carried{port}")
        m.d.sync += silent.eq(Mux(self.next_word, ~low, Mux(self.next_nibbles, ~high, silent | carried)))

        passed = (carried ^ silent)[: len(silent) : NIBBLE_STEPS]  # by the carry, on its way into each nibble
        index = Cat(passed[1 << bit :: 1 << bit].xor() for bit in range(log2(len(passed))))
        index, nibbles = register(m, index, f"index{port}"), split(register(m, silent, f"seen{port}"), NIBBLE_STEPS)
        found = self.working & ~carried[-1] & (~lanewise if port >= self.target.lanewise_ports else 1)
        found = delay_with_reset(m, found, f"found{port}")
        nibble = register(m, select(index, nibbles), f"nibble{port}")
        m.d.comb += [
            self.beat.sends[port].eq(delay_with_reset(m, found, f"sends{port}")),
            self.beat.offsets[port].eq(delay_or_zero(m, index, ~found, f"offset{port}")),
            self.beat.steps[port].eq(Mux(~nibble[0], 0, Mux(~nibble[1], 1, Mux(~nibble[2], 2, 3)))),
        ]
        return nibbles

    def _send_lanewise(self, m: Module, nibbles: list[Any], first_step: Any) -> None:
        """Each port takes one step of every column's nibble."""
        ports = self.target.lanewise_ports
        turn = register(m, first_step[log2(ports) :], "turn")
        sent_turn = register(m, turn, "sent_turn")
        unmasked = delay_with_reset(m, ~(self.working & self.pace.lanewise), "unmasked")
        for port in range(ports):
            silent = Cat(select(turn, nibble[port::ports]) for nibble in nibbles)
            m.d.comb += self.beat.masks[port].eq(delay_or_zero(m, silent, unmasked, f"mask{port}"))
            with m.If(self.pace.lanewise):
                m.d.comb += self.beat.steps[port].eq(sent_turn.shift_left(log2(ports)) | port)
