"""The core for someone else's design: its Verilog behind a standard AXI wrapper, its RAMs, and its descriptions."""

import csv
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from amaranth.lib import wiring

from spikedet.hw import axi
from spikedet.hw.core import Core
from spikedet.hw.netlist import build_netlist
from spikedet.hw.verilog import describe_core, generator_sources, modules_of, ram_instances, ram_verilog
from spikedet.report.files import to_csv
from spikedet.report.package.render import comment, render
from spikedet.spec import registers
from spikedet.spec.target import Target
from spikedet.support.cache import cached_folder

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


def bus_ports(target: Target) -> Iterator[BusPort]:
    for bus, signature in ("m_axi", axi.memory_bus(target.bus_bytes)), ("s_axi", axi.CONTROL_BUS.flip()):
        for signal, member in signature.members.items():
            direction = "input" if member.flow == wiring.In else "output"
            yield BusPort(bus, signal, direction, member.shape)
            for missing, (bits, constant) in TIED.items():
                if signal in ("araddr", "awaddr") and (bus == "m_axi" or missing == "prot"):
                    yield BusPort(bus, signal[:2] + missing, direction, bits, False, constant * (bus == "m_axi"))


def _core_and_rams(target: Target, prefix: str) -> tuple[str, str]:
    """Elaborating a core takes seconds, and it is the same for every model."""

    def fill(folder: Path) -> None:
        netlist = build_netlist(Core(target), f"{prefix}_core")
        rams = [
            {"instance": f"core.{path}"} | {key.lower(): sizes[key] for key in ("WORDS", "DATA_BITS", "ADDRESS_BITS")}
            for path, sizes in ram_instances(netlist).items()
        ]
        (folder / "core.v").write_text(modules_of(netlist, f"{prefix}_ram"), encoding="utf-8")
        (folder / "rams.csv").write_bytes(to_csv(rams).encode())

    inputs = describe_core(target), prefix, generator_sources(Path(__file__).parent), version("amaranth")
    folder = cached_folder("packages", inputs, fill)
    return (folder / "core.v").read_text(encoding="utf-8"), (folder / "rams.csv").read_text(encoding="utf-8")


def ram_sizes(rams_csv: str) -> list[tuple[tuple[int, int], int]]:
    """Return each size of RAM as its words and bits, with the number of its instances. The deepest comes first."""
    sizes = Counter((int(row["words"]), int(row["data_bits"])) for row in csv.DictReader(rams_csv.splitlines()))
    return sorted(sizes.items(), reverse=True)


def hardware_files(target: Target, prefix: str) -> tuple[dict[str, str], list[BusPort]]:
    """Return the files' texts by their paths, and the wrapper's bus ports."""
    (core, rams), ports = _core_and_rams(target, prefix), list(bus_ports(target))
    values = {"prefix": prefix, "target": target, "ports": ports, "registers": registers, "access": ACCESS}
    texts = {
        f"rtl/{prefix}_core.v": comment("//", ["", *describe_core(target)]) + core,
        f"rtl/{prefix}_ram.v": comment("//")
        + ram_verilog(f"{prefix}_ram").replace("endmodule\n", render("ram_start.v")),
        f"rtl/{prefix}_axi.v": render("axi.v", **values),
        f"rtl/{prefix}_rams.csv": rams,
        f"rtl/{prefix}.sdc": render("constraints.sdc", **values),
        f"{prefix}.core": render("fusesoc.core", **values),
        f"{prefix}.xml": render("ipxact.xml", **values),
        "target.toml": comment("#") + target.to_toml(),
    }
    return texts, ports
