"""What a sign-off tool needs to repeat the measurement with its own wires, clock tree and delays."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from spikedet.hw.ram import RAM_VERILOG
from spikedet.sim.power.gates import Activity
from spikedet.sim.power.netlist import CLOCK, Netlist
from spikedet.sim.power.switching import Floats
from spikedet.support.files import write_file

FILES = ("netlist.v", "rams.v", "constraints.sdc", "activity.saif")
MARK = "spikedet power"


def is_ours(content: mmap.mmap) -> bool:
    return MARK.encode() in content[:200]


def write_sign_off(folder: Path, netlist: Netlist, clock_mhz: float, activity: Activity) -> None:
    period_ns = 1e3 / clock_mhz
    verilog, rams = _verilog(netlist)
    inputs = f"[get_ports {{{' '.join(f'{name}*' for name in netlist.inputs if '.' not in name)}}}]"
    constraints = (
        f"create_clock -name {CLOCK} -period {period_ns / netlist.library.ns_per_unit:g} [get_ports {CLOCK}]\n"
        f"set_input_delay 0 -clock {CLOCK} {inputs}\nset_output_delay 0 -clock {CLOCK} [all_outputs]\n"
    )
    saif = _saif(netlist, round(activity.cycles * period_ns), activity.high_cycles * period_ns, activity.changes)
    texts = f"// {MARK}\n{verilog}", f"// {MARK}\n{rams}", f"# {MARK}\n{constraints}", "\n".join(saif)
    for name, text in zip(FILES, texts, strict=True):
        write_file(folder / name, text)


def _verilog(netlist: Netlist) -> tuple[str, str]:
    """Return the netlist, and a module for each size of RAM in it, which a macro can replace."""
    verilog, modules = (netlist.folder / "netlist.v").read_text(encoding="utf-8"), {}
    for kind, ram in {ram["type"]: ram for ram in netlist.rams.values()}.items():
        widths = {port: len(nets) for port, nets in ram["connections"].items()}
        sizes = {name: int(bits, 2) for name, bits in ram["parameters"].items()}
        name = f"spikedet_ram_{sizes['WORDS']}x{sizes['DATA_BITS']}_{sizes['ADDRESS_BITS']}"
        verilog = verilog.replace(f"\\{kind} ", name)
        ports = ", ".join(f"{ram['port_directions'][port]} [{width - 1}:0] {port}" for port, width in widths.items())
        wires = ", ".join(f".{port}({port})" for port in widths)
        parameters = ", ".join(f".{parameter}({size})" for parameter, size in sizes.items())
        modules[name] = f"module {name}({ports});\n  spikedet_ram #({parameters}) ram({wires});\nendmodule\n\n"
    return verilog, "".join(modules.values()) + RAM_VERILOG


def _saif(netlist: Netlist, duration_ns: int, high_ns: Floats, changes: Floats) -> Iterator[str]:
    """Write backward SAIF (IEEE 1801, annex I). Some tools read nets and others the cells' pins, so it has both."""
    highs = high_ns.round().clip(0, duration_ns).astype(int).tolist()
    activity = [
        f"(T0 {duration_ns - high}) (T1 {high}) (TX 0) (TC {round(count)})"
        for high, count in zip(highs, changes.tolist(), strict=True)
    ]
    yield '(SAIFILE\n(SAIFVERSION "2.0")\n(DIRECTION "backward")'
    yield f'(DESIGN "{netlist.top}")\n(PROGRAM_NAME "{MARK}")\n(DIVIDER / )\n(TIMESCALE 1 ns)'
    yield f"(DURATION {duration_ns})\n(INSTANCE {netlist.top}\n (NET"
    for name, nets in netlist.net_names.items():
        for bit, net in enumerate(nets):
            yield f"  ({_escaped(f'{name}[{bit}]' if len(nets) > 1 else name)} {activity[net]})"
    yield " )"
    for each in netlist.instances:
        for name, *nets in zip(each.names, *(nets.tolist() for nets in each.pins.values()), strict=True):
            pins = " ".join(f"({pin} {activity[net]})" for pin, net in zip(each.pins, nets, strict=True))
            yield f" (INSTANCE {_escaped(name)} (NET {pins}))"
    yield ")\n)\n"


def _escaped(name: str) -> str:
    return re.sub(r"\W", r"\\\g<0>", name)
