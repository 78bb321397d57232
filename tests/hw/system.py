"""The core in a system: cocotbext-axi's memory and host, both stalling at random, and the bus rules watched."""

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave
from cocotbext.axi.sparse_memory import SparseMemory

from spikedet.spec import registers
from spikedet.spec.registers import Status
from tests.hw.axi_rules import BusRules
from tests.hw.kit import cycle, reset, stalls


class FaultyMemory:
    """The AXI model answers SLVERR wherever this raises."""

    def __init__(self):
        self.bytes = SparseMemory(2**32)
        self.unreadable = self.unwritable = range(0)

    async def read(self, address, length):
        if address in self.unreadable:
            raise OSError
        return self.bytes.read(address, length)

    async def write(self, address, data):
        if address in self.unwritable:
            raise OSError
        self.bytes.write(address, data)


class System:
    @classmethod
    async def power_up(cls, dut, target, stall_share=0.0):
        idle = ("m_axi_rvalid", "m_axi_bvalid", "s_axi_awvalid", "s_axi_wvalid", "s_axi_arvalid")
        await reset(dut, **dict.fromkeys(idle, 0))
        await cycle(dut)
        return cls(dut, target, stall_share)

    def __init__(self, dut, target, stall_share):
        self.dut = dut
        self.memory = FaultyMemory()
        self.rules = BusRules(dut, target)
        self.bus = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=self.memory)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
        for port in (self.bus, self.host):
            reads, writes = port.read_if, port.write_if
            for side in (reads, writes):
                side.log.setLevel("ERROR")
            for channel in (reads.ar_channel, reads.r_channel, writes.aw_channel, writes.w_channel, writes.b_channel):
                if stall_share:
                    channel.set_pause_generator(stalls(stall_share))
        cocotb.start_soon(self.rules.watch())

    async def read(self, register):
        return int.from_bytes((await self.host.read(register.offset, 4 * register.words)).data, "little")

    async def write(self, register, value):
        await self.host.write_dword(register.offset, value)

    async def status(self):
        return Status(await self.read(registers.STATUS))

    async def start(self, image, base):
        self.memory.bytes.write(base, image.tobytes())
        self.rules.allowed = range(base, base + len(image))
        await self.write(registers.BASE, base)
        await self.write(registers.CONTROL, 1)

    async def finish(self):
        """Wait for the interrupt and acknowledge it, as a driver would."""
        if not self.dut.irq.value:
            await RisingEdge(self.dut.irq)
        assert self.rules.quiet, "the core stopped in the middle of a transaction"
        status = await self.status()
        await self.write(registers.INTERRUPT, 1)
        await ClockCycles(self.dut.clk, 2)
        assert not self.dut.irq.value
        return status

    async def run(self, image, base=0x4000):
        await self.start(image, base)
        return await self.finish()

    def image(self):
        span = self.rules.allowed
        return np.frombuffer(self.memory.bytes.read(span.start, len(span)), np.uint8)
