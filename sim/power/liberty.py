"""What a Liberty library says of its cells: their functions, areas, leakage and energies."""

import gzip
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.power.liberty_syntax import Function, Group, parse_function, parse_groups
from spikedet.support.errors import SpikedetError
from spikedet.support.text import decoded, read_bytes

MAX_LIBRARY_BYTES = 2**30
PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
TYPICAL_FANOUT = 4
SLEW_VARIABLES = ("input_transition_time", "input_net_transition")


@dataclass(frozen=True)
class Curve:
    """A table at the library's typical slew. It is flat beyond its last load, since buffers would take over there."""

    loads: list[float]  # in the library's unit
    values: list[float]

    def __call__(self, load: NDArray[np.float64] | float) -> NDArray[np.float64]:
        return np.asarray(np.interp(load, self.loads, self.values))


@dataclass(frozen=True)
class InternalEnergy:
    """Of one edge of a pin, where `when` holds and, for an output, one of `causes` has changed."""

    when: Function
    causes: list[str]
    rise: Curve
    fall: Curve


@dataclass(frozen=True)
class Pin:
    capacitance: float  # in the library's unit
    energies: list[InternalEnergy]  # in that unit times a volt squared
    function: Function | None


@dataclass(frozen=True)
class Cell:
    area_um2: float
    leakage_mw: float
    inputs: dict[str, Pin]
    outputs: dict[str, Pin]
    clock: str | None = None  # the pin, of a flip-flop or a clock gate
    enable: str | None = None  # the pin, of a clock gate
    next_state: Function | None = None  # of a flip-flop
    state_names: tuple[str, ...] = ()  # what its functions call its state, and the inverse


