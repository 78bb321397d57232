"""The recurrence of spec.timing, solved for all instructions at once.

Only one instruction ever waits for a COMPUTE: the first after it that does not overlap. So the program takes a fixed
time, plus what is left of each COMPUTE when that instruction is ready. The fixed time until then is its shadow.
"""

import numpy as np

from spikedet.sim.columns import add_by, ragged
from spikedet.sim.timing.decoding import Decoded
from spikedet.spec import isa, timing
from spikedet.spec.counts import Column
from spikedet.spec.isa import Op
from spikedet.spec.target import Target


class Sequencer:
    """`busy` is the time from the issue of each COMPUTE until the array is free."""

    def __init__(self, target: Target, decoded: Decoded, layers: int) -> None:
        op, layer, computes = decoded.instructions["op"], decoded.instructions["layer"], decoded.computes["index"]
        fetch = timing.FETCH_CYCLES + timing.transfer_cycles(target, isa.INSTRUCTION_BYTES // target.bus_bytes)
        transfer = timing.transfer_cycles(target, decoded.instructions["beats"])
        cycles: dict[Op, Column | int] = {
            Op.BEGIN: 0,
            Op.END: timing.END_CYCLES,
            Op.LOAD_WEIGHTS: timing.LOAD_CYCLES + transfer,
            Op.LOAD_SPIKES: timing.LOAD_CYCLES + transfer,
            Op.STORE_SPIKES: timing.STORE_CYCLES + transfer,
            Op.COMPUTE: 0,  # the array works while the sequencer goes on
        }
        isa.check_handles("The simulator", cycles)
        execute = np.select([op == each for each in cycles], list(cycles.values()))
        ends = np.cumsum(fetch + execute)
        self._earliest = ends - execute
        self._fixed = add_by(layer, fetch + execute, layers)

        blocking = np.flatnonzero(decoded.instructions["overlap"] == 0)
        self._waiters = blocking[np.searchsorted(blocking, computes, side="right")]
        self._shadows = self._earliest[self._waiters] - self._earliest[computes]

        # Each instruction in a shadow: whose shadow, and when and for how long the instruction lies in it.
        self._owners, offsets = ragged(self._waiters - computes)
        shaded = computes[self._owners] + 1 + offsets
        self._starts = ends[shaded - 1] - self._earliest[computes[self._owners]]
        self._lengths = fetch + execute[shaded] * decoded.instructions["overlap"][shaded]
        self._shaded_layers = layer[shaded]

    def issue_cycles(self, busy: Column) -> Column:
        waits = np.zeros_like(self._earliest)
        waits[self._waiters] = np.maximum(busy - self._shadows, 0)
        return self._earliest + np.cumsum(waits)

    def memory_cycles(self, busy: Column) -> Column:
        """Return for each layer the time of its instructions that no COMPUTE hides."""
        hidden = np.minimum(np.maximum(busy[self._owners] - self._starts, 0), self._lengths)
        return self._fixed - add_by(self._shaded_layers, hidden, len(self._fixed))
