"""The hardware as one self-contained Verilog-2005 file for each block."""

import textwrap
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

from amaranth.hdl._nir import Instance, Netlist
from amaranth.lib import wiring

from spikedet.hw.netlist import build_netlist
from spikedet.hw.ram import RAM_VERILOG
from spikedet.hw.serial_neuron import SerialNeuron
from spikedet.hw.streaming_neuron import StreamingNeuron
from spikedet.hw.verilog_writer import NO_INITIAL_VALUES, write_verilog
from spikedet.spec import registers
from spikedet.spec.neuron import Neuron
from spikedet.spec.target import NOT_IN_CIRCUIT, Target
from spikedet.support.cache import cached_folder
from spikedet.support.collector import collector_paused
from spikedet.support.errors import SpikedetError

Block = Literal["neuron", "streaming-neuron", "pe", "core"]

RAM_MODULE = "spikedet_ram"
# Arithmetic leaves its operands to Verilog's own rules of extension, and a `casez` takes the first case that matches.
WAIVERS = ("WIDTH", "CASEOVERLAP", "INITIALDLY")


def module_name(block: Block) -> str:
    return "spikedet_" + block.replace("-", "_")


def block_verilog(block: Block, target: Target, *, window: int = 8, leak_shift: int = 2) -> str:
    """`target` shapes the PE and the core, `window` the two neurons, and `leak_shift` the streaming one."""
    match block:
        case "neuron":
            return _neuron_verilog(block, SerialNeuron(Neuron(window)), "")
        case "streaming-neuron":
            circuit = StreamingNeuron(Neuron(window, leak_shift=leak_shift))
            return _neuron_verilog(block, circuit, f" The leak is a right shift by {leak_shift} in each step.")
        case "pe":
            from spikedet.hw.pe import ProcessingElement

            return _comment(_shape(target)) + _convert_once(block, target, ProcessingElement)
        case "core":
            from spikedet.hw.core import Core

            return _comment(describe_core(target)) + _convert_once(block, target, Core)
    raise SpikedetError(f"There is no block {block!r}. Choose one of: {', '.join(get_args(Block))}.")


def convert(component: wiring.Component, name: str, ram: str = RAM_MODULE) -> str:
    """Write a component as the module `name`. If it has RAMs, their module follows it under the name `ram`."""
    netlist = build_netlist(component, name)
    return modules_of(netlist, ram) + ("\n" + ram_verilog(ram) if ram_instances(netlist) else "")


@collector_paused()
def modules_of(netlist: Netlist, ram: str = RAM_MODULE) -> str:
    """Write every module of a netlist but the RAM."""
    return _waived(write_verilog(netlist, {RAM_MODULE: ram}))


def ram_verilog(name: str) -> str:
    return _waived(RAM_VERILOG.replace(RAM_MODULE, name))


def _waived(verilog: str) -> str:
    waivers = "".join(f"/* verilator lint_off {rule} */\n" for rule in WAIVERS)
    return f"/* verilator lint_save */\n{waivers}{verilog}/* verilator lint_restore */\n"


def ram_instances(netlist: Netlist) -> dict[str, Mapping[str, int]]:
    """Return each RAM's parameters, by its path below the top module."""
    rams = [cell for cell in netlist.cells if isinstance(cell, Instance) and cell.type == RAM_MODULE]
    return {".".join([*netlist.modules[ram.module_idx].name[1:], ram.name]): ram.parameters for ram in rams}


def without_initial_values(verilog: str) -> str:
    """Return the same design as an ASIC would have it: only reset gives a register a value."""
    return f"`define {NO_INITIAL_VALUES}\n{verilog}"


def generator_sources(*more_folders: Path) -> list[bytes]:
    """Return the code that generated Verilog depends on, as a key for the cache."""
    folders = (Path(__file__).parent, Path(registers.__file__).parent, *more_folders)
    return [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]


def _convert_once(block: Block, target: Target, make: Callable[[Target], wiring.Component]) -> str:
    inputs = (block, _shape(target), generator_sources(), version("amaranth"))

    name = module_name(block)
    ram = RAM_MODULE if block == "core" else f"{name}_ram"  # The files of two blocks can then share a design.

    def fill(folder: Path) -> None:
        (folder / "block.v").write_text(convert(make(target), name, ram), encoding="utf-8")

    return (cached_folder("verilog", inputs, fill) / "block.v").read_text(encoding="utf-8")


def _neuron_verilog(block: Block, circuit: SerialNeuron | StreamingNeuron, more: str) -> str:
    neuron = circuit.neuron
    about = (
        f"T = {neuron.window}, and the threshold is 1. x_data is a current in two's complement, with"
        f" {neuron.fraction_bits} fractional bits. {' '.join(str(type(circuit).__doc__).split())}{more}"
    )
    return _comment(textwrap.wrap(about, 116)) + convert(circuit, module_name(block))


def _shape(target: Target) -> list[str]:
    """List the keys that change the circuit, as lines of a target file."""
    keys = target.model_dump(exclude=NOT_IN_CIRCUIT)
    return ["Target", *(f"  {key} = {value}" for key, value in keys.items())]


def describe_core(target: Target) -> list[str]:
    """List the target's keys and the registers, for a comment."""
    lines = [*_shape(target), "", "Register map (s_axi, 32-bit words; a counter has its lower word first)"]
    for register in registers.REGISTERS:
        size = f"{32 * register.words} bits"
        lines.append(f"  0x{register.offset:02X}  {register.name:14}{size:9}{register.access:13}{register.meaning}")
    lines += ["", f"SIGNATURE reads 0x{target.signature:08X}. STATUS reads one of"]
    return lines + [f"  {code.value}  {code.name:17}{meaning}" for code, meaning in registers.STATUS_MEANINGS.items()]


def _comment(lines: list[str]) -> str:
    opening = ["Generated by spikedet. Everything happens on the rising edge of clk; rst is synchronous and high.", ""]
    return "".join(f"// {line}".rstrip() + "\n" for line in opening + lines) + "\n"
