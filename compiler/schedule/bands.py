"""Runs several stages together, band of rows by band of rows, so that the tensors between them stay on chip.

Each tensor lives in a ring just tall enough for the rows that a band still needs. Nothing is computed twice.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.schedule.allocation import Claim, allocate
from spikedet.compiler.schedule.assembler import Assembler
from spikedet.compiler.schedule.memory import MemoryMap, View
from spikedet.compiler.schedule.stages import Stage
from spikedet.spec.isa import Op
from spikedet.spec.network import Tensor

Rows = NDArray[np.int64]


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


@dataclass(frozen=True)
class Bands:
    stages: Sequence[Stage]
    count: int
    demands: dict[Tensor, Demand]
    needed_later: frozenset[Tensor]
    memory: MemoryMap
    residents: Mapping[Tensor, View] = field(default_factory=dict)  # whole tensors that outlive the segment on chip

    @cached_property
    def loaded(self) -> list[Tensor]:
        written = {stage.tensor for stage in self.stages}
        return [tensor for tensor in self.demands if tensor not in written and tensor not in self.residents]

    @cached_property
    def stored(self) -> list[Tensor]:
        written = (stage.tensor for stage in self.stages)
        return [tensor for tensor in written if tensor in self.needed_later and tensor not in self.residents]

    @property
    def repeats(self) -> int:
        return self.count

    @property
    def tensor_traffic(self) -> int:
        return sum(map(self.memory.tensor_bytes, self.loaded + self.stored))

    @cached_property
    def claims(self) -> dict[Tensor, Claim]:
        always = (1 - len(self.stages), 0)
        return {
            tensor: Claim(
                demand.ring_rows * self.memory.row_step[tensor],
                *(always if demand.carried else (demand.first, demand.last)),
            )
            for tensor, demand in self.demands.items()
            if tensor not in self.residents
        }

    def might_fit(self) -> bool:
        """Quicker than `fits`, but blind to the gaps between rings."""
        live = np.zeros(len(self.stages), np.int64)
        for size, first, last in self.claims.values():
            live[-last : 1 - first] += size
        return bool(live.max() <= self.memory.target.spike_buffer_bytes)

    def fits(self) -> bool:
        room = min((view.base for view in self.residents.values()), default=self.memory.target.spike_buffer_bytes)
        return allocate(self.claims, self.memory.target.columns)[1] <= room

    def emit(self, assembler: Assembler) -> None:
        bases, _ = allocate(self.claims, self.memory.target.columns)
        if self.count > 1:
            assembler.clear_weights()  # weights that fit the buffer then lie side by side, and load once
        for band in range(self.count):
            self._emit_band(assembler, band, bases)

    def _emit_band(self, assembler: Assembler, band: int, bases: dict[Tensor, int]) -> None:
        views = dict(self.residents)

        def enter(tensor: Tensor) -> tuple[range, range]:
            demand = self.demands[tensor]
            rows = range(*demand.done[band : band + 2].tolist())
            if tensor not in self.residents:
                first = 0 if demand.carried else rows.start
                views[tensor] = self.memory.view(tensor, bases[tensor], range(first, first + demand.ring_rows))
            return rows, range(tensor.width)

        for stage in self.stages:
            layer = stage.writers[0].index
            for source in stage.sources:
                if source not in views:
                    assembler.transfer(Op.LOAD_SPIKES, source, enter(source), views[source], layer)
            part = enter(stage.tensor)
            assembler.compute(stage, part, views[stage.tensor], lambda scan, _: views[scan.source])
            if stage.tensor in self.stored:
                assembler.transfer(Op.STORE_SPIKES, stage.tensor, part, views[stage.tensor], layer)


def band_counts(height: int) -> list[int]:
    return sorted({min(1 << power, height) for power in range(height.bit_length() + 1)})


def grow(stages: Sequence[Stage], count: int, needed_later: frozenset[Tensor], memory: MemoryMap) -> Iterator[Bands]:
    """Ever longer segments that end with the last stage, for as long as they might fit the spike buffer."""
    demands: dict[Tensor, Demand] = {}
    for back, stage in enumerate(reversed(stages)):
        if stage.tensor in demands:
            demands[stage.tensor] = demands[stage.tensor]._replace(first=-back)
        else:
            even = -(-stage.tensor.height * np.arange(count + 1) // count)
            demands[stage.tensor] = Demand.of(even, even[:-1], -back, -back)
        for source, done, oldest in _reads(stage, demands[stage.tensor].done):
            if known := demands.get(source):
                done, oldest = np.maximum(done, known.done), np.minimum(oldest, known.oldest)
            demands[source] = Demand.of(done, oldest, -back, known.last if known else -back)
        bands = Bands(stages[len(stages) - 1 - back :], count, dict(demands), needed_later, memory)
        if not bands.might_fit():
            return
        yield bands


def _reads(stage: Stage, done: Rows) -> Iterator[tuple[Tensor, Rows, Rows]]:
    """For each footprint: the source rows that must exist by the end of each band, and the first that it reads."""
    for writer in stage.writers:
        layer = writer.layer
        positions = np.minimum(np.maximum(-((layer.origin[0] - done) // layer.step[0]), 0), layer.size[0])
        for source, (origin, _), (stride, _), (reach, _) in writer.footprints:
            first = origin + positions * stride
            needed = np.minimum(np.maximum(first + (reach - stride), 0), source.height) * (positions > 0)
            needed[-1] = source.height  # rows that nothing reads are computed all the same
            yield source, needed, np.where(positions[:-1] < layer.size[0], np.maximum(first[:-1], 0), source.height)
