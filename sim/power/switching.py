"""The energy that a netlist takes from one cycle to the next, by its library's tables.

Gates have no delay, so each net changes at most once in a cycle, while the clock is high. Every change of a pin costs
its internal energy, in the state that the cell is in, and ½CV² for its capacitance.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.power.liberty import InternalEnergy
from spikedet.sim.power.netlist import Bits, Instances, Netlist, unpacked

KINDS = ("clock", "registers", "logic")
NETS_AT_ONCE = 512

Floats = NDArray[np.float64]
Edge = tuple[bool, Bits, dict[str, Bits]]  # whether it rises, in which samples, and the pins' values at that time


@dataclass(frozen=True, eq=False)
class Switching:
    by_cell: Floats  # pJ in all samples together, for each cell and kind
    by_sample: Floats  # pJ for each unit and sample


class Meter:
    """Cells are in the order of `Netlist.instances`. A unit is a module's path, or that of numbered copies."""

    def __init__(self, netlist: Netlist, modules: list[str]) -> None:
        self.netlist = netlist
        self.cell_names = [name for each in netlist.instances for name in each.names]
        paths = {module.partition(".")[2] for module in modules}
        units, self.unit_of = np.unique([_unit(name, paths) for name in self.cell_names], return_inverse=True)
        self.units: list[str] = units.tolist()
        sizes = [len(each.names) for each in netlist.instances]
        self.area_um2 = np.repeat([each.cell.area_um2 for each in netlist.instances], sizes)
        self.leakage_mw = np.repeat([each.cell.leakage_mw for each in netlist.instances], sizes)
        self.is_flip_flop = np.repeat([each in netlist.flip_flops for each in netlist.instances], sizes)
        self._loads = np.zeros(netlist.net_count)
        for each in netlist.instances:
            for name, pin in each.cell.inputs.items():
                np.add.at(self._loads, each.pins[name], pin.capacitance)

    def by_unit(self, by_cell: NDArray[np.generic]) -> Floats:
        totals = np.zeros((len(self.units), *by_cell.shape[1:]))
        np.add.at(totals, self.unit_of, by_cell)
        return totals

    def measure(self, before: Bits, after: Bits) -> Switching:
        """`before` has its clocks low. In `after`, those that pulse are high, and their fall is charged too."""
        by_cell = np.zeros((len(self.cell_names), len(KINDS)))
        by_net = np.zeros((self.netlist.net_count, len(self.units)))
        first = 0
        for each in self.netlist.instances:
            cells = np.arange(first, first := first + len(each.names))
            for pin, kind, pj in self._pins(each, each.values(before), each.values(after)):
                by_cell[cells, KINDS.index(kind)] += pj
                np.add.at(by_net, (each.pins[pin], self.unit_of[cells]), pj)

        # A net's energy is shared evenly among the samples in which it changes.
        changed = before ^ after
        changes = count_set_bits(changed)
        by_sample = np.zeros((len(self.units), 64 * before.shape[1]))
        active = np.flatnonzero(changes)
        for nets in np.array_split(active, 1 + len(active) // NETS_AT_ONCE):
            each_change = (by_net[nets] / changes[nets, None]).astype(np.float32)
            by_sample += each_change.T @ unpacked(changed[nets]).astype(np.float32)
        return Switching(by_cell, by_sample)

    def _pins(self, each: Instances, old: dict[str, Bits], new: dict[str, Bits]) -> Iterator[tuple[str, str, Floats]]:
        cell, library = each.cell, self.netlist.library
        changed = {pin: old[pin] ^ new[pin] for pin in each.pins}
        for name, pin in (cell.inputs | cell.outputs).items():
            is_clock = name == cell.clock or bool(cell.enable and name in cell.outputs)
            edges: list[Edge] = [(True, changed[name] & new[name], old if is_clock else new)]
            edges += [(False, changed[name] & (new if is_clock else old)[name], new)]
            if name in cell.inputs:
                charging = pin.capacitance * library.pf_per_unit * library.volts**2 / 2
                pj: Any = sum(
                    _of_input(pin.energies, edge) * library.pj_per_unit + charging * count_set_bits(edge[1])
                    for edge in edges
                )
            else:
                loads = self._loads[each.pins[name]]
                pj = sum(_of_output(pin.energies, edge, changed, loads) for edge in edges) * library.pj_per_unit
            kind = "clock" if is_clock or cell.enable else "registers" if cell.clock else "logic"
            yield name, kind, np.asarray(pj)


def count_set_bits(bits: Bits) -> NDArray[np.int64]:
    return np.bitwise_count(bits).sum(axis=1, dtype=np.int64)


def _of_input(energies: list[InternalEnergy], edge: Edge) -> Floats:
    rises, happens, values = edge
    amounts = [
        count_set_bits(happens & each.when(values)) * (each.rise if rises else each.fall)(0) for each in energies
    ]
    return np.sum(amounts, axis=0)


def _of_output(energies: list[InternalEnergy], edge: Edge, changed: dict[str, Bits], loads: Floats) -> Floats:
    """An edge is charged once: the mean of the tables of the inputs that may have caused it."""
    rises, happens, values = edge
    if not energies:
        return np.zeros(len(loads))
    causes = [np.bitwise_or.reduce([changed[pin] for pin in each.causes] or [happens]) for each in energies]
    shares = [
        count_set_bits(happens & cause & each.when(values)) + 1e-9 for each, cause in zip(energies, causes, strict=True)
    ]
    prices = [(each.rise if rises else each.fall)(loads) for each in energies]
    return count_set_bits(happens) * np.average(prices, axis=0, weights=shares)


def _unit(cell: str, paths: set[str]) -> str:
    while cell not in paths:
        cell = cell.rpartition(".")[0]
    return re.sub(r"\d+\b", "", cell)
