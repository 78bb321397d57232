"""How long the core takes. Nothing depends on anything but spike counts and these fixed latencies.

The sequencer's clock `t` starts at 0. For each instruction in turn:

    t += FETCH_CYCLES + transfer_cycles(beats of an instruction)
    t = max(t, free)       unless it is a LOAD_WEIGHTS with `overlap`; the instruction issues at t
    COMPUTE:  free = t + its time by `spec.passes`
    loads:    t += LOAD_CYCLES + transfer_cycles(rows · beats)
    stores:   t += STORE_CYCLES + transfer_cycles(rows · beats)

and the frame takes END's t plus END_CYCLES.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.target import Target

Number = TypeVar("Number", int, NDArray[np.int64])

FETCH_CYCLES = 10
LOAD_CYCLES = 6
STORE_CYCLES = 15
END_CYCLES = 1


def transfer_cycles(target: Target, beats: Number) -> Number:
    """The memory's share of a transfer: its latency once, since bursts overlap, and then its bandwidth."""
    return target.dram_latency + beats * (target.bus_bytes // target.dram_bytes_per_cycle)
