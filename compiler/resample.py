"""Maps whose positions do not all read alike, such as an upsampling, cut into regular pieces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Indices, Piece, Reals, Sum

LONGEST_PERIOD = 32
MOST_PIECES = 100  # Past this, rows and columns are resampled one after the other.
PATTERN_STEPS = 2**12  # Weights that agree to this are the same, since onnxruntime finds them in float32.


@dataclass(frozen=True)
class PositionRun:
    """Evenly spaced positions along an axis, which read the source from `origin` on, `stride` apart."""

    positions: range
    origin: int
    stride: int


@dataclass(frozen=True, eq=False)
class AxisWeights:
    """Holds, for each position along an axis, where its first tap reads and the weights of its taps."""

    origins: Indices
    weights: Sequence[Reals]
    dilation: int = 1

    @classmethod
    def unchanged(cls, length: int) -> "AxisWeights":
        return cls(np.arange(length), [np.ones(1)] * length)

    @classmethod
    def from_matrix(cls, matrix: Reals) -> "AxisWeights":
        """Read them from the weight that each position (a row) gives to each source position."""
        taps = [np.flatnonzero(np.abs(row) * PATTERN_STEPS >= 0.5) for row in matrix]
        weights = [row[used[0] : used[-1] + 1] for row, used in zip(matrix, taps, strict=True)]
        return cls(np.array([used[0] for used in taps]), weights)

    def runs(self) -> list[PositionRun]:
        patterns = [(np.rint(taps / np.abs(taps).max() * PATTERN_STEPS) * 1.0).tobytes() for taps in self.weights]
        totals = [round(float(taps.sum()) * PATTERN_STEPS) for taps in self.weights]
        return find_runs(self.origins, list(zip(patterns, totals, strict=True)))


def find_runs(origins: Indices, kinds: Sequence[object]) -> list[PositionRun]:
    """Find few runs that cover all positions, each within one kind."""
    best = _runs_in(range(len(kinds)), origins, kinds)
    for period in range(2, LONGEST_PERIOD + 1):
        if period >= len(best):
            break
        found = [run for phase in range(period) for run in _runs_in(range(phase, len(kinds), period), origins, kinds)]
        best = min(best, found, key=len)
    return best


def _runs_in(positions: range, origins: Indices, kinds: Sequence[object]) -> list[PositionRun]:
    runs = []
    while positions:
        first, count = positions[0], 1
        stride = max(int(origins[positions[:2][-1]] - origins[first]), 0)
        for position in positions[1:]:
            if kinds[position] != kinds[first] or origins[position] != origins[first] + count * stride:
                break
            count += 1
        runs.append(PositionRun(positions[:count], int(origins[first]), stride if count > 1 else 1))
        positions = positions[count:]
    return runs


def resample(total: Sum, rows: AxisWeights, columns: AxisWeights, name: str) -> Sum:
    """Apply one linear map to every channel's rows and another to its columns."""
    row_runs, column_runs = rows.runs(), columns.runs()
    if len(row_runs) * len(column_runs) > MOST_PIECES and min(len(row_runs), len(column_runs)) > 1:
        taller = resample(total, rows, AxisWeights.unchanged(total.size[1]), name)
        return resample(taller, AxisWeights.unchanged(taller.size[0]), columns, name)
    view = sums.as_view(total, name)
    pieces = []
    for down in row_runs:
        for across in column_runs:
            kernel = np.outer(rows.weights[down.positions[0]], columns.weights[across.positions[0]])
            geometry = ConvGeometry(
                (kernel.shape[0], kernel.shape[1]),
                (down.stride, across.stride),
                (rows.dilation, columns.dilation),
                (down.origin, across.origin),
            )
            if (kernel == kernel[0, 0]).all():
                kernel = kernel[:1, :1]
            weights = np.broadcast_to(kernel, (view.channels, 1, *kernel.shape))
            part = sums.convolve(view, weights, geometry, (len(down.positions), len(across.positions)), name)
            pieces.append(Piece(down.positions, across.positions, part))
    return assemble(pieces, name)


def assemble(pieces: Sequence[Piece], name: str) -> Sum:
    if len(pieces) == 1:
        return pieces[0].sum
    size = (max(piece.ys[-1] for piece in pieces) + 1, max(piece.xs[-1] for piece in pieces) + 1)
    return sums.store(name, size, pieces)
