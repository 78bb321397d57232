"""A serial port: eight data bits, no parity, one stop bit."""

from __future__ import annotations

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

PHASE_BITS = 14
FRAME_BITS = 10


class Uart(wiring.Component):
    """A bit takes at least four cycles, and not necessarily a whole number."""

    def __init__(self, cycles_per_bit: float) -> None:
        self.step = round(2**PHASE_BITS / cycles_per_bit)
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "received": Out(stream.Signature(8, always_ready=True)),
                "to_send": In(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._receive(m)
        self._send(m)
        return m

    def _ticks(self, m: Module, name: str, running: Value, first_phase: int) -> Signal:
        phase, tick = Signal(PHASE_BITS, name=f"{name}_phase"), Signal(name=f"{name}_tick")
        with m.If(running):
            m.d.sync += Cat(phase, tick).eq(phase + self.step)
        with m.Else():
            m.d.sync += Cat(phase, tick).eq(first_phase)
        return tick

    def _receive(self, m: Module) -> None:
        line = Signal(init=1)
        busy = Signal()
        bits = Signal(FRAME_BITS - 1)
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        # Half a bit to the first sample, less the cycle in which we saw the edge.
        tick = self._ticks(m, "rx", busy, 2 ** (PHASE_BITS - 1) + self.step)
        m.d.sync += self.received.valid.eq(0)
        with m.If(~busy):
            m.d.sync += [busy.eq(~line), bits.eq(-1)]
        with m.Elif(tick):
            m.d.sync += bits.eq(Cat(bits[1:], line))
            with m.If(~bits[0]):  # the start bit has come through, so this is the stop bit
                m.d.sync += [busy.eq(0), self.received.valid.eq(line), self.received.payload.eq(bits[1:])]
            with m.Elif(bits.all() & line):  # a glitch, not a start bit
                m.d.sync += busy.eq(0)

    def _send(self, m: Module) -> None:
        bits = Signal(FRAME_BITS - 1, init=2 ** (FRAME_BITS - 1) - 1)
        left = Signal(FRAME_BITS)
        tick = self._ticks(m, "tx", left[0], self.step)
        m.d.comb += [self.tx.eq(bits[0]), self.to_send.ready.eq(~left[0])]
        with m.If(self.to_send.valid & self.to_send.ready):
            m.d.sync += [bits.eq(Cat(0, self.to_send.payload)), left.eq(-1)]
        with m.Elif(tick):
            m.d.sync += [bits.eq(Cat(bits[1:], 1)), left.eq(left >> 1)]
