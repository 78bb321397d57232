"""A queue behind a pipeline that cannot stall, and the credits that keep it from overflowing."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import log2


class Queue(wiring.Component):
    """Takes every item that is pushed. `publish`, with the push or after it, lets one more item out.

    `valid` and `head` are registers, which move on to the next item, if there is one, when `pull` is high.
    """

    def __init__(self, shape: Any, depth: int) -> None:
        self.shape, self.depth = shape, depth
        super().__init__(
            {"push": In(1), "item": In(shape), "publish": In(1), "pull": In(1), "valid": Out(1), "head": Out(shape)}
        )

    def as_stream(self, m: Module) -> Any:
        """The queue as a plain FIFO, which publishes each item as it is pushed."""
        out = stream.Signature(self.shape).create(path=("queued",))
        m.d.comb += [
            self.publish.eq(self.push),
            self.pull.eq(out.ready | ~self.valid),
            out.valid.eq(self.valid),
            out.payload.eq(self.head),
        ]
        return out

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.items = items = memory.Memory(shape=self.shape, depth=self.depth, init=[])
        write = items.write_port()
        read = items.read_port()
        pushed = Signal(log2(self.depth))
        published = Signal(log2(self.depth))
        pulled = Signal(log2(self.depth))
        m.d.comb += [
            write.addr.eq(pushed),
            write.data.eq(self.item),
            write.en.eq(self.push),
            read.addr.eq(pulled),
            read.en.eq(self.pull),
            self.head.eq(read.data),
        ]
        m.d.sync += [pushed.eq(pushed + self.push), published.eq(published + self.publish)]
        with m.If(self.pull):
            m.d.sync += self.valid.eq(pulled != published)
            with m.If(pulled != published):
                m.d.sync += pulled.eq(pulled + 1)
        return m


def room(m: Module, depth: int, reserve: Any, release: Any, late: int = 0) -> Any:
    """High while another place may be reserved in a queue of this depth, now or `late` cycles from now."""
    reserved = Signal(range(depth))
    available = Signal(init=1)
    m.d.sync += [
        reserved.eq(reserved + reserve - release),
        available.eq(reserved < depth - 2 - late),  # it is itself a cycle late, and a queue keeps one place empty
    ]
    return available
