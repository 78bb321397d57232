"""Fetches a shortcut's values for the neuron bank, in cycles that the walker leaves free for it."""

from __future__ import annotations

from amaranth import Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import Countdown, log2
from spikedet.hw.stage import Stage
from spikedet.hw.walker import address_latency
from spikedet.spec.target import Target


class ShortcutReader(wiring.Component):
    """From `ending` on, it raises `give_way` for each chunk of the position, and reads it `address_latency` later."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.COMPUTE),
                "start": In(1),
                "ending": In(1),
                "give_way": Out(1),
                "read": Out(layouts.byte_span(target)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, op, address_bits = self.target, self.op, len(self.read.address)
        unfinished = Signal()
        m.d.comb += self.give_way.eq(self.ending & op.has_shortcut | unfinished)
        chunk = Countdown(m, "chunk", op.width[log2(target.neurons) : log2(target.lanes)], self.start, self.give_way)
        position = chunk.outer("position", op.row_length)
        row = position.outer("row", op.rows)
        m.d.sync += unfinished.eq(self.give_way & ~chunk.last)

        chunk_bytes = Mux(op.packed_shortcut, target.neurons // 2, target.neurons)
        start = row.running("address", address_bits, op.shortcut, op.shortcut_step_y)
        start += position.running("address", address_bits, 0, op.shortcut_step_x)
        values = Mux(chunk.last, op.width[: log2(target.neurons)] + 1, target.neurons)
        summed = Stage.first(m, "fetch", target, self.give_way).then(
            "summed",
            start=start[:address_bits],
            offset=chunk.running("address", range(target.lanes), 0, chunk_bytes),
            size=values >> op.packed_shortcut,
        )
        asked = summed.then("asked", address=(summed.start + summed.offset)[:address_bits]).at(address_latency(target))
        m.d.comb += [
            self.read.valid.eq(asked.valid),
            self.read.address.eq(asked.address),
            self.read.stop.eq(asked.size),
        ]
        return m
