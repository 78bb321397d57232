"""The AXI4-Lite registers, the counters behind them and the interrupt."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi, layouts
from spikedet.hw.pipeline import delay_with_reset, log2, register, split
from spikedet.spec import registers
from spikedet.spec.registers import Status
from spikedet.spec.target import PAGE_BYTES, Target


class Control(wiring.Component):
    """Other addresses read as zero and ignore writes. A run keeps the base that it started with."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "bus": In(axi.CONTROL_BUS),
                "irq": Out(1),
                "start": Out(1),
                "base": Out(axi.ADDRESS_BITS),
                "status": In(Status),
                "issue": In(1),
                "stalled": In(1),
                "accumulates": In(layouts.accumulates(target)),
                "read_beat": In(1),
                "wrote_beat": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, running = self.bus, self.status == Status.RUNNING
        awaits_reset = self.status == Status.BUS_TIMEOUT
        base = Signal(axi.ADDRESS_BITS)
        page_base = Cat(Const(0, log2(PAGE_BYTES)), base[log2(PAGE_BYTES) :])
        m.d.sync += self.start.eq(0)
        with m.If(self.start):
            m.d.sync += self.base.eq(page_base)

        m.d.comb += bus.wready.eq(bus.awready)
        m.d.sync += bus.awready.eq(bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid)
        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        with m.If(bus.awready):
            m.d.sync += bus.bvalid.eq(1)
            sets_bit = bus.wstrb[0] & bus.wdata[0]
            with m.Switch(bus.awaddr[2:]):
                with m.Case(registers.CONTROL.offset // 4), m.If(sets_bit & ~running & ~awaits_reset):
                    m.d.sync += self.start.eq(1)
                with m.Case(registers.INTERRUPT.offset // 4), m.If(sets_bit):
                    m.d.sync += self.irq.eq(0)
                with m.Case(registers.BASE.offset // 4):
                    for strobe, old, new in zip(bus.wstrb, split(base, 8), split(bus.wdata, 8), strict=True):
                        with m.If(strobe):
                            m.d.sync += old.eq(new)
        with m.If(delay_with_reset(m, running, "was_running") & ~running):
            m.d.sync += self.irq.eq(1)

        beat_bits = log2(self.target.bus_bytes)
        readable = {
            registers.STATUS: self.status,
            registers.BASE: page_base,
            registers.INTERRUPT: self.irq,
            registers.SIGNATURE: self.target.signature,
            registers.INSTRUCTIONS: self._counter(m, "instructions", self.issue, 32),
            registers.CYCLES: self._counter(m, "cycles", running),
            registers.ACCUMULATES: self._counter(m, "accumulates", self.accumulates),
            registers.STALLS: self._counter(m, "stalls", running & self.stalled),
            registers.BYTES_READ: self._counter(m, "beats_read", self.read_beat).shift_left(beat_bits),
            registers.BYTES_WRITTEN: self._counter(m, "beats_written", self.wrote_beat).shift_left(beat_bits),
        }
        address, asked = register(m, bus.araddr[2:], "address"), delay_with_reset(m, bus.arvalid & bus.arready, "asked")
        m.d.comb += bus.arready.eq(~asked & ~bus.rvalid)
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)
        with m.If(asked):
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(0)]
            with m.Switch(address):
                for each, value in readable.items():
                    for word in range(each.words):
                        with m.Case(each.offset // 4 + word):
                            m.d.sync += bus.rdata.eq(Value.cast(value).shift_right(32 * word))
        return m

    def _counter(self, m: Module, name: str, amount: Any, bits: int = registers.COUNTER_BITS) -> Any:
        total = Signal(bits, name=name, reset_less=True)
        clear = Signal(name=f"{name}_clear", init=1)
        m.d.sync += [clear.eq(self.start), total.eq(Mux(clear, 0, total + delay_with_reset(m, amount, f"{name}_step")))]
        return total
