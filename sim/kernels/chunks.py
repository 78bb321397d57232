"""The kernel that finds the sizes of coded chunks."""

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band
from spikedet.spec.codec import BLOCK_BEATS


def size_chunks(band: Band, values: Value, beats: Value, sizes: Value, *, lanes: int, packing: int) -> None:
    """Find the two numbers of `codec.measure` for each chunk. The band is a range of chunks.

    `values` has a byte for each value, so a byte of the core's is `packing` bytes here.
    """
    builder, beat_bytes = band.builder, lanes * packing
    for index in builder.range(band.rows):
        chunk = band.first + index
        counts, flagged = Variable(builder.constant(0, 16, lanes)), Variable(builder.constant(0))
        for first in builder.range(beats, BLOCK_BEATS):
            start, left = values + (chunk * beats + first) * beat_bytes, beats - first
            block = Variable(builder.constant(0, 8 * packing, lanes))

            def count(address: Value, block: Variable = block) -> None:
                block.set(block + address.load(8 * packing, lanes).minimum(1, signed=False))

            with builder.when(left >= BLOCK_BEATS):
                for beat in range(BLOCK_BEATS):
                    count(start + beat * beat_bytes)
            for offset in builder.range((left * beat_bytes).where(left < BLOCK_BEATS, 0), beat_bytes):
                count(start + offset)
            # Turning the counts back by a lane for each block is the same as turning the bytes on.
            counts.set((counts + block).take([*range(1, lanes), 0]))
            flagged.set(flagged + (block.reduce("or") > 0))
        (sizes + chunk * 16).store(flagged + counts.reduce("smax") + 1)
        (sizes + chunk * 16 + 8).store(flagged * lanes + counts.reduce("add"))
