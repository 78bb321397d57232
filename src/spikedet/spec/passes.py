"""How a COMPUTE hands spikes to the array, and how long that takes. Only spike counts and fixed latencies enter.

A dense pass deals the bytes of each word to eight slices. Byte b of word w, in the run of tap (i, j), goes to slice

    (b + b div 8 + w + 3i + j) mod 8

so that a channel which fires everywhere does not always load the same one. Slice s belongs to port s mod `ports`, and
a port sends one spike a cycle. With c for the most spikes that any port has in a position, a COMPUTE takes

    fixed_cycles + Σ over its positions of max(c, least_cycles)

A lanewise pass has c = 0: its time does not depend on the spikes.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikedet.spec import isa
from spikedet.spec.target import Target

Number = TypeVar("Number", int, NDArray[np.int64])

SLICES = 8  # and so the bytes in an octet, which gives one to each slice
ROW_TURN = 3  # the 3i above
PACKED_STEPS = 4  # of a value that shares its byte, and the bits of such a weight
QUEUE_DEPTH = 64  # of each slice's queue, in words
LENGTH_BYTES = 4  # of an entry in the queue of positions' lengths
MAX_WORDS = 18  # of a dense position; the queues hold two positions and the words that are on their way

# Filling and draining the pipeline, without and with `Target.pipelined`.
DENSE_CYCLES = (17, 45)
LANEWISE_CYCLES = (14, 32)


def slice_of(target: Target, byte: ArrayLike, i: ArrayLike = 0, j: ArrayLike = 0) -> NDArray[np.int64]:
    """Returns the slice of each byte in the run of tap (i, j)."""
    word, within = np.divmod(byte, target.word_bytes)
    return (within + within // SLICES + word + ROW_TURN * np.asarray(i) + j) % SLICES


def header_lines(target: Target, width: Number) -> Number:
    return -(-width * isa.HEADER.itemsize // target.lanes)


def chunks(target: Target, width: Number) -> Number:
    """The neuron bank takes a position's outputs `neurons` at a time."""
    return -(-width // target.neurons)


def words(target: Target, compute: Mapping[str, Number]) -> Number:
    """Returns the words of one position."""
    return compute["taps_y"] * compute["taps_x"] * -(-compute["run_bytes"] // target.word_bytes)


def scan_cycles(target: Target, compute: Mapping[str, Number]) -> Number:
    """Returns what the spike buffer's read port needs for one position."""
    return words(target, compute) * compute["word_beats"] + compute["has_shortcut"] * chunks(target, compute["width"])


def firing_cycles(target: Target, compute: Mapping[str, Number]) -> Number:
    """Returns what the neuron bank needs for one position."""
    return chunks(target, compute["width"]) * (compute["gate_beats"] + compute["value_bytes"] - 1)


def least_cycles(target: Target, compute: Mapping[str, int]) -> int:
    return max(scan_cycles(target, compute), firing_cycles(target, compute))


def fixed_cycles(target: Target, compute: Mapping[str, Number]) -> Number:
    """The headers and the first position are read before the array starts, and the last one fires after it ends."""
    dense, lanewise = DENSE_CYCLES[target.pipelined], LANEWISE_CYCLES[target.pipelined] - compute["least_cycles"]
    reading = header_lines(target, compute["width"]) + words(target, compute) * compute["word_beats"]
    return dense + compute["lanewise"] * (lanewise - dense) + reading + firing_cycles(target, compute)


def octet_bits(target: Target) -> int:
    """Returns the bits that number the octets of a position."""
    return (MAX_WORDS * max(target.word_bytes, 32) // SLICES - 1).bit_length()


def piece_bytes(target: Target) -> int:
    """Returns the size of an entry in a slice's queue: its share of a word, its first octet and a flag."""
    return -(-(target.word_bytes + octet_bits(target) + 1) // 8)
