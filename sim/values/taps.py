"""Counts the accumulates of depthwise terms and gates: each spike, times the taps that meet it.

That number of taps is a row's times a column's, so one look at each byte is enough.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band, Plan
from spikedet.sim.values.products import LANE_BYTES, Method, Products
from spikedet.spec.counts import Column
from spikedet.spec.network import Layer, Pair, Tensor, Term
from spikedet.support.alignment import round_up


class Meeting(NamedTuple):
    """How often the taps of a layer's term or gate meet each row and each column of some channels."""

    source: Tensor
    first_channel: int
    channels: int
    rows: Column
    columns: Column
    pad_spikes: int = 0  # that they meet outside

    @property
    def everywhere(self) -> int | None:
        """How often they meet a value, if that is the same for all."""
        even = (self.rows == self.rows[0]).all() and (self.columns == self.columns[0]).all()
        return int(self.rows[0] * self.columns[0]) if even else None


def meetings(layer: Layer) -> Iterator[Meeting]:
    for term in (term for term in layer.terms if term.depthwise):
        rows, columns = (_hits(term, axis, layer.size) for axis in (0, 1))
        outside = layer.size[0] * layer.size[1] * term.kernel[0] * term.kernel[1] - int(rows.sum() * columns.sum())
        pad_spikes = outside * term.channels * int(term.pad).bit_count()
        yield Meeting(term.source, term.first_channel, term.channels, rows, columns, pad_spikes)
    if layer.gate:
        rows, columns = (np.ones(side, np.int64) for side in layer.size)
        yield Meeting(layer.gate.source, layer.gate.first_channel, layer.channels, rows, columns)


def _hits(term: Term, axis: int, size: Pair) -> Column:
    side = (term.source.height, term.source.width)[axis]
    starts = term.origin[axis] + np.arange(size[axis]) * term.stride[axis]
    places = np.add.outer(starts, np.arange(term.kernel[axis]) * term.dilation[axis])
    return np.bincount(places[(places >= 0) & (places < side)], minlength=side)


def plan_meeting(plan: Plan, products: Products, meeting: Meeting, stored: NDArray[np.uint8], tally: int) -> None:
    """Its spikes inside the source will be added to a 64-bit count at `tally`. No layer waits for that."""
    source, vector_bytes = meeting.source, LANE_BYTES * products.lanes
    hits = np.zeros(round_up(stored[0].size, vector_bytes), np.int16)
    pixels = hits[: stored[0].size].reshape(source.width, source.value_bytes, source.channels)
    pixels[..., meeting.first_channel : meeting.first_channel + meeting.channels] = meeting.columns[:, None, None]
    vectors = hits.reshape(-1, vector_bytes)
    met = np.flatnonzero(vectors.any(axis=1))
    call = plan.call(
        count_spikes,
        source=stored,
        row_bytes=stored[0].size,
        row_hits=meeting.rows,
        offsets=met * vector_bytes,
        vectors=len(met),
        byte_hits=np.ascontiguousarray(vectors[met].reshape(len(met), vector_bytes // 2, 2).swapaxes(1, 2)),
        tally=tally,
        method=products.words,
        lanes=products.lanes,
    )
    plan.add([call], [range(source.height)], 0, awaited=False)


def count_spikes(
    band: Band,
    source: Value,
    row_bytes: Value,
    row_hits: Value,
    offsets: Value,
    vectors: Value,
    byte_hits: Value,
    tally: Value,
    *,
    method: Method,
    lanes: int,
) -> None:
    """`byte_hits` has, for the vector at each of a row's `offsets`, those of its even bytes, then of its odd ones."""
    code, vector_bytes = band.code, LANE_BYTES * lanes
    total = Variable(code.constant(0, 64, lanes))
    for row in code.range(band.rows):
        hits, halves = (row_hits + row * 8).load(), [Variable(code.constant(0, 32, lanes)) for _ in range(2)]
        for index in code.range(vectors.where(hits > 0, 0)):
            spikes = (source + row * row_bytes + (offsets + index * 8).load()).load(8, vector_bytes).bit_count()
            for odd, half in enumerate(halves):
                weights = (byte_hits + (index * 2 + odd) * vector_bytes).load(32, lanes)
                half.set(method.add(half, (spikes.view(16) >> 8 * odd & 255).view(32), weights))
        total.set(total + (halves[0] + halves[1]).resize(64) * hits.resize(32))
    (band.scratch + tally).increase(total.reduce("add"))
