"""Turns the spikes that each COMPUTE met into each layer's cycles, accumulates and traffic."""

import numpy as np

from spikedet.sim.columns import Columns, add_by
from spikedet.sim.kernels.cycles import TOTALS
from spikedet.sim.timing.decoding import Decoded
from spikedet.sim.timing.sequencer import Sequencer
from spikedet.sim.timing.traffic import fixed_events
from spikedet.spec.counts import Column
from spikedet.spec.target import Target
from spikedet.spec.timing import compute_overhead


class Costs:
    """Lanewise COMPUTEs take a fixed time. Of the others, a frame gives each one's Σ max(c, f), and a tally.

    That holds the `TOTALS` of each kind of COMPUTE: those of one layer and width.
    """

    def __init__(self, target: Target, decoded: Decoded, layers: int) -> None:
        self._target, self._layers = target, layers
        self._sequencer = Sequencer(target, decoded, layers)
        computes, extent = decoded.computes, (layers, target.columns + 1)
        alike = np.ravel_multi_index((computes["layer"], computes["width"]), extent)
        kinds, kind = np.unique(alike, return_inverse=True)
        self.tally_length, self.tally_starts = len(kinds) * len(TOTALS), kind * len(TOTALS)
        self._layer, self._width = np.unravel_index(kinds, extent)
        self._row_bytes = -(-self._width // target.bus_bytes) * target.bus_bytes

        # Lanewise, each port at work reads its row in every cycle, and the columns beyond `width` are idle throughout.
        each = computes["taps_y"] * computes["taps_x"] * computes["words"] * computes["word_beats"]
        lanewise = computes["lanewise"] * computes["positions"]
        array, rows_read = lanewise * each, lanewise * each * target.lanewise_ports
        self._busy = compute_overhead(target) + computes["firing"] + lanewise * np.maximum(each, computes["firing"])
        self._array, self._firing, self._idle, weight_bytes = (
            add_by(computes["layer"], amounts, layers)
            for amounts in (
                array,
                self._busy - array,
                rows_read * (target.columns - computes["width"]),
                rows_read * target.columns,
            )
        )
        self._fixed = fixed_events(target, decoded, layers)
        self._fixed["weight_buffer_bytes"] += weight_bytes

    def issue_cycles(self, position_cycles: Column) -> Column:
        return self._sequencer.issue_cycles(self._busy + position_cycles)

    def counts(self, position_cycles: Column, tally: Column, lanewise_ops: Column) -> Columns:
        """Return columns that are named as in `Counts`."""
        target = self._target
        array, at_positions, spikes = tally.reshape(-1, len(TOTALS)).T
        ac_ops = lanewise_ops + self._add_up(spikes * self._width)
        useful = ac_ops // target.lanes
        narrow = (self._idle + self._add_up(spikes * (target.columns - self._width))) // target.lanes
        return {name: column.copy() for name, column in self._fixed.items()} | {
            "ac_ops": ac_ops,
            "useful_cycles": useful,
            "narrow_cycles": narrow,
            "imbalance_cycles": self._array + self._add_up(array) - useful - narrow,
            "firing_cycles": self._firing + self._add_up(at_positions - array),
            "memory_cycles": self._sequencer.memory_cycles(self._busy + position_cycles),
            "weight_buffer_bytes": self._fixed["weight_buffer_bytes"] + self._add_up(spikes * self._row_bytes),
        }

    def _add_up(self, per_kind: Column) -> Column:
        return add_by(self._layer, per_kind, self._layers)
