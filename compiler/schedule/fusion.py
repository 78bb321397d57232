"""Chooses which stages run together, and in how many bands or tiles, for the least memory traffic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from spikedet.compiler.schedule.bands import Bands, band_counts, grow
from spikedet.compiler.schedule.memory import MemoryMap
from spikedet.compiler.schedule.stages import Stage
from spikedet.compiler.schedule.tiles import Tiles, tilings
from spikedet.spec import isa, passes
from spikedet.spec.network import Tensor

MAX_FUSED_STAGES = 32

Segment = Bands | Tiles


def fuse(stages: Sequence[Stage], memory: MemoryMap) -> list[Segment]:
    """The cheapest way to cut the stages into consecutive segments, by dynamic programming."""
    needed_after = [frozenset(memory.outputs)]
    for stage in reversed(stages[1:]):
        needed_after.append(needed_after[-1].union(stage.sources))
    costs, endings = [0], []
    for end, needed_later in enumerate(reversed(needed_after), start=1):
        priced = (
            (costs[end - len(segment.stages)] + cost(segment), segment)
            for segment in _candidates(stages[max(end - MAX_FUSED_STAGES, 0) : end], needed_later, memory)
        )
        total, best = next(entry for entry in sorted(priced, key=lambda entry: entry[0]) if entry[1].fits())
        costs.append(total)
        endings.append(best)
    chosen: list[Segment] = []
    while endings:
        chosen.append(endings[-1])
        del endings[-len(chosen[-1].stages) :]
    return chosen[::-1]


def _candidates(stages: Sequence[Stage], needed_later: frozenset[Tensor], memory: MemoryMap) -> Iterator[Segment]:
    longest = 0
    for count in band_counts(stages[-1].tensor.height):
        # More bands never cost less, so they matter only for segments that did not fit in fewer.
        for bands in islice(grow(stages, count, needed_later, memory), longest, None):
            yield bands
            if bands.fits():
                longest = len(bands.stages)
        if longest == len(stages):
            break
    if not longest:
        yield from tilings(stages[-1], memory)


def cost(segment: Segment) -> int:
    """Bytes of memory traffic. The time that a COMPUTE takes to start counts as the bytes that it could move."""
    target = segment.memory.target
    weights = sum(stage.weight_bytes for stage in segment.stages)
    weight_loads = 1 if weights <= target.weight_buffer_bytes else segment.repeats
    computes = segment.repeats * sum(stage.pass_count for stage in segment.stages)
    start_bytes = isa.INSTRUCTION_BYTES + passes.DENSE_CYCLES[target.pipelined] * target.dram_bytes_per_cycle
    return segment.tensor_traffic + weights * weight_loads + computes * start_bytes
