"""Real frames on the core's gates.

A whole frame runs on the Verilog in Verilator, which records all its registers in a sample of cycles. Each sampled
cycle then runs on the netlist, from that state, and must end in the Verilog's next one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from spikedet.hw.verilog import block_verilog
from spikedet.sim.columns import name_numbers
from spikedet.sim.ports import Floats as Frame
from spikedet.sim.ports import Values
from spikedet.sim.power.liberty import Library
from spikedet.sim.power.mapping import map_to_cells, unit_modules
from spikedet.sim.power.netlist import Netlist
from spikedet.sim.power.probe import CORE, Recorder, check_ram_counts
from spikedet.sim.power.switching import Floats, Meter, count_set_bits
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.rtl.harness import Probe
from spikedet.sim.simulator import Simulator
from spikedet.spec import isa
from spikedet.spec.counts import Counts
from spikedet.spec.network import Network, Tensor
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.alignment import round_up
from spikedet.support.progress import Progress, no_progress

SAMPLES = 2048  # of each frame; they give its energy to within a few per cent
MIN_SAMPLES, MAX_SAMPLES = 64, 2**16
SAMPLES_AT_ONCE = 2048
PE = "pe"  # the name of the PE's module, wherever it lies


@dataclass(frozen=True, eq=False)
class Activity:
    """How long each net was high and how often it changed, in so many cycles."""

    cycles: int
    high_cycles: Floats
    changes: Floats

    def __add__(self, other: "Activity") -> "Activity":
        return Activity(self.cycles + other.cycles, self.high_cycles + other.high_cycles, self.changes + other.changes)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One frame on the gates. Energies are in pJ, scaled from the samples to the whole frame."""

    network: Network
    counts: Counts
    tensors: Mapping[Tensor, Values]
    by_cell: Floats  # for each cell and kind
    by_layer: Floats  # for each unit and layer; NaN where no sample fell
    variance: float  # of their sum, from sampling
    samples: int
    activity: Activity


class GateLevelCore:
    """A target's core in a library's cells. `quick` builds the Verilog sooner and runs it slower."""

    def __init__(
        self,
        target: Target,
        library: Library,
        *,
        clock_gating: bool = True,
        quick: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        self.target, self.clock_gating, self._quick, self._progress = target, clock_gating, quick, progress
        verilog = block_verilog("core", target)
        folder = map_to_cells(verilog, CORE, library, clock_gating=clock_gating, progress=progress)
        self.netlist = Netlist(folder, CORE, library)
        self.meter = Meter(self.netlist, unit_modules(verilog, CORE))
        self.in_pe = np.array([PE in unit.split(".") for unit in self.meter.units])
        self._recorder = Recorder(self.netlist)

    def run(self, program: Program, inputs: Mapping[str, Frame], samples: int = SAMPLES, seed: int = 0) -> Measurement:
        expected = Simulator(program).run(inputs, trace=True)
        assert expected.tensors is not None and expected.issue_cycles is not None
        counts, length = expected.counts, int(expected.counts.cycles.sum())
        samples = round_up(samples, 64)
        # One random cycle from each of many equal stretches, so that no rhythm of the core can hide from them.
        cycles = ((np.arange(samples) + np.random.default_rng(seed).random(samples)) * length / samples).astype(int)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            self._recorder.ask(folder, cycles)
            probe = Probe(self._recorder.verilog, folder)
            RtlSimulator(program, quick=self._quick, probe=probe, progress=self._progress).run(inputs)
            check_ram_counts(folder, counts, self.target)
            by_cell, by_sample, high, changes = self._replay(folder, cycles)

        layers = _layers_at(program, expected.issue_cycles, cycles)
        within = layers[:, None] == np.arange(len(counts.names))
        with np.errstate(invalid="ignore"):
            by_layer = by_sample @ within / within.sum(axis=0) * counts.cycles
        # Neighbouring stretches stand in for two draws from one, which overstates the variance a little.
        variance = float(np.mean(np.diff(by_sample.sum(axis=0)) ** 2)) / 2 / samples * length**2
        scale = length / samples
        activity = Activity(length, high * scale, changes * scale)
        return Measurement(
            program.network, counts, expected.tensors, by_cell * scale, by_layer, variance, samples, activity
        )

    def _replay(self, folder: Path, cycles: NDArray[np.int64]) -> tuple[Floats, Floats, Floats, Floats]:
        by_cell, by_sample, high, changes = [], [], [], []
        for first in range(0, len(cycles), SAMPLES_AT_ONCE):
            self._progress("Running the gates", first, len(cycles))
            before, after = self._recorder.replay(folder, cycles, slice(first, first + SAMPLES_AT_ONCE))
            switching = self.meter.measure(before, after)
            by_cell.append(switching.by_cell)
            by_sample.append(switching.by_sample)
            high.append(count_set_bits(after))
            changes.append(count_set_bits(before ^ after))
        pulses = np.ones(self.netlist.net_count)
        pulses[self.netlist.clocks] = 2  # A clock changes twice in a cycle, and is high for half of it.
        return np.sum(by_cell, 0), np.hstack(by_sample), np.sum(high, 0) / pulses, np.sum(changes, 0) * pulses


def _layers_at(program: Program, issue_cycles: NDArray[np.int64], cycles: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the layer of the latest COMPUTE at each of these cycles."""
    schedule = program.schedule
    computes = np.flatnonzero(isa.decode((isa.OPCODE,), schedule.instructions)["op"] == isa.Op.COMPUTE)
    latest = computes[np.maximum(np.searchsorted(issue_cycles[computes], cycles) - 1, 0)]
    return name_numbers(program.network)[schedule.work["layer"][latest]]
