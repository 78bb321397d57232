"""What a frame cost, as counted by the simulator. Pricing it in energy is a separate step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Counts:
    """Each column has one entry for each of `names`."""

    names: tuple[str, ...]  # Network.layer_names

    dense_macs: Column
    ac_ops: Column  # each set bit under each tap of each term, times the outputs that it feeds; and those of a gate
    paper_ops: NDArray[np.float64]  # over synaptic terms, their MACs times the mean set bits of their input
    nonzero_macs: NDArray[np.float64]  # the same MACs, times the share of their input that is not zero
    neurons: Column  # values written
    steps: Column  # those values times their window; where a name has a native LIF neuron, only its values count
    spikes: Column  # the set bits among those steps
    neuron_updates: Column  # additions in the neuron bank: width × positions × beats, over COMPUTEs

    # These five add up to `cycles`.
    useful_cycles: Column  # ac_ops ÷ lanes
    narrow_cycles: Column  # spikes meeting columns that the layer does not use
    imbalance_cycles: Column  # ports with no spike to send, silent words included
    firing_cycles: Column  # the array waiting for the neuron bank, and the pipeline filling and draining
    memory_cycles: Column  # no COMPUTE running: fetching, loading and storing

    # Reads and writes together.
    dram_bytes: Column  # whole beats, instructions included
    spike_buffer_bytes: Column
    weight_buffer_bytes: Column
    sum_buffer_bytes: Column
    queue_bytes: Column  # of the dispatcher's queues
    dma_bytes: Column  # of the codec's RAMs, the queue of plain stores and the buffer of instructions

    @property
    def cycles(self) -> Column:
        return self.useful_cycles + self.narrow_cycles + self.imbalance_cycles + self.firing_cycles + self.memory_cycles
