"""Turns the spikes that each COMPUTE met into each layer's cycles, accumulates and traffic."""

import numpy as np

from spikedet.sim.columns import Columns, add_by
from spikedet.sim.kernels.cycles import SCANNED, TOTALS
from spikedet.sim.timing.decoding import Decoded
from spikedet.sim.timing.traffic import fixed_events
from spikedet.spec import passes
from spikedet.spec.counts import Column
from spikedet.spec.target import Target


class Costs:
    """Lanewise COMPUTEs take a fixed time. Of the others, a frame gives each one's cycles, a tally of each layer's
    `TOTALS`, and what each sweep has `SCANNED`.
    """

    def __init__(self, target: Target, decoded: Decoded, layers: int) -> None:
        self._target, self._layers = target, layers
        computes = decoded.computes
        self.tally_length, self.tally_starts = layers * len(TOTALS), computes["layer"] * len(TOTALS)
        self._find_rates(computes)

        lanewise = computes["lanewise"] * computes["positions"]
        array = lanewise * computes["scan_cycles"]
        self._busy = passes.fixed_cycles(target, computes) + lanewise * computes["least_cycles"]
        idle_lanes = array * (target.lanes - target.lanewise_ports * computes["width"])
        self._array, self._firing, self._idle = (
            add_by(computes["layer"], amounts, layers) for amounts in (array, self._busy - array, idle_lanes)
        )
        self._fixed = fixed_events(target, decoded, layers)

        # No input can make a COMPUTE take longer than when every byte that reaches a port is full of spikes.
        octets = computes["taps_y"] * computes["taps_x"] * -(-computes["run_bytes"] // passes.SLICES)
        most = np.maximum(
            (octets * passes.SLICES >> computes["port_bits"]) * computes["byte_steps"], computes["least_cycles"]
        )
        self.worst_busy = self._busy + (computes["positions"] - lanewise) * most

    def _find_rates(self, computes: Columns) -> None:
        """Find what each thing that a sweep scans adds to a layer. Each group of outputs covers its sweep once."""
        target, dense = self._target, computes["lanewise"] == 0
        width = computes["width"]
        row_bytes = -(-width // target.columns) * target.columns >> computes["packed_weights"]
        each: dict[str, tuple[str, Column | int]] = {
            "ac_ops": ("spikes", width),
            "idle_lanes": ("spikes", (target.lanes >> computes["port_bits"]) - width),
            "weight_buffer_bytes": ("values", row_bytes),
            "queue_bytes": ("pieces", 2 * passes.piece_bytes(target)),  # each is written and read once
        }
        pairs = (computes["sweep"] * self._layers + computes["layer"])[dense]
        pairs, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        self._sweep, self._layer = np.divmod(pairs, self._layers)
        area = (computes["layer_height"] * computes["layer_width"])[dense][first]
        self._rated = list(each)
        self._things = [SCANNED.index(thing) for thing, _ in each.values()]
        amounts = ((amount * computes["positions"])[dense] for _, amount in each.values())
        self._rates = np.stack([add_by(pair, amount, len(pairs)) // area for amount in amounts], axis=1)

    def busy(self, position_cycles: Column) -> Column:
        """Return the time from the issue of each COMPUTE until the array is free."""
        return self._busy + position_cycles

    def counts(self, position_cycles: Column, tally: Column, scanned: Column, lanewise_ops: Column) -> Columns:
        """Return a frame's columns, which are named as in `Counts`."""
        target = self._target
        array, at_positions = tally.reshape(-1, len(TOTALS)).T
        by_layer = np.zeros((self._layers, len(self._rated)), np.int64)
        np.add.at(by_layer, self._layer, scanned[:, self._things][self._sweep] * self._rates)
        met = dict(zip(self._rated, by_layer.T, strict=True))
        ac_ops = lanewise_ops + met["ac_ops"]
        narrow = (self._idle + met["idle_lanes"]) // target.lanes
        useful = np.minimum(ac_ops // target.lanes, self._array + array - narrow)  # a shortcut's spikes need no lane
        return {name: column + met.get(name, 0) for name, column in self._fixed.items()} | {
            "ac_ops": ac_ops,
            "useful_cycles": useful,
            "narrow_cycles": narrow,
            "imbalance_cycles": self._array + array - useful - narrow,
            "firing_cycles": self._firing + at_positions - array,
        }
