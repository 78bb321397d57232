"""All of a board's design that is not a vendor's primitive: the core, its memory and the link."""

from __future__ import annotations

from amaranth import ClockSignal, Instance, Module, ResetSignal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.board import sdram
from spikedet.hw.board.link import Link
from spikedet.hw.board.memory import Memory
from spikedet.hw.board.uart import Uart
from spikedet.hw.verilog import module_name
from spikedet.spec import link
from spikedet.spec.board import Board

MODULE = "spikedet_system"


def system_signature(board: Board) -> wiring.Signature:
    return wiring.Signature({"rx": In(1), "tx": Out(1), "awake": Out(1), "sdram": Out(sdram.pins(board.sdram))})


def instantiate(m: Module, module: str, signature: wiring.Signature) -> wiring.PureInterface:
    """Adds a Verilog module that `spikedet.hw.verilog.convert` wrote, and returns its ports."""
    ports = signature.create(path=(module,))
    connections = [
        ("i" if member.flow == In else "o", "_".join(map(str, path)), Value.cast(value))
        for path, member, value in signature.flatten(ports)
    ]
    name = module.removeprefix("spikedet_")
    m.submodules[name] = Instance(module, *connections, i_clk=ClockSignal(), i_rst=ResetSignal())
    return ports


class System(wiring.Component):
    """The core comes in as the very Verilog that `spikedet verilog core` writes."""

    def __init__(self, board: Board, clock_mhz: float, baud: float) -> None:
        self.board, self.clock_mhz, self.baud = board, clock_mhz, baud
        super().__init__(system_signature(board))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        board, clock_mhz = self.board, self.clock_mhz
        identity = link.IDENTITY.pack(link.VERSION, board.sdram.bytes >> 20, round(1000 * clock_mhz))
        m.submodules.uart = uart = Uart(1e6 * clock_mhz / self.baud)
        m.submodules.link = server = Link(identity)
        m.submodules.memory = memory = Memory(board.sdram, clock_mhz)
        buses = {"m_axi": Out(axi.memory_bus(sdram.BEAT_BYTES)), "s_axi": In(axi.CONTROL_BUS)}
        core = instantiate(m, module_name("core"), wiring.Signature(buses))

        wiring.connect(m, uart.received, server.received)
        wiring.connect(m, server.to_send, uart.to_send)
        wiring.connect(m, server.control, core.s_axi)
        wiring.connect(m, server.memory, memory.link)
        wiring.connect(m, core.m_axi, memory.core)
        wiring.connect(m, memory.pins, wiring.flipped(self.sdram))
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx), self.awake.eq(memory.awake)]
        return m
