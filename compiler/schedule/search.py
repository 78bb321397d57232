"""Chooses which stages run together, in how many bands, and which whole tensors stay on chip between them.

It is a beam search along the stages. After each one it keeps a few plans, which differ in their resident tensors, and
each later segment extends those that end where it starts. The work for a stage does not grow with the network.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from spikedet.compiler.schedule.bands import Bands, banded
from spikedet.compiler.schedule.memory import MemoryMap
from spikedet.compiler.schedule.placed_bands import PlacedBands, place
from spikedet.compiler.schedule.stages import Stage
from spikedet.compiler.schedule.tiles import Tiles, tilings
from spikedet.spec.network import Tensor

MAX_FUSED_STAGES = 16
EVICTION_RISKS = (0.0, 0.5, 1.0)  # one plan is kept for each guess at the share of its residents that will be evicted

Segment = PlacedBands | Tiles


@dataclass(frozen=True, eq=False)
class Plan:
    """The segments so far. `cost` is in bytes of memory traffic, with time counted as MemoryMap.cycle_cost."""

    cost: float = 0.0
    residents: Mapping[Tensor, int] = field(default_factory=dict)  # addresses in the spike buffer
    unsaved: frozenset[Tensor] = frozenset()  # residents that cost a store if they are evicted
    segment: Segment | None = None
    before: Plan | None = None


class Option(NamedTuple):
    """A way to extend a plan, which fits by its sizes but has no addresses yet."""

    before: Plan
    bands: Bands
    whole: tuple[Tensor, ...]  # on chip throughout, the most wanted first
    prefetch: bool
    cost: float
    kept: list[Tensor]  # those of `whole` that a later stage reads
    unsaved: frozenset[Tensor]


def cheapest_segments(stages: Sequence[Stage], memory: MemoryMap) -> list[Segment]:
    readers: dict[Tensor, list[int]] = defaultdict(list)
    for index, stage in enumerate(stages):
        for source in stage.sources:
            readers[source].append(index)
    plans = [[Plan()]]
    for end in range(1, len(stages) + 1):
        plans.append(_Extension(memory, readers, end).best(stages[max(end - MAX_FUSED_STAGES, 0) : end], plans))
    plan, segments = min(plans[-1], key=lambda each: each.cost), []
    while plan.segment and plan.before:
        segments.append(plan.segment)
        plan = plan.before
    return segments[::-1]


@dataclass(frozen=True)
class _Extension:
    """The search for plans that end just before stage `end`."""

    memory: MemoryMap
    readers: dict[Tensor, list[int]]
    end: int

    def best(self, stages: Sequence[Stage], plans: list[list[Plan]]) -> list[Plan]:
        options = [
            self._greedy_option(before, bands)
            for bands in banded(stages, self._leaves_segment, self.memory)
            for before in plans[self.end - len(bands.stages)]
        ]
        chosen = {option[:4]: plan for risk in EVICTION_RISKS for option, plan in self._first_to_fit(options, risk)}
        found = list(chosen.values())
        if not any(len(option.bands.stages) == 1 for option in options) or not found:
            before = min(plans[-1], key=self._cost_when_emptied)
            if tiles := min(tilings(stages[-1], self.memory), key=Tiles.cost, default=None):
                found.append(Plan(self._cost_when_emptied(before) + tiles.cost(), segment=tiles, before=before))
        return found

    def _next_read(self, tensor: Tensor) -> int | None:
        readers = self.readers[tensor]
        index = bisect_left(readers, self.end)
        return readers[index] if index < len(readers) else None

    def _leaves_segment(self, tensor: Tensor) -> bool:
        return tensor in self.memory.outputs or self._next_read(tensor) is not None

    def _cost_when_emptied(self, plan: Plan) -> float:
        return plan.cost + sum(self.memory.traffic[tensor] for tensor in plan.unsaved)

    def _greedy_option(self, before: Plan, bands: Bands) -> Option:
        """Residents that the segment reads come first, and then the tensors that will be read soonest."""
        wanted = [(0, tensor) for tensor in bands.sources if tensor in before.residents]
        others = dict.fromkeys((*before.residents, *bands.ring_bytes))
        for _, tensor in wanted:
            del others[tensor]
        wanted += [(next_read, tensor) for tensor in others if (next_read := self._next_read(tensor))]
        room, whole = self.memory.target.spike_buffer_bytes - bands.least_bytes, []
        for _, tensor in sorted(wanted, key=lambda entry: entry[0]):
            if (growth := self.memory.buffer_bytes[tensor] - bands.ring_bytes.get(tensor, 0)) <= room:
                whole.append(tensor)
                room -= growth
        return self._option(before, bands, tuple(whole), bands.prefetch_bytes(whole) <= room)

    def _option(self, before: Plan, bands: Bands, whole: tuple[Tensor, ...], prefetch: bool) -> Option:
        memory = self.memory
        loaded = [tensor for tensor in bands.sources if tensor not in whole or tensor not in before.residents]
        stored = [tensor for tensor in bands.results if tensor not in whole or tensor in memory.outputs]
        evicted = sum(memory.traffic[tensor] for tensor in before.unsaved.difference(whole))
        cost = before.cost + evicted + bands.cost(loaded, stored, whole, prefetch)
        kept = [tensor for tensor in whole if self._next_read(tensor)]
        unsaved = before.unsaved.union(bands.results).difference(stored).intersection(kept)
        return Option(before, bands, whole, prefetch, cost, kept, unsaved)

    def _first_to_fit(self, options: list[Option], risk: float) -> Iterator[tuple[Option, Plan]]:
        """Yields the best option that can be given addresses, if any. One that cannot tries again with less."""
        traffic, tie_breaker = self.memory.traffic, count()

        def ranked(option: Option) -> tuple[float, int, Option]:
            stores, loads = (sum(traffic[tensor] for tensor in each) for each in (option.unsaved, option.kept))
            return option.cost + risk * stores - (1 - risk) * loads, next(tie_breaker), option

        queue = sorted(map(ranked, options))
        while queue:
            option = heapq.heappop(queue)[-1]
            before, bands, whole, prefetch = option[:4]
            if segment := place(bands, whole, before.residents, prefetch):
                residents = {tensor: segment.bases[tensor] for tensor in option.kept}
                yield option, Plan(option.cost, residents, option.unsaved, segment, before)
                return
            if prefetch or whole:
                heapq.heappush(queue, ranked(self._option(before, bands, whole if prefetch else whole[:-1], False)))
