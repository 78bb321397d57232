"""A compiled program: the integer network beside its schedule for one target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.network import Network, Pair, Tensor
from spikedet.spec.target import Target

# What each instruction is for. Only a COMPUTE has a scan (else -1), and a first position and channel in its layer. Only
# a coded transfer has a first chunk (else -1); the chunks of `Schedule.coded` are numbered one after another.
WORK = np.dtype([(name, "<i4") for name in ("layer", "scan", "y", "x", "channel", "chunk")])


@dataclass(frozen=True)
class Scan:
    """The bytes that a COMPUTE reads for each position, told in a tensor's terms and not a buffer's.

    Tap (i, j) of position (y, x) is `run_bytes` consecutive bytes, from byte `first_byte` of the pixel at
    `origin + (y, x)·stride + (i, j)·dilation`. A run may go on into the next pixels of its row, and bytes outside the
    tensor are `pad`. These bytes are counted before packing. After it, a run is cut into words of
    `Target.word_bytes`, the last one perhaps shorter.
    """

    source: Tensor
    first_byte: int
    run_bytes: int
    taps: Pair
    stride: Pair
    dilation: Pair
    origin: Pair
    pad: int
    lanewise: bool
    packing: int = 1  # values in a byte of the source


@dataclass(frozen=True)
class Placement:
    """Where an input or output tensor lies in memory, each row as `width` pixels of `Tensor.pixel_bytes`."""

    tensor: Tensor
    address: int
    row_step: int


@dataclass(frozen=True)
class CodedTensor:
    """A tensor that is compressed in memory. Its stored bytes, row after row, are cut into chunks of one length."""

    tensor: Tensor
    chunk_beats: int


@dataclass(frozen=True, eq=False)
class Schedule:
    """Memory holds, from BASE, the coded instructions, the weights, the inputs, the outputs and other tensors."""

    instructions: NDArray[np.uint8]  # one in each row
    weights: NDArray[np.uint8]
    memory_bytes: int
    placements: tuple[Placement, ...]
    scans: tuple[Scan, ...]
    work: NDArray[np.void]  # a WORK record for each instruction
    coded: tuple[CodedTensor, ...]


@dataclass(frozen=True, eq=False)
class Program:
    network: Network
    target: Target
    schedule: Schedule
    host: str = ""  # the host's side of a run as JSON, if the model or the user stated it

    def __repr__(self) -> str:
        return f"<Program: {len(self.network.layer_names)} layers, for {self.target.lanes} lanes>"
