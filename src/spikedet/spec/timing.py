"""How long the core takes. Nothing depends on anything but spike counts and these fixed latencies.

The sequencer's clock `t` starts at 0. For each instruction in turn:

    t += FETCH_CYCLES + transfer_cycles(beats of an instruction)
    t = max(t, free)       unless it is a LOAD_WEIGHTS with `overlap`; the instruction issues at t
    COMPUTE:  free = t + COMPUTE_CYCLES + ports + f + Σ over its positions of max(c, f)
    loads:    t += LOAD_CYCLES + transfer_cycles(rows · beats)
    stores:   t += STORE_CYCLES + transfer_cycles(rows · beats)

and the frame takes END's t plus END_CYCLES. Here f is `firing_cycles`, and c is the sum over the position's words of
`word_beats` if lanewise, or else of max(low, 1) + high. These two are the most spikes that any port has in the low
nibbles of the word's bytes, and in the high nibbles. Byte i of a word belongs to port i mod `ports`.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.target import Target

Number = TypeVar("Number", int, NDArray[np.int64])

FETCH_CYCLES = 10
LOAD_CYCLES = 6
STORE_CYCLES = 15
COMPUTE_CYCLES = 40
END_CYCLES = 1


def transfer_cycles(target: Target, beats: Number) -> Number:
    """The memory's share of a transfer: its latency once, since bursts overlap, and then its bandwidth."""
    return target.dram_latency + beats * (target.bus_bytes // target.dram_bytes_per_cycle)


def compute_overhead(target: Target) -> int:
    """Filling and draining the pipeline, in which a column has one adder after another for its ports."""
    return COMPUTE_CYCLES + target.ports


def firing_cycles(target: Target, compute: Mapping[str, Number]) -> Number:
    """What the neuron bank needs for one position, of a COMPUTE."""
    return -(-compute["width"] // target.neurons) * (compute["gate_beats"] + compute["value_bytes"] - 1)
