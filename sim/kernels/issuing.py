"""The kernel that finds the time at which each instruction issues."""

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band
from spikedet.spec.timing import ISSUE_CYCLES

# One row of the timeline for each instruction. `fetch` is 0 unless it opens a chunk; the other three are 0 or 1.
TIMELINE = ("fetch", "waits_for_array", "waits_for_dma", "computes")


def issue_in_order(band: Band, timeline: Value, durations: Value, decoding: Value, issues: Value) -> None:
    """Follow the recurrence of spec.timing over the band's instructions."""
    builder = band.builder
    now, array_free, dma_free = (Variable(builder.constant(0)) for _ in range(3))
    for index in builder.range(band.rows):
        fetch, for_array, for_dma, computes = (timeline + index * (4 * len(TIMELINE))).load_words(len(TIMELINE), 32)
        with builder.when(fetch > 0):
            now.set(now.maximum(dma_free) + fetch)
        issue = (now + decoding).maximum(dma_free.where(for_dma > 0, 0)).maximum(array_free.where(for_array > 0, 0))
        (issues + index * 8).store(issue)
        end = issue + (durations + index * 8).load()
        array_free.set(end.where(computes > 0, array_free))
        dma_free.set(dma_free.where(computes > 0, end))
        now.set(issue + ISSUE_CYCLES)
