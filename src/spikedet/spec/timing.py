"""How long the core takes. Nothing depends on anything but the spikes and these fixed latencies.

The sequencer's clock `t` starts at 0, and so do `array` and `dma`, the times at which the two units are free. Before
the first instruction of each chunk, `t = max(t, dma)`, and fetching the chunk adds the time of a coded load to `t`.
Then, for each instruction:

    t += DECODE_CYCLES + its beats
    t = max(t, its own unit), and t = max(t, the other unit) unless it has `overlap`; the instruction issues at t
    COMPUTE:   array = t + its time, as given below
    transfer:  dma = t + TRANSFER_CYCLES + one of
        plain load    LOAD_CYCLES + L + I · rows · beats
        plain store   STORE_CYCLES + P + L + I · rows · beats
        coded load    Σ over its chunks of CODED_LOAD_CYCLES + beats + 2 L + I · (1 + size)
        coded store   Σ over its chunks of CODED_STORE_CYCLES + P + beats + L + I · size
    t += ISSUE_CYCLES

BEGIN and END wait for both units, and the frame takes the last t. L is `dram_latency`, P is `pipelined`, I is
`bus_bytes` ÷ `dram_bytes_per_cycle`, and size is the beats of its slot that a chunk uses.
A coded load first reads the header alone.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.isa import Op
from spikedet.spec.target import Target

Number = TypeVar("Number", int, NDArray[np.int64])

DECODE_CYCLES = 2
ISSUE_CYCLES = 2
TRANSFER_CYCLES = 4
LOAD_CYCLES = 7
STORE_CYCLES = 10
CODED_LOAD_CYCLES = 18
CODED_STORE_CYCLES = 13


def beat_cycles(target: Target) -> int:
    return target.bus_bytes // target.dram_bytes_per_cycle


def plain_cycles(target: Target, op: Op, beats: Number) -> Number:
    """A whole plain transfer meets the memory's latency once, since its bursts overlap."""
    own = STORE_CYCLES + target.pipelined if op == Op.STORE_SPIKES else LOAD_CYCLES
    return TRANSFER_CYCLES + own + target.dram_latency + beats * beat_cycles(target)


def chunk_cycles(target: Target, op: Op, beats: Number) -> Number:
    """Returns the time of one chunk of a coded transfer, but for the beats of its slot."""
    if op == Op.STORE_SPIKES:
        return CODED_STORE_CYCLES + target.pipelined + beats + target.dram_latency
    return CODED_LOAD_CYCLES + beats + 2 * target.dram_latency + beat_cycles(target)
