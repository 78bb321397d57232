"""Runs several stages together, band of rows by band of rows, so that the tensors between them stay on chip.

Each tensor lives in a ring just tall enough for the rows that a band still needs. Nothing is computed twice.

A single stage whose weights overflow their buffer can run in *sweeps* instead. The buffer then holds one set of its
outputs' weights while several bands of input stream past, and the same bands stream past again for the next set.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.schedule.allocation import Claim
from spikedet.compiler.schedule.memory import MemoryMap
from spikedet.compiler.schedule.split_layers import Group
from spikedet.compiler.schedule.stages import Stage, Writer
from spikedet.spec.network import Tensor

BANDS_IN_A_SWEEP = (2, 4, 8, 16)
WEIGHTS_KEPT_AT_A_TURN = 0.6  # the share of the weight buffer that still serves when a stage turns its groups round
FUSED_WAIT = 0.5  # the share of a transfer's time that the other stages of a segment do not hide

Rows = NDArray[np.int64]
WeightSet = list[tuple[Writer, Group]]


class Demand(NamedTuple):
    """What the stages of a segment ask of one tensor. Steps count back from the last stage, which is 0."""

    done: Rows  # rows that exist before each band, and after the last
    oldest: Rows  # the first row that each band touches
    ring_rows: int
    carried: bool  # a band reads rows of an earlier one, so the ring is never free
    first: int
    last: int

    @classmethod
    def of(cls, done: Rows, oldest: Rows, first: int, last: int) -> Demand:
        oldest = np.minimum(oldest, done[:-1])
        return cls(done, oldest, int((done[1:] - oldest).max()), bool((oldest < done[:-1]).any()), first, last)


class Bands:
    """A segment's sizes and cost, whichever tensors turn out to be resident."""

    def __init__(
        self,
        stages: Sequence[Stage],
        demands: dict[Tensor, Demand],
        results: Sequence[Tensor],
        memory: MemoryMap,
        sweep: int = 1,
    ) -> None:
        self.stages, self.demands, self.memory = stages, demands, memory
        self.count = len(demands[stages[-1].tensor].oldest)
        self.sweep = sweep  # bands in a sweep
        self.results = results  # written here and needed afterwards
        written = {stage.tensor for stage in stages}
        self.sources = [tensor for tensor in demands if tensor not in written]
        self.weight_bytes = sum(stage.weight_bytes for stage in stages)

        # Rings that face memory are never lent to another tensor, so that their transfers can run beside any stage.
        self.ring_bytes = {tensor: self._ring_bytes(tensor) for tensor in (*self.sources, *results)}
        self.inner_claims = {
            tensor: Claim(
                self._ring_bytes(tensor), *((1 - len(stages), 0) if each.carried else (each.first, each.last))
            )
            for tensor, each in demands.items()
            if tensor not in self.ring_bytes
        }
        live = [0] * len(stages)
        for size, first, last in self.inner_claims.values():
            for step in range(first, last + 1):
                live[step] += size
        self.least_bytes = max(live) + sum(self.ring_bytes.values())

    def _ring_bytes(self, tensor: Tensor) -> int:
        return self.demands[tensor].ring_rows * self.memory.row_step[tensor]

    @cached_property
    def spare_rows(self) -> dict[Tensor, int]:
        """What a ring needs besides, for one band to move while another is computed."""
        spare = {}
        for tensor in self.ring_bytes:
            demand = self.demands[tensor]
            spare[tensor] = int(np.diff(demand.done).max()) if demand.carried else demand.ring_rows
        if self.count == self.sweep:
            spare |= dict.fromkeys(self.results if self.sweep > 1 else spare, 0)
        return spare

    def prefetch_bytes(self, whole: Collection[Tensor]) -> int:
        return sum(rows * self.memory.row_step[each] for each, rows in self.spare_rows.items() if each not in whole)

    @cached_property
    def weight_sets(self) -> list[WeightSet]:
        """The groups of the last stage, in runs whose weights fit their buffer together."""
        sets: list[WeightSet] = []
        room = 0
        for writer in self.stages[-1].writers:
            for group in writer.groups:
                size = sum(map(len, {each.block for each in group.passes}))
                if size > room:
                    sets.append([])
                    room = self.memory.target.weight_buffer_bytes
                sets[-1].append((writer, group))
                room -= size
        return sets

    @cached_property
    def fixed_cost(self) -> float:
        """Counts the weights' traffic and the start of each COMPUTE."""
        room = self.memory.target.weight_buffer_bytes
        reloaded = self.weight_bytes * (self.weight_bytes > room)
        if reloaded and len(self.stages) == 1 and self.sweep == 1:
            reloaded -= int(WEIGHTS_KEPT_AT_A_TURN * room)
        computes = self.count * sum(stage.pass_count for stage in self.stages)
        return self.weight_bytes + reloaded * (self.count // self.sweep - 1) + computes * self.memory.compute_cost

    def cost(self, loaded: list[Tensor], stored: list[Tensor], whole: Collection[Tensor], prefetch: bool) -> float:
        """Counts all traffic, and the time in which the array waits for tensors."""
        memory, total = self.memory, self.fixed_cost
        for tensor in (*loaded, *stored):
            swept = self.sweep > 1 and tensor in loaded and tensor not in whole
            waiting = 1 / self.count if prefetch or tensor in whole else FUSED_WAIT if len(self.stages) > 1 else 1
            once = memory.traffic[tensor] + waiting * memory.transfer_cycles[tensor] * memory.cycle_cost
            total += once * (len(self.weight_sets) if swept else 1)
        return total


def banded(stages: Sequence[Stage], leaves: Callable[[Tensor], bool], memory: MemoryMap) -> Iterator[Bands]:
    """Yields the segments that end with the last stage and are worth a thought. `leaves` tells their results."""
    last, room = stages[-1], memory.target.spike_buffer_bytes
    counts, fitted = _band_counts(last.tensor.height // last.row_unit), 0
    for count in counts:
        # In one band, a chain of single stages with resident tensors does all that a segment could.
        all_fit = True
        for bands in _grow(stages if count > 1 else stages[-1:], count, leaves, memory):
            if not (all_fit := bands.least_bytes <= room):
                break
            yield bands
        fitted += all_fit and count > 1 and bands.least_bytes <= room // 4
        if fitted:  # thinner bands would free little more
            break
    if last.weight_bytes > memory.target.weight_buffer_bytes:
        yield from (each for each in _sweeps(last, counts, leaves, memory) if each.least_bytes <= room)


def _band_counts(height: int) -> list[int]:
    counts = (unit << power for unit in (1, 3) for power in range(height.bit_length() + 1))
    return sorted({min(count, height) for count in counts})


def _grow(stages: Sequence[Stage], count: int, leaves: Callable[[Tensor], bool], memory: MemoryMap) -> Iterator[Bands]:
    """Yields ever longer segments that end with the last stage, until their weights cost more than fusion saves."""
    demands: dict[Tensor, Demand] = {}
    results, weight_bytes, saved = [], 0, 0.0
    for back, stage in enumerate(reversed(stages)):
        weight_bytes += stage.weight_bytes
        saved += 2 * memory.traffic[stage.tensor] * (back > 0)
        if back and weight_bytes > memory.target.weight_buffer_bytes and weight_bytes * (count - 1) > 2 * saved:
            return
        if stage.tensor in demands:
            demands[stage.tensor] = demands[stage.tensor]._replace(first=-back)
        else:
            even = -(-stage.tensor.height * np.arange(count + 1) // count)
            demands[stage.tensor] = Demand.of(even, even[:-1], -back, -back)
        if (unit := stage.row_unit) > 1:
            asked = demands[stage.tensor]
            done, oldest = -(-asked.done // unit) * unit, asked.oldest // unit * unit
            demands[stage.tensor] = Demand.of(done, oldest, asked.first, asked.last)
        for source, done, oldest in _reads(stage, demands[stage.tensor].done):
            if known := demands.get(source):
                done, oldest = np.maximum(done, known.done), np.minimum(oldest, known.oldest)
            demands[source] = Demand.of(done, oldest, -back, known.last if known else -back)
        results += [stage.tensor] * leaves(stage.tensor)
        yield Bands(stages[len(stages) - 1 - back :], dict(demands), tuple(results), memory)


def _sweeps(stage: Stage, counts: list[int], leaves: Callable[[Tensor], bool], memory: MemoryMap) -> Iterator[Bands]:
    """The output's ring holds all the bands of a sweep, since its channels are complete only after the last set."""
    for count in counts:
        sweeps = [sweep for sweep in BANDS_IN_A_SWEEP if count % sweep == 0]
        for bands in _grow([stage], count, leaves, memory) if sweeps else ():
            output = bands.demands[stage.tensor]
            for sweep in sweeps:
                taller = output._replace(ring_rows=int(np.diff(output.done[::sweep]).max()))
                yield Bands([stage], bands.demands | {stage.tensor: taller}, bands.results, memory, sweep)


def _reads(stage: Stage, done: Rows) -> Iterator[tuple[Tensor, Rows, Rows]]:
    """For each footprint: the source rows that must exist by the end of each band, and the first that it reads."""
    for writer in stage.writers:
        layer = writer.layer
        positions = np.minimum(np.maximum(-((layer.origin[0] - done) // layer.step[0]), 0), layer.size[0])
        walks = dict.fromkeys(
            (each.source, each.origin[0], each.stride[0], each.reach[0]) for each in writer.footprints
        )
        for source, origin, stride, reach in walks:
            first = origin + positions * stride
            needed = np.minimum(np.maximum(first + (reach - stride), 0), source.height) * (positions > 0)
            needed[-1] = source.height  # rows that nothing reads are computed all the same
            yield source, needed, np.where(positions[:-1] < layer.size[0], np.maximum(first[:-1], 0), source.height)
