"""The AXI4-Lite registers, the counters behind them and the interrupt."""

from __future__ import annotations

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from spikedet.hw import axi, layouts
from spikedet.hw.layouts import PAGE_BITS
from spikedet.spec import registers
from spikedet.spec.registers import Register, Status
from spikedet.spec.target import Target


class Control(wiring.Component):
    """Other addresses read as zero and ignore writes. A run keeps the addresses that it started with."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "bus": In(axi.CONTROL_BUS),
                "irq": Out(1),
                "run": Out(layouts.RUN),
                "issue": In(1),
                "stalled": In(1),
                "accumulates": In(layouts.accumulates(target)),
                "read_beat": In(1),
                "wrote_beat": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        run = self.run
        running = Signal()
        was_running = Signal()
        pages = {
            registers.BASE: run.pages.base,
            registers.INPUTS: run.pages.inputs,
            registers.OUTPUTS: run.pages.outputs,
        }
        m.d.comb += running.eq(run.status == Status.RUNNING)
        self._write(m, pages, running)
        m.d.sync += was_running.eq(running)
        with m.If(was_running & ~running):
            m.d.sync += self.irq.eq(1)

        beat_bits = exact_log2(self.target.bus_bytes)
        readable: dict[Register, ValueLike] = {
            **{register: page.shift_left(PAGE_BITS) for register, page in pages.items()},
            registers.STATUS: run.status,
            registers.INTERRUPT: self.irq,
            registers.SIGNATURE: self.target.signature,
            registers.INSTRUCTIONS: self._counter(m, "instructions", self.issue, 32),
            registers.CYCLES: self._counter(m, "cycles", running),
            registers.ACCUMULATES: self._counter(m, "accumulates", self.accumulates),
            registers.STALLS: self._counter(m, "stalls", running & self.stalled),
            registers.BYTES_READ: self._counter(m, "beats_read", self.read_beat).shift_left(beat_bits),
            registers.BYTES_WRITTEN: self._counter(m, "beats_written", self.wrote_beat).shift_left(beat_bits),
        }
        self._read(m, readable)
        return m

    def _write(self, m: Module, pages: dict[Register, Value], running: Signal) -> None:
        bus, run = self.bus, self.run
        m.d.comb += bus.wready.eq(bus.awready)
        m.d.sync += [bus.awready.eq(bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid)]
        m.d.sync += [run.start.eq(0), run.abort.eq(0)]
        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        with m.If(bus.awready):
            m.d.sync += bus.bvalid.eq(1)
            with m.Switch(bus.awaddr[2:]):
                with m.Case(registers.CONTROL.offset // 4), m.If(bus.wstrb[0]):
                    may_start = ~running & (run.status != Status.BUS_TIMEOUT)
                    m.d.sync += [run.start.eq(bus.wdata[0] & may_start), run.abort.eq(bus.wdata[1] & running)]
                with m.Case(registers.INTERRUPT.offset // 4), m.If(bus.wstrb[0] & bus.wdata[0]):
                    m.d.sync += self.irq.eq(0)
                for register, page in pages.items():
                    with m.Case(register.offset // 4):
                        for byte in range(PAGE_BITS // 8, len(bus.wstrb)):
                            low, high = max(8 * byte, PAGE_BITS), 8 * (byte + 1)
                            with m.If(bus.wstrb[byte]):
                                m.d.sync += page[low - PAGE_BITS : high - PAGE_BITS].eq(bus.wdata[low:high])

    def _read(self, m: Module, readable: dict[Register, ValueLike]) -> None:
        bus = self.bus
        asked = Signal()
        address = Signal(len(bus.araddr) - 2, reset_less=True)
        m.d.comb += bus.arready.eq(~asked & ~bus.rvalid)
        m.d.sync += asked.eq(bus.arvalid & bus.arready)
        with m.If(bus.arvalid & bus.arready):
            m.d.sync += address.eq(bus.araddr[2:])
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)
        with m.If(asked):
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(0)]
            with m.Switch(address):
                for register, value in readable.items():
                    for word in range(register.words):
                        with m.Case(register.offset // 4 + word):
                            m.d.sync += bus.rdata.eq(Value.cast(value).shift_right(32 * word))

    def _counter(self, m: Module, name: str, amount: Value, bits: int = registers.COUNTER_BITS) -> Signal:
        """The upper bits have an enable of their own, so they are hardly ever clocked."""
        total = Signal(bits, name=name)
        step = Signal(len(amount), name=f"{name}_step")
        low = Signal(len(amount) + 4, name=f"{name}_low", reset_less=True)
        high = Signal(bits - len(low), name=f"{name}_high", reset_less=True)
        clear, carries = Signal(name=f"{name}_clear", init=1), Signal(name=f"{name}_carries")
        added = low + step
        m.d.comb += [total.eq(low | high.shift_left(len(low))), carries.eq(added[-1])]
        m.d.sync += [clear.eq(self.run.start), step.eq(amount)]
        with m.If(clear | step.any()):
            m.d.sync += low.eq(Mux(clear, 0, added))
        with m.If(clear | carries):
            m.d.sync += high.eq(Mux(clear, 0, high + 1))
        return total
