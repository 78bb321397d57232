"""The core for someone else's design: its Verilog behind a standard AXI wrapper, its RAMs, and its descriptions."""

from collections.abc import Iterator
from typing import NamedTuple

from amaranth.lib import wiring

from spikedet.hw.core import Core
from spikedet.hw.netlist import build_netlist, flat_ports
from spikedet.hw.verilog import describe_core, modules_of, ram_instances, ram_verilog
from spikedet.report.files import to_csv
from spikedet.report.package.render import comment, render
from spikedet.spec import registers
from spikedet.spec.target import Target

BUSES = ("s_axi", "m_axi")
# These are AXI's signals that the core has no use for, with their widths and the values that the wrapper gives them.
TIED = {"lock": (1, "1'b0"), "cache": (4, "AXI_CACHE"), "prot": (3, "AXI_PROT"), "qos": (4, "4'd0")}
ACCESS = {"read": "read-only", "write": "write-only", "read, write": "read-write"}


class BusPort(NamedTuple):
    bus: str
    signal: str  # This is AXI's name for it, such as `araddr`.
    direction: str
    bits: int
    in_core: bool = True
    tied_to: str = ""

    @property
    def name(self) -> str:
        return f"{self.bus}_{self.signal}"

    @property
    def range(self) -> str:
        return f"[{self.bits - 1}:0] " if self.bits > 1 else ""


def bus_ports(core: Core) -> Iterator[BusPort]:
    for name, (value, flow) in flat_ports(core).items():
        bus, _, signal = name.rpartition("_")
        if bus not in BUSES:
            continue
        direction = "input" if flow == wiring.In else "output"
        yield BusPort(bus, signal, direction, len(value))
        if signal in ("araddr", "awaddr"):
            for missing, (bits, constant) in TIED.items():
                if bus == "m_axi" or missing == "prot":
                    yield BusPort(bus, signal[:2] + missing, direction, bits, False, constant * (bus == "m_axi"))


def hardware_files(target: Target, prefix: str) -> tuple[dict[str, str], list[BusPort]]:
    """Return the files' texts by their paths, and the wrapper's bus ports."""
    core = Core(target)
    netlist, ports = build_netlist(core, f"{prefix}_core"), list(bus_ports(core))
    rams = [
        {"instance": f"core.{path}"} | {key.lower(): sizes[key] for key in ("WORDS", "DATA_BITS", "ADDRESS_BITS")}
        for path, sizes in ram_instances(netlist).items()
    ]
    values = {"prefix": prefix, "target": target, "ports": ports, "registers": registers, "access": ACCESS}
    texts = {
        f"rtl/{prefix}_core.v": comment("//", ["", *describe_core(target)]) + modules_of(netlist, f"{prefix}_ram"),
        f"rtl/{prefix}_ram.v": comment("//") + ram_verilog(f"{prefix}_ram"),
        f"rtl/{prefix}_axi.v": render("axi.v", **values),
        f"rtl/{prefix}_rams.csv": to_csv(rams),
        f"rtl/{prefix}.sdc": render("constraints.sdc", **values),
        f"{prefix}.core": render("fusesoc.core", **values),
        f"{prefix}.xml": render("ipxact.xml", **values),
    }
    return texts, ports
