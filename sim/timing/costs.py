"""Turns the spikes that each COMPUTE met into each layer's cycles, accumulates and traffic."""

import numpy as np

from spikedet.sim.columns import Columns, add_by
from spikedet.sim.timing.decoding import Decoded
from spikedet.sim.timing.sequencer import Sequencer
from spikedet.sim.timing.traffic import fixed_events
from spikedet.spec.counts import Column
from spikedet.spec.target import Target
from spikedet.spec.timing import compute_overhead


class Costs:
    """Its methods take a frame's `kernels.TOTALS`."""

    def __init__(self, target: Target, decoded: Decoded, layers: int) -> None:
        self._target, self._layers = target, layers
        self._sequencer = Sequencer(target, decoded, layers)
        self._fixed = fixed_events(target, decoded, layers)
        computes = decoded.computes
        self._overhead = compute_overhead(target) + computes["firing"]
        # COMPUTEs that are alike in these three are added up first, which leaves little to do for each frame.
        alike = np.stack([computes[name] for name in ("layer", "lanewise", "width")])
        extent = (layers, 2, target.columns + 1)
        kinds, self._kind = np.unique(np.ravel_multi_index(tuple(alike), extent), return_inverse=True)
        self._layer, self._lanewise, self._width = np.unravel_index(kinds, extent)

    def issue_cycles(self, totals: Columns) -> Column:
        return self._sequencer.issue_cycles(self._overhead + totals["position_cycles"])

    def counts(self, totals: Columns) -> Columns:
        """Named as in `Counts`."""
        target, lanewise, width = self._target, self._lanewise, self._width
        busy = self._overhead + totals["position_cycles"]
        spikes, array, running = (
            add_by(self._kind, amounts, len(width)) for amounts in (totals["spikes"], totals["array_cycles"], busy)
        )
        # Lanewise, each port at work reads its row in every cycle, and the columns beyond `width` are idle throughout.
        rows_read = np.where(lanewise, array * target.lanewise_ports, spikes)
        ac_ops = self._add_up(np.where(lanewise, spikes, spikes * width))
        useful = ac_ops // target.lanes
        narrow = self._add_up(rows_read * (target.columns - width)) // target.lanes
        row_bytes = np.where(lanewise, target.columns, -(-width // target.bus_bytes) * target.bus_bytes)
        return {name: column.copy() for name, column in self._fixed.items()} | {
            "ac_ops": ac_ops,
            "useful_cycles": useful,
            "narrow_cycles": narrow,
            "imbalance_cycles": self._add_up(array) - useful - narrow,
            "firing_cycles": self._add_up(running - array),
            "memory_cycles": self._sequencer.memory_cycles(busy),
            "weight_buffer_bytes": self._fixed["weight_buffer_bytes"] + self._add_up(rows_read * row_bytes),
        }

    def _add_up(self, per_kind: Column) -> Column:
        return add_by(self._layer, per_kind, self._layers)
