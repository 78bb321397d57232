"""Counts the accumulates of depthwise terms and gates: each spike, times the taps that meet it.

That number of taps is a row's times a column's, so one look at each byte is enough.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels.counting import TapHits, count_spikes
from spikedet.sim.kernels.plan import Plan
from spikedet.sim.kernels.simd import LANE_BYTES, SimdKernels
from spikedet.spec.counts import Column
from spikedet.spec.network import Layer, Pair, Tensor, Term
from spikedet.support.alignment import round_up


class TapCoverage(NamedTuple):
    """Says how often the taps of a layer's term or gate meet each row and each column of some channels."""

    source: Tensor
    first_channel: int
    channels: int
    rows: Column
    columns: Column
    pad_spikes: int = 0  # that they meet outside

    @property
    def everywhere(self) -> int | None:
        """Return how often the taps meet a value, if that is the same for all."""
        even = (self.rows == self.rows[0]).all() and (self.columns == self.columns[0]).all()
        return int(self.rows[0] * self.columns[0]) if even else None


def tap_coverages(layer: Layer) -> Iterator[TapCoverage]:
    for term in (term for term in layer.terms if term.depthwise):
        rows, columns = (_hits(term, axis, layer.size) for axis in (0, 1))
        outside = layer.size[0] * layer.size[1] * term.kernel[0] * term.kernel[1] - int(rows.sum() * columns.sum())
        pad_spikes = outside * term.channels * int(term.pad).bit_count()
        yield TapCoverage(term.source, term.first_channel, term.channels, rows, columns, pad_spikes)
    if layer.gate:
        rows, columns = (np.ones(side, np.int64) for side in layer.size)
        yield TapCoverage(layer.gate.source, layer.gate.first_channel, layer.channels, rows, columns)


def _hits(term: Term, axis: int, size: Pair) -> Column:
    side = (term.source.height, term.source.width)[axis]
    starts = term.origin[axis] + np.arange(size[axis]) * term.stride[axis]
    places = np.add.outer(starts, np.arange(term.kernel[axis]) * term.dilation[axis])
    return np.bincount(places[(places >= 0) & (places < side)], minlength=side)


def plan_coverage(plan: Plan, simd: SimdKernels, coverage: TapCoverage, stored: NDArray[np.uint8], tally: int) -> None:
    """Add the spikes that the taps meet inside the source to a 64-bit count at `tally`. No layer waits for that."""
    source, vector_bytes = coverage.source, LANE_BYTES * simd.lanes
    hits = np.zeros(round_up(stored[0].size, vector_bytes), np.int16)
    pixels = hits[: stored[0].size].reshape(source.width, source.value_bytes, source.channels)
    pixels[..., coverage.first_channel : coverage.first_channel + coverage.channels] = coverage.columns[:, None, None]
    vectors = hits.reshape(-1, vector_bytes)
    met = np.flatnonzero(vectors.any(axis=1))
    byte_hits = np.ascontiguousarray(vectors[met].reshape(len(met), vector_bytes // 2, 2).swapaxes(1, 2))
    call = plan.call(
        count_spikes,
        source=stored,
        row_bytes=stored[0].size,
        hits=TapHits(coverage.rows, met * vector_bytes, len(met), byte_hits),
        tally=tally,
        method=simd.words,
        lanes=simd.lanes,
    )
    plan.add([call], [range(source.height)], 0, awaited=False)