class Library:
    """A `.lib` file, which may be gzipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.text = _read(path)
            libraries = parse_groups(self.text).all("library")
            if len(libraries) != 1:
                raise ValueError(f"it holds {len(libraries)} library groups")
            self._group = library = libraries[0]
            self.name = library.name
            self._cells = {cell.name: cell for cell in library.all("cell")}
            self._templates = {each.name: each for each in library.groups if each.kind.endswith("_template")}
            volt = _unit(library.attributes.get("voltage_unit", "1V"))
            self.volts = float(library.attributes["nom_voltage"]) * volt
            self.pf_per_unit = _unit(library.attributes["capacitive_load_unit"]) * 1e12
            self.pj_per_unit = self.pf_per_unit * volt**2
            self.ns_per_unit = _unit(library.attributes.get("time_unit", "1ns")) * 1e9
            self._mw_per_unit = _unit(library.attributes["leakage_power_unit"]) * 1e3
        except (ValueError, KeyError, EOFError, OSError, zlib.error) as error:
            raise self._refusal(error) from error
        if not any(cell.all("ff") for cell in self._cells.values()):
            raise self._refusal(ValueError("it has no flip-flop"))
        if not any(pin.all("internal_power") for cell in self._cells.values() for pin in cell.all("pin")):
            raise self._refusal(ValueError("it has no internal_power tables"))

    def _refusal(self, error: Exception) -> SpikedetError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        return SpikedetError(
            f"{self.path} is not a usable Liberty library: {cause}. Give the .lib or .lib.gz file of a whole"
            " standard-cell library at one corner, with its power tables."
        )

    def __contains__(self, name: str) -> bool:
        return name in self._cells

    @property
    def has_clock_gate(self) -> bool:
        kinds = (cell.attributes.get("clock_gating_integrated_cell", "") for cell in self._cells.values())
        return any(kind in ("latch_posedge", "latch_posedge_precontrol") for kind in kinds)

    @property
    def unsuitable(self) -> list[str]:
        """List the scan flip-flops and the cells for power domains, which a mapper would take for plain logic."""
        marks = ("is_isolation_cell", "is_level_shifter", "always_on")
        return [
            name
            for name, cell in self._cells.items()
            if cell.all("test_cell") or "lpflow" in name or any(cell.attributes.get(mark) == "true" for mark in marks)
        ]

    def cell(self, name: str) -> Cell:
        try:
            cell = self._cell(self._cells[name])
            _check_names(cell)
        except (ValueError, KeyError, IndexError, RecursionError) as error:
            raise self._refusal(ValueError(f"its cell {name} is malformed ({error})")) from error
        return cell

    def _cell(self, group: Group) -> Cell:
        states = [float(each.attributes["value"]) for each in group.all("leakage_power")]
        usual = fmean(states) if states else self._group.attributes.get("default_cell_leakage_power", 0)
        leakage = float(group.attributes.get("cell_leakage_power", usual)) * self._mw_per_unit
        grounds = [each.name for each in group.all("pg_pin") if "ground" in each.attributes.get("pg_type", "")]
        inputs, outputs = (
            {pin.name: self._pin(pin, grounds) for pin in _pins(group, side)} for side in ("input", "output")
        )
        common = float(group.attributes.get("area", 0)), leakage, inputs, outputs
        for flip_flop in group.all("ff"):
            next_state = parse_function(flip_flop.attributes["next_state"])
            clock, names = flip_flop.attributes["clocked_on"].strip("() "), flip_flop.name.replace(",", " ").split()
            return Cell(*common, clock, next_state=next_state, state_names=tuple(names))
        if "clock_gating_integrated_cell" in group.attributes:
            roles = {role: pin.name for pin in group.all("pin") for role in pin.attributes}
            return Cell(*common, roles["clock_gate_clock_pin"], roles["clock_gate_enable_pin"])
        return Cell(*common)

    def _pin(self, pin: Group, grounds: list[str]) -> Pin:
        def curve(power: Group, edge: str) -> Curve:
            tables = power.all(edge) or power.all("power")
            return self._curve(tables[0], self._typical_slew) if tables else Curve([0], [0])

        energies = [
            InternalEnergy(
                parse_function(power.attributes.get("when", "1")),
                power.attributes.get("related_pin", "").split(),
                curve(power, "rise_power"),
                curve(power, "fall_power"),
            )
            for power in pin.all("internal_power")
            if power.attributes.get("related_pg_pin") not in grounds
        ]
        function = parse_function(pin.attributes["function"]) if "function" in pin.attributes else None
        return Pin(float(pin.attributes.get("capacitance", 0)), energies, function)

    @cached_property
    def _typical_slew(self) -> float:
        """Take the slew of an inverter that drives four of its kind, as a net does once it has its buffers."""
        slews = [
            float(self._curve(table, 0)(TYPICAL_FANOUT * float(inputs[0].attributes["capacitance"])))
            for cell in self._cells.values()
            if len(inputs := _pins(cell, "input")) == 1
            for pin in _pins(cell, "output")
            for timing in pin.all("timing")
            if timing.attributes.get("timing_sense") == "negative_unate"
            for table in timing.all("rise_transition") + timing.all("fall_transition")
        ]
        return median(slews or [0])

    def _curve(self, table: Group, slew: float) -> Curve:
        template = self._templates.get(table.name, Group("scalar"))
        axes = [
            (variable, (table if f"index_{n}" in table.attributes else template).numbers(f"index_{n}"))
            for n in (1, 2, 3)
            if (variable := template.attributes.get(f"variable_{n}"))
        ]
        values, loads = np.reshape(table.numbers("values"), [len(index) for _, index in axes]), [0.0]
        for axis, (variable, index) in reversed(list(enumerate(axes))):
            if variable == "total_output_net_capacitance":
                loads = index
            else:  # the slew, or the load on another output, which is taken at its least
                at = slew if variable in SLEW_VARIABLES else 0
                values = np.tensordot(values, [np.interp(at, index, row) for row in np.eye(len(index))], (axis, 0))
        return Curve(loads, values.reshape(len(loads)).tolist())


def _check_names(cell: Cell) -> None:
    """The netlist has values only for a cell's pins and its state. It never asks for a clock gate's function."""
    values = dict.fromkeys((*cell.inputs, *cell.outputs, *cell.state_names, "1"), np.True_)
    functions = [energy.when for pin in (cell.inputs | cell.outputs).values() for energy in pin.energies]
    if cell.next_state:
        functions.append(cell.next_state)
    for name, pin in cell.outputs.items():
        functions += [itemgetter(cause) for energy in pin.energies for cause in energy.causes]
        if cell.enable:
            continue
        if pin.function is None:
            raise ValueError(f"its output {name} has no function")
        functions.append(pin.function)
    try:
        for function in functions:
            function(values)
    except KeyError as error:
        raise ValueError(f"{error} is none of its inputs and outputs") from error


def _pins(cell: Group, direction: str) -> list[Group]:
    return [pin for pin in cell.all("pin") if pin.attributes.get("direction") == direction]


def _unit(text: str) -> float:
    """Convert a unit such as `1,ff` or `10nW` to farads, volts, watts or seconds."""
    found = re.fullmatch(r"([\d.]+)[, ]*([fpnum]?)[fvws]", text.lower())
    if not found:
        raise ValueError(f"{text!r} is not a unit")
    return float(found[1]) * PREFIXES[found[2]]


def _read(path: Path) -> str:
    content = read_bytes(path, MAX_LIBRARY_BYTES)
    if content.startswith(b"\x1f\x8b"):
        with gzip.open(path) as file:
            content = file.read(MAX_LIBRARY_BYTES + 1)
        if len(content) > MAX_LIBRARY_BYTES:
            raise ValueError(f"it unpacks to over {MAX_LIBRARY_BYTES // 2**20} MiB")
    return decoded(content)
