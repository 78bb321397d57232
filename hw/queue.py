"""A queue in RAM, behind a pipeline that cannot stall."""

from __future__ import annotations

from amaranth import Module, Shape, ShapeLike, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import log2
from spikedet.hw.ram import Ram


class Queue(wiring.Component):
    """Takes every item, so whoever feeds it must know that fewer than `depth` are inside.

    An item can leave two cycles after it came, and one can leave in every cycle.
    """

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self.shape, self.depth = shape, depth
        super().__init__({"i": In(stream.Signature(shape, always_ready=True)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.items = items = Ram(Shape.cast(self.shape).width, log2(self.depth))
        pushed = Signal(log2(self.depth))
        pulled = Signal(log2(self.depth))
        head_is_free = self.o.ready | ~self.o.valid
        m.d.comb += [
            items.write_enable.eq(self.i.valid),
            items.write_address.eq(pushed),
            items.write_data.eq(self.i.payload),
            items.read_enable.eq(head_is_free & (pulled != pushed)),
            items.read_address.eq(pulled),
            Value.cast(self.o.payload).eq(items.read_data),
        ]
        with m.If(self.i.valid):
            m.d.sync += pushed.eq(pushed + 1)
        with m.If(items.read_enable):
            m.d.sync += pulled.eq(pulled + 1)
        with m.If(head_is_free):
            m.d.sync += self.o.valid.eq(pulled != pushed)
        return m
