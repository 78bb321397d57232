"""Verilog that watches the core in Verilator. It counts the RAMs' accesses, and records chosen cycles for the gates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikedet.hw.verilog import module_name
from spikedet.sim.power.netlist import ONES, Bits, Netlist, packed
from spikedet.spec import registers
from spikedet.spec.counts import Counts
from spikedet.spec.target import SUM_BYTES, Target
from spikedet.support.errors import SpikedetError

CORE = module_name("core")
BITS_PER_WRITE = 2048  # Verilator limits the width of $fwrite's arguments

# The count that prices a RAM, by the first of these that is in its path.
RAM_COUNTS = {
    "spike_buffer": "spike_buffer_bytes",
    "sum_buffer": "sum_buffer_bytes",
    ".dma.": "dma_bytes",
    ".sequencer.": "dma_bytes",
    ".dispatcher.": "queue_bytes",
    ".pe.": "weight_buffer_bytes",
}

RAM_COUNTER = f"""
module ram_counter #(parameter BITS = 8) (input clk, input write_enable, input read_enable);
  longint accesses = 0;
  integer file;
  bit written = 0;
  always @(posedge clk) if (!{CORE}.rst) begin
    accesses <= accesses + write_enable + read_enable;
    if ({CORE}.irq && !written) begin
      file = $fopen("rams", "a");
      $fdisplay(file, "%m %0d %0d", accesses, BITS);
      $fclose(file);
      written <= 1;
    end
  end
endmodule
bind spikedet_ram ram_counter #(DATA_BITS) counter(.*);
"""

RECORDER = """
module recorder(input clk);
  longint cycle = 0, wanted = -1;
  integer cycles, samples, found;
  initial begin
    cycles = $fopen("cycles", "r");
    samples = $fopen("samples", "wb");
    found = $fscanf(cycles, "%d", wanted);
  end
  always @(posedge clk) if (cycle > 0 || {core}.s_axi_awvalid && {core}.s_axi_awaddr == {start}) begin
    if (cycle == wanted) begin
{writes}
      found = $fscanf(cycles, "%d", wanted);
    end
    cycle <= cycle + 1;
  end
endmodule
bind {core} recorder recorder(.*);
"""


def check_ram_counts(folder: Path, counts: Counts, target: Target) -> None:
    """Hold the simulator's bytes of each buffer against the enables that RAM_COUNTER saw."""
    seen: Counter[str] = Counter()
    for path, accesses, bits in re.findall(r"^(.*) (\d+) (\d+)$", (folder / "rams").read_text(), re.MULTILINE):
        name = next((name for part, name in RAM_COUNTS.items() if part in path), path)
        # A word is priced in whole bytes, and a sum as four of them however narrow the target makes it.
        word_bytes = target.neurons * SUM_BYTES if name == "sum_buffer_bytes" else -(-int(bits) // 8)
        seen[name] += int(accesses) * word_bytes
    counted = Counter({name: int(getattr(counts, name).sum()) for name in RAM_COUNTS.values()})
    if wrong := [name for name in seen | counted if seen[name] != counted[name]]:
        faults = (f"{seen[name]:,} for {name}, where the simulator has {counted[name]:,}" for name in wrong)
        raise SpikedetError(f"The Verilog's RAMs show {'; and '.join(faults)}.")


class Recorder:
    """Records every register, port and RAM pin of the Verilog that has a net in `netlist`."""

    def __init__(self, netlist: Netlist) -> None:
        ports = netlist.inputs | netlist.outputs
        taps = [(name, bit, net, False) for name, nets in ports.items() for bit, net in enumerate(nets)]
        taps += netlist.registers()
        wanted = defaultdict(set)
        for name, bit, _, _ in taps:
            wanted[name].add(bit)
        rows: dict[tuple[str, int], int] = {}
        self._writes, self._bytes = [], 0
        for pieces in _in_writes(wanted):
            bits = [(name, bit) for name, span in pieces for bit in span]
            rows |= {each: 8 * self._bytes + place for place, each in enumerate(bits)}
            self._bytes += 4 * -(-len(bits) // 32)
            self._writes.append(", ".join(_reference(name, span) for name, span in reversed(pieces)))
        self._names = [f"{name}[{bit}]" for name, bit, _, _ in taps]
        self._rows = np.array([rows[name, bit] for name, bit, _, _ in taps])
        self._nets = np.array([net for _, _, net, _ in taps])
        self._inversion = np.array([[ONES * inverted] for _, _, _, inverted in taps], np.uint64)
        self._is_input = np.array([name in netlist.inputs for name, _, _, _ in taps])
        self._is_state = np.arange(len(taps)) >= sum(map(len, ports.values()))
        self._netlist = netlist

    @property
    def verilog(self) -> str:
        writes = "\n".join(f'      $fwrite(samples, "%u", {{{each}}});' for each in self._writes)
        return RAM_COUNTER + RECORDER.format(core=CORE, start=registers.CONTROL.offset, writes=writes)

    def ask(self, folder: Path, cycles: NDArray[np.int64]) -> None:
        """Have the run in `folder` record these cycles, and the one after each."""
        np.savetxt(folder / "cycles", np.union1d(cycles, cycles + 1), "%d")

    def replay(self, folder: Path, cycles: NDArray[np.int64], chosen: slice) -> tuple[Bits, Bits]:
        """Return the nets before and after the edge that ends each chosen cycle. They must match the Verilog's."""
        recorded = np.memmap(folder / "samples", np.uint8, "r").reshape(-1, self._bytes)
        places = np.searchsorted(np.union1d(cycles, cycles + 1), cycles[chosen])
        old, new = (self._taps(recorded[places + later]) for later in (0, 1))
        netlist, given = self._netlist, self._is_input | self._is_state
        before = netlist.blank(old.shape[1])
        before[self._nets[given]] = old[given]
        netlist.settle(before)
        after = netlist.clock_edge(before)
        after[self._nets[self._is_input]] = new[self._is_input]
        netlist.settle(after)
        for tap in np.flatnonzero((after[self._nets] != new).any(axis=1))[:1]:
            raise SpikedetError(
                f"The gates differ from the Verilog in {self._names[tap]}, so their energy would mean nothing. Check"
                f" the functions of the cells in {netlist.library.path}; the netlist is in {netlist.folder}."
            )
        return before, after

    def _taps(self, records: NDArray[np.uint8]) -> Bits:
        by_byte = np.ascontiguousarray(records.T)
        return packed(by_byte[self._rows // 8] >> (self._rows % 8).astype(np.uint8)[:, None] & 1) ^ self._inversion


def _in_writes(wanted: dict[str, set[int]]) -> Iterator[list[tuple[str, range]]]:
    pieces: list[tuple[str, range]] = []
    for name, bits in sorted(wanted.items()):
        whole = range(min(bits), max(bits) + 1)
        for start in range(0, len(whole), BITS_PER_WRITE):
            pieces.append((name, whole[start : start + BITS_PER_WRITE]))
            if sum(len(span) for _, span in pieces) >= BITS_PER_WRITE:
                yield pieces
                pieces = []
    if pieces:
        yield pieces


def _reference(name: str, span: range) -> str:
    """A shift and a cast select the bits, since a signal of one bit cannot be indexed."""
    path, bracket, word = name.partition("[")
    signal = ".".join(f"\\{part} " for part in (CORE, *path.split("."))) + bracket + word
    return f"{len(span)}'({signal} >> {span.start})"
