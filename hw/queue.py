"""A queue behind a pipeline that cannot stall, and the credits that keep it from overflowing."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import log2


class Queue(wiring.Component):
    """Takes every item that is offered. An item reaches `o` after two cycles."""

    def __init__(self, shape: Any, depth: int) -> None:
        self.shape, self.depth = shape, depth
        super().__init__({"i": In(stream.Signature(shape, always_ready=True)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.items = items = memory.Memory(shape=self.shape, depth=self.depth, init=[])
        write, read = items.write_port(), items.read_port()
        tail, head = Signal(log2(self.depth)), Signal(log2(self.depth))
        m.d.comb += [
            write.addr.eq(tail),
            write.data.eq(self.i.payload),
            write.en.eq(self.i.valid),
            read.addr.eq(head),
            read.en.eq(self.o.ready | ~self.o.valid),
            self.o.payload.eq(read.data),
        ]
        with m.If(self.i.valid):
            m.d.sync += tail.eq(tail + 1)
        with m.If(read.en):
            m.d.sync += self.o.valid.eq(head != tail)
            with m.If(head != tail):
                m.d.sync += head.eq(head + 1)
        return m


def room(m: Module, depth: int, reserve: Any, release: Any) -> Any:
    """High while another place may be reserved in a queue of this depth."""
    reserved, available = Signal(range(depth)), Signal(init=1)
    m.d.sync += [
        reserved.eq(reserved + reserve - release),
        available.eq(reserved < depth - 2),  # it is a cycle late, and a queue keeps one place empty
    ]
    return available
