"""A compiled program: the integer network beside its schedule for one target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.network import Network, Pair, Tensor
from spikedet.spec.target import Target

# What each instruction is for. Only a COMPUTE has a scan (else -1), and a first position and channel in its layer.
WORK = np.dtype([("layer", "<i4"), ("scan", "<i4"), ("y", "<i4"), ("x", "<i4"), ("channel", "<i4")])


@dataclass(frozen=True)
class Scan:
    """The bytes that a COMPUTE reads for each position, told in a tensor's terms and not a buffer's.

    Tap (i, j) of position (y, x) is `run_bytes` consecutive bytes, from byte `first_byte` of the pixel at
    `origin + (y, x)·stride + (i, j)·dilation`. A run may go on into the next pixels of its row, and bytes outside the
    tensor are `pad`. It is cut into words of `Target.columns` bytes, the last one perhaps shorter.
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


@dataclass(frozen=True)
class Placement:
    """Where an input or output tensor lies in memory, each row as `width` pixels of `Tensor.pixel_bytes`."""

    tensor: Tensor
    address: int
    row_step: int


@dataclass(frozen=True, eq=False)
class Schedule:
    """Memory from the program's base holds the instructions, then the weights, then tensors."""

    instructions: NDArray[np.uint8]  # one in each row
    weights: NDArray[np.uint8]
    memory_bytes: int
    placements: tuple[Placement, ...]
    scans: tuple[Scan, ...]
    work: NDArray[np.void]  # a WORK record for each instruction


@dataclass(frozen=True, eq=False)
class Program:
    network: Network
    target: Target
    schedule: Schedule
    host: str = ""  # the host's side of a run as JSON, if the model or the user stated it

    def __repr__(self) -> str:
        return f"<Program: {len(self.network.layer_names)} layers, for {self.target.lanes} lanes>"
