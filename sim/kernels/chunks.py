"""The sizes of coded chunks, and the times at which instructions issue."""

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band
from spikedet.spec.codec import BLOCK_BEATS
from spikedet.spec.timing import ISSUE_CYCLES

# One row of the timeline for each instruction. `fetch` is 0 unless it opens a chunk; the other three are 0 or 1.
TIMELINE = ("fetch", "waits_for_array", "waits_for_dma", "computes")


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


def issue_in_order(band: Band, timeline: Value, durations: Value, decoding: Value, issues: Value) -> None:
    """Follow the recurrence of spec.timing over the band's instructions."""
    builder = band.builder
    now, array_free, dma_free = (Variable(builder.constant(0)) for _ in range(3))
    for index in builder.range(band.rows):
        fetch, for_array, for_dma, computes = (timeline + index * (8 * len(TIMELINE))).load_words(len(TIMELINE))
        ready = (now.maximum(dma_free) + fetch).where(fetch > 0, now) + decoding
        issue = ready.maximum(array_free * for_array).maximum(dma_free * for_dma)
        (issues + index * 8).store(issue)
        end = issue + (durations + index * 8).load()
        array_free.set(end.where(computes > 0, array_free))
        dma_free.set(dma_free.where(computes > 0, end))
        now.set(issue + ISSUE_CYCLES)
