"""A mapped netlist, and its values in many cycles at once: each net has one bit for each of them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.power.liberty import Cell, Library

Bits = NDArray[np.uint64]  # a row for each net, and 64 samples in each of its words
Nets = NDArray[np.intp]

ONES = ~np.uint64(0)
CLOCK = "clk"


@dataclass(frozen=True, eq=False)
class Instances:
    """Holds every instance of one cell of the library."""

    cell: Cell
    names: list[str]
    pins: dict[str, Nets]
    state: Nets  # of flip-flops: a net that holds the stored bit

    def values(self, bits: Bits, which: Any = slice(None)) -> dict[str, Bits]:
        """Return all that the cell's functions may name."""
        named = {pin: bits[nets[which]] for pin, nets in self.pins.items()}
        if self.cell.state_names:
            stored = bits[self.state[which]]
            named |= zip(self.cell.state_names, (stored, ~stored), strict=False)
        return named | {"1": np.full_like(next(iter(named.values())), ONES)}


class Netlist:
    """Nets 0 and 1 are the constants. A port of a RAM is named by its instance, a dot and the port."""

    def __init__(self, folder: Path, top: str, library: Library) -> None:
        self.folder, self.top, self.library = folder, top, library
        modules = json.loads((folder / "netlist.json").read_bytes())["modules"]
        module = modules[top]
        self.net_names = {name: _nets(wire["bits"]) for name, wire in module["netnames"].items()}
        self.net_count = 1 + max(max(nets, default=1) for nets in self.net_names.values())
        self.inputs: dict[str, list[int]] = {}  # what the ports and the RAMs give to the gates
        self.outputs: dict[str, list[int]] = {}
        self.rams: dict[str, dict[str, Any]] = {}
        for name, port in module["ports"].items():
            (self.inputs if port["direction"] == "input" else self.outputs)[name] = _nets(port["bits"])
        (self.clock,) = self.inputs.pop(CLOCK)

        by_type: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, cell in module["cells"].items():
            if cell["type"] in library:
                by_type[cell["type"]][name] = cell["connections"]
            elif cell["connections"]:
                self._add_ram(name, cell | {"parameters": modules[cell["type"]]["parameter_default_values"]})
        self.instances = [self._instances(library.cell(kind), cells) for kind, cells in by_type.items()]
        self.flip_flops = [each for each in self.instances if each.cell.next_state]
        self.clock_gates = [each for each in self.instances if each.cell.enable]
        self.clocks = np.concatenate([[self.clock], *(_gated_clock(each) for each in self.clock_gates)])
        self._steps = list(self._in_order())

    def _add_ram(self, name: str, cell: dict[str, Any]) -> None:
        self.rams[name] = cell
        for port, bits in cell["connections"].items():
            if port != CLOCK:
                side = self.inputs if cell["port_directions"][port] == "output" else self.outputs
                side[f"{name}.{port}"] = _nets(bits)

    def _instances(self, cell: Cell, connections: dict[str, dict[str, list[Any]]]) -> Instances:
        def new_nets(count: int) -> Nets:
            self.net_count += count
            return np.arange(self.net_count - count, self.net_count)

        pins = {
            pin: np.array(_nets([each.get(pin, ["0"])[0] for each in connections.values()]))
            for pin in (*cell.inputs, *cell.outputs)
        }
        for pin in cell.outputs:  # One that is left open still takes energy inside the cell.
            pins[pin][pins[pin] == 0] = new_nets(int((pins[pin] == 0).sum()))
        return Instances(cell, list(connections), pins, new_nets(len(connections) if cell.next_state else 0))

    def _in_order(self) -> Iterator[tuple[Instances, Any]]:
        """Yield batches of cells whose inputs earlier batches have set."""
        yield from ((each, slice(None)) for each in self.flip_flops)
        waiting = {each: np.arange(len(each.names)) for each in self.instances if not each.cell.clock}
        known = np.ones(self.net_count, bool)
        for each in waiting:
            for pin in each.cell.outputs:
                known[each.pins[pin]] = False
        while waiting:
            left = sum(map(len, waiting.values()))
            for each, which in list(waiting.items()):
                ready = np.all([which >= 0, *(known[each.pins[pin][which]] for pin in each.cell.inputs)], axis=0)
                if ready.any():
                    yield each, which[ready]
                for pin in each.cell.outputs:
                    known[each.pins[pin][which[ready]]] = True
                waiting[each] = which[~ready]
            waiting = {each: which for each, which in waiting.items() if len(which)}
            assert sum(map(len, waiting.values())) < left, "the netlist has a combinational loop"

    def registers(self) -> Iterator[tuple[str, int, int, bool]]:
        """Yield each flip-flop's register in the Verilog, its bit, its state's net, and whether that is inverted."""
        for each in self.flip_flops:
            assert each.cell.next_state is not None
            inverts = not each.cell.next_state(defaultdict(lambda: ONES))
            for name, net in zip(each.names, each.state.tolist(), strict=True):
                found = re.fullmatch(r"(.*?)(?:\[(\d+)\])?_reg", name)
                assert found, f"the flip-flop {name} has lost its register's name"
                yield found[1], int(found[2] or 0), net, inverts

    def blank(self, words: int) -> Bits:
        bits = np.zeros((self.net_count, words), np.uint64)
        bits[1] = ONES
        return bits

    def settle(self, bits: Bits) -> None:
        """Work out every other net from the inputs and the flip-flops' states."""
        for each, which in self._steps:
            values = each.values(bits, which)
            for name, pin in each.cell.outputs.items():
                assert pin.function is not None
                bits[each.pins[name][which]] = pin.function(values)

    def clock_edge(self, before: Bits) -> Bits:
        """Return the clocks and states just after a rising edge. The caller sets the inputs, and settles the rest."""
        after = self.blank(before.shape[1])
        after[self.clock] = ONES
        for each in self.clock_gates:
            after[_gated_clock(each)] = before[each.pins[str(each.cell.enable)]]
        for each in self.flip_flops:
            assert each.cell.next_state is not None
            clocked = after[each.pins[str(each.cell.clock)]]
            after[each.state] = clocked & each.cell.next_state(each.values(before)) | ~clocked & before[each.state]
        return after


def packed(samples: NDArray[np.uint8]) -> Bits:
    """Pack a row of zeros and ones for each net, whose length is a multiple of 64."""
    return np.ascontiguousarray(np.packbits(samples, axis=1, bitorder="little")).view(np.uint64)


def unpacked(bits: Bits) -> NDArray[np.uint8]:
    return np.unpackbits(bits.view(np.uint8), axis=1, bitorder="little")


def _gated_clock(gates: Instances) -> Nets:
    return gates.pins[next(iter(gates.cell.outputs))]


def _nets(bits: list[int | str]) -> list[int]:
    return [bit if isinstance(bit, int) else int(bit == "1") for bit in bits]
