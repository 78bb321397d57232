"""An ONNX tensor while it is being read: a sum, and where in it each of the tensor's elements lies."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Piece, Reals, Sum
from spikedet.compiler.refusal import UnsupportedError
from spikedet.compiler.resample import PositionRun, assemble, find_runs

MOST_PIECES = 256
TANGLED = "its input mixes channels with positions. Keep tensors as N×C×H×W between the layers."


def as_planes(sides: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the channels, height and width of a tensor's sides without the batch. A sequence is one row."""
    channels, *others = sides
    height, width = (1, 1, *others)[-2:]
    return channels, height, width


@dataclass(frozen=True)
class Margin:
    """An explicit padding, kept for a convolution or pool to take over."""

    pads: tuple[int, ...]  # They are in the order top, left, bottom, right.
    fill: float


@dataclass(frozen=True, eq=False)
class Operand:
    sum: Sum
    shape: tuple[int, ...]
    order: NDArray[np.int32] | None = None  # This is each element's flat index in the sum. A mere reshaping has none.
    margin: Margin | None = None

    @classmethod
    def of(cls, total: Sum) -> Operand:
        return cls(total, (1, total.channels, *total.size))

    @classmethod
    def arranged(cls, total: Sum, order: NDArray[np.int32]) -> Operand:
        """Where the order only picks whole channels, as a split or a shuffle does, the sum takes it over."""
        plane = math.prod(total.size)
        if order.size % plane == 0:
            planes = order.reshape(-1, plane)
            channels = (planes[:, 0] // plane).astype(np.intp)
            if (planes - np.arange(plane, dtype=np.int32) == (channels * plane).astype(np.int32)[:, None]).all():
                repeats = len(np.unique(channels)) < len(channels)
                if total.is_view or not repeats:
                    return cls(total.select(channels), order.shape)
        return cls(total, order.shape, order)

    @property
    def is_map(self) -> bool:
        return self.order is None and self.shape == (1, self.sum.channels, *self.sum.size)

    def indices(self) -> NDArray[np.int32]:
        return (
            np.arange(math.prod(self.shape), dtype=np.int32).reshape(self.shape) if self.order is None else self.order
        )

    def without_margin(self, name: str) -> Operand:
        if self.margin is None:
            return self
        geometry = ConvGeometry(origin=(-self.margin.pads[0], -self.margin.pads[1]))
        return Operand.of(sums.shifted(self.sum, geometry, (self.shape[2], self.shape[3]), name, self.margin.fill))

    def per_channel(self, constant: NDArray) -> Reals:
        """Turn a constant that broadcasts against this tensor into one value for each channel of the sum."""
        if np.broadcast_shapes(self.shape, constant.shape)[-len(self.shape) :] != self.shape:
            raise UnsupportedError("its constant is larger than its input. Use one value for each channel.")
        if constant.size == 1:
            return np.full(self.sum.channels, constant.item(), float)
        spread = np.broadcast_to(constant.reshape(constant.shape[-len(self.shape) :]), self.shape)
        if self.is_map and constant.shape[-2:] == (1, 1):
            return spread[0, :, 0, 0].astype(float)
        channel = self.indices() // math.prod(self.sum.size)
        values = np.full(self.sum.channels, spread.flat[0], float)
        values[channel] = spread
        if (values[channel] != spread).any():
            raise UnsupportedError("its constant varies with the position. Use one value for each channel.")
        return values

    def as_map(self, name: str) -> Sum:
        """Return the sum whose channels, rows and columns are this tensor's."""
        if self.is_map or self.margin:
            return self.without_margin(name).sum
        if len(self.shape) not in (2, 3, 4) or self.shape[0] != 1:
            raise UnsupportedError(f"its input has shape {list(self.shape)}. Use N×C×H×W, exported with N = 1.")
        order = self.indices().reshape(as_planes(self.shape[1:]))
        channel, y, x = np.unravel_index(order, (self.sum.channels, *self.sum.size))
        row_runs = find_runs(y[0, :, 0], channel[0, :, 0].tolist())
        column_runs = find_runs(x[0, 0, :], channel[0, 0, :].tolist())
        if len(row_runs) * len(column_runs) > MOST_PIECES:
            raise UnsupportedError(TANGLED)
        view = sums.as_view(self.sum, name)
        pieces = []
        for down in row_runs:
            for across in column_runs:
                region = np.ix_(range(len(order)), down.positions, across.positions)
                part = _gather(view, channel[region], y[region], x[region], down, across, name)
                pieces.append(Piece(down.positions, across.positions, part))
        return assemble(pieces, name)

    def with_sum(self, total: Sum) -> Operand:
        return replace(self, sum=total)


def _gather(
    view: Sum, channel: NDArray, y: NDArray, x: NDArray, down: PositionRun, across: PositionRun, name: str
) -> Sum:
    """Pick channels that each step evenly through one channel of the view, from a corner of their own."""
    size = (len(down.positions), len(across.positions))
    corners, corner_of = np.unique(np.stack([y[:, 0, 0], x[:, 0, 0]], axis=1), axis=0, return_inverse=True)
    if (
        len(corners) > MOST_PIECES
        or (channel != channel[:, :1, :1]).any()
        or (y != y[:, :1, :1] + down.stride * np.arange(size[0])[:, None]).any()
        or (x != x[:, :1, :1] + across.stride * np.arange(size[1])).any()
    ):
        raise UnsupportedError(TANGLED)
    parts = []
    for index, (top, left) in enumerate(corners.tolist()):
        rows = np.flatnonzero(corner_of == index)
        geometry = ConvGeometry(stride=(down.stride, across.stride), origin=(top, left))
        parts.append((rows, sums.shifted(view.select(channel[rows, 0, 0]), geometry, size, name)))
    return sums.scatter(parts)
