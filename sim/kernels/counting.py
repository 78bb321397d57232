"""The kernel that counts a tensor's spikes, each as often as taps meet it."""

from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.simd import LANE_BYTES, MultiplyAdd


class TapHits(NamedTuple, Generic[Word]):
    """Taps meet a byte as often as the product of its entries in `rows` and in `bytes`."""

    rows: Word
    offsets: Word  # of the vectors in a row that any tap meets
    vectors: Word
    bytes: Word  # for each of those vectors, its even bytes and then its odd ones


def count_spikes(
    band: Band, source: Value, row_bytes: Value, hits: TapHits[Value], tally: Value, *, method: MultiplyAdd, lanes: int
) -> None:
    """Add the count to the 64-bit number at the offset `tally` in scratch memory."""
    builder, vector_bytes = band.builder, LANE_BYTES * lanes
    total = Variable(builder.constant(0, 64, lanes))
    for row in builder.range(band.rows):
        row_hits, halves = (hits.rows + row * 8).load(), [Variable(builder.constant(0, 32, lanes)) for _ in range(2)]
        for index in builder.range(hits.vectors.where(row_hits > 0, 0)):
            spikes = (source + row * row_bytes + (hits.offsets + index * 8).load()).load(8, vector_bytes).bit_count()
            for odd, half in enumerate(halves):
                weights = (hits.bytes + (index * 2 + odd) * vector_bytes).load(32, lanes)
                half.set(method.add(half, (spikes.view(16) >> 8 * odd & 255).view(32), weights))
        total.set(total + (halves[0] + halves[1]).resize(64) * row_hits.resize(32))
    (band.scratch + tally).increase(total.reduce("add"))
