"""A LiteX system with a VexRiscv processor, a memory, a UART and a packaged spikedet core on its bus."""

from litex.build.generic_platform import Pins, Subsignal
from litex.build.sim import SimPlatform
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import axi
from migen import ClockDomain, ClockSignal, Instance, ResetSignal

RAM_BASE, CORE_BASE = 0x4000_0000, 0x8000_0000  # The processor does not cache the second.
STREAM = [("valid", 1), ("ready", 1), ("data", 8)]
PINS = [
    ("sys_clk", 0, Pins(1)),
    ("sys_rst", 0, Pins(1)),
    ("serial", 0, *(Subsignal(f"{end}_{name}", Pins(bits)) for end in ("source", "sink") for name, bits in STREAM)),
]
# These are the payloads of each AXI channel, and whether the manager sends them.
ADDRESS = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot", "qos")
FULL = {
    "aw": ADDRESS,
    "w": ("data", "strb", "last"),
    "b": ("id", "resp"),
    "ar": ADDRESS,
    "r": ("id", "data", "resp", "last"),
}
LITE = {"aw": ("addr", "prot"), "w": ("data", "strb"), "b": ("resp",), "ar": ("addr", "prot"), "r": ("data", "resp")}


def add_spikedet(soc: SoCCore, top: str, bus_bits: int) -> None:
    """Put a package's top module on any LiteX system's bus. Its `rtl/` files must be among the platform's sources."""
    memory = axi.AXIInterface(data_width=bus_bits, address_width=32, id_width=1)
    registers = axi.AXILiteInterface(data_width=32, address_width=32)
    soc.bus.add_master("spikedet", memory)
    soc.bus.add_slave("spikedet", registers, SoCRegion(origin=CORE_BASE, size=0x1000, cached=False))

    ports = {"i_aclk": ClockSignal(), "i_aresetn": ~ResetSignal()}
    for prefix, bus, channels, core_is_manager in (("m_axi", memory, FULL, True), ("s_axi", registers, LITE, False)):
        for channel, payload in channels.items():
            core_sends = (channel in ("aw", "w", "ar")) == core_is_manager
            for name in (*payload, "valid", "ready"):
                direction = "o" if core_sends == (name != "ready") else "i"
                ports[f"{direction}_{prefix}_{channel}{name}"] = getattr(getattr(bus, channel), name)
    soc.specials += Instance(top, **ports)


def build_soc(top: str, bus_bits: int, ram_bytes: int) -> SoCCore:
    """The processor starts at the first word of the memory."""
    platform = SimPlatform("SIM", PINS)
    soc = SoCCore(
        platform,
        clk_freq=100e6,
        cpu_type="vexriscv",
        cpu_reset_address=RAM_BASE,
        integrated_rom_size=0,
        integrated_sram_size=0,
        integrated_main_ram_size=ram_bytes,
        integrated_main_ram_init=[0],  # The Verilog then reads the memory from a file, which each run writes anew.
        uart_name="sim",
        with_timer=False,
    )
    soc.clock_domains.cd_sys = ClockDomain()
    soc.comb += [ClockSignal().eq(platform.request("sys_clk")), ResetSignal().eq(platform.request("sys_rst"))]
    add_spikedet(soc, top, bus_bits)
    soc.finalize()
    return soc
