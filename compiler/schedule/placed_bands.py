"""Gives a segment of bands its addresses in the spike buffer, and writes its instructions."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from spikedet.compiler.schedule.allocation import Claim, Space
from spikedet.compiler.schedule.assembler import Assembler
from spikedet.compiler.schedule.bands import Bands, WeightSet
from spikedet.compiler.schedule.memory import View
from spikedet.compiler.schedule.stages import Stage
from spikedet.spec.isa import Op
from spikedet.spec.network import Tensor


@dataclass(frozen=True)
class PlacedBands:
    bands: Bands
    bases: Mapping[Tensor, int]
    whole: Collection[Tensor]
    loaded: Sequence[Tensor]
    prefetch: bool
    needs_plain_rows = False

    @property
    def results(self) -> Sequence[Tensor]:
        return self.bands.results

    def emit(self, assembler: Assembler) -> None:
        bands = self.bands
        if bands.sweep > 1:
            for first in range(0, bands.count, bands.sweep):
                self._emit_sweep(assembler, range(first, first + bands.sweep))
            return
        if bands.count > 1 and bands.weight_bytes <= assembler.target.weight_buffer_bytes:
            assembler.hold_weights()
        for band in range(bands.count):
            views = {tensor: self._view(tensor, band) for tensor in bands.demands}
            missing = list(self.loaded)
            for stage in bands.stages:
                for source in [source for source in missing if source in stage.sources]:
                    self._transfer(assembler, Op.LOAD_SPIKES, stage, source, self._rows(source, band), views)
                    missing.remove(source)
                groups = [(writer, group) for writer in stage.writers for group in writer.groups]
                turned = len(bands.stages) == 1 and band % 2  # so that a band starts with the weights that are there
                self._compute(assembler, stage, groups[::-1] if turned else groups, band, views)
                self._store(assembler, stage, self._rows(stage.tensor, band), views)

    def _emit_sweep(self, assembler: Assembler, sweep: range) -> None:
        (stage,) = self.bands.stages
        output = {stage.tensor: self._view(stage.tensor, sweep.start, sweep.start // len(sweep))}
        for index, groups in enumerate(self.bands.weight_sets):
            assembler.hold_weights()
            for band in sweep:
                views = {source: self._view(source, band) for source in self.bands.sources} | output
                for source in self.loaded:
                    rows = self._rows(source, band)
                    if source in self.whole:
                        rows = rows if index == 0 else range(0)
                    elif band == sweep.start:
                        rows = range(int(self.bands.demands[source].oldest[band]), rows.stop)
                    self._transfer(assembler, Op.LOAD_SPIKES, stage, source, rows, views)
                self._compute(assembler, stage, groups, band, views)
                if groups is self.bands.weight_sets[-1]:
                    self._store(assembler, stage, self._rows(stage.tensor, band), views)

    def _rows(self, tensor: Tensor, band: int) -> range:
        return range(*self.bands.demands[tensor].done[band : band + 2].tolist())

    def _view(self, tensor: Tensor, band: int, turn: int | None = None) -> View:
        """A ring that carries no rows over starts afresh in each band, and has two halves if it prefetches."""
        memory, demand, base = self.bands.memory, self.bands.demands[tensor], self.bases[tensor]
        if tensor in self.whole:
            return memory.view(tensor, base, range(tensor.height))
        spare = self.bands.spare_rows.get(tensor, 0) * self.prefetch
        if demand.carried:
            return memory.view(tensor, base, range(demand.ring_rows + spare))
        first = int(demand.done[band])
        base += (band if turn is None else turn) % 2 * spare * memory.row_step[tensor]
        return memory.view(tensor, base, range(first, first + demand.ring_rows))

    def _compute(
        self, assembler: Assembler, stage: Stage, groups: WeightSet, band: int, views: dict[Tensor, View]
    ) -> None:
        part = self._rows(stage.tensor, band), range(stage.tensor.width)
        for writer, group in groups:
            assembler.compute(writer, group, part, views[stage.tensor], lambda scan, _: views[scan.source])

    def _store(self, assembler: Assembler, stage: Stage, rows: range, views: dict[Tensor, View]) -> None:
        if stage.tensor in assembler.memory.addresses:
            self._transfer(assembler, Op.STORE_SPIKES, stage, stage.tensor, rows, views)

    def _transfer(
        self, assembler: Assembler, op: Op, stage: Stage, tensor: Tensor, rows: range, views: dict[Tensor, View]
    ) -> None:
        assembler.transfer(op, tensor, (rows, range(tensor.width)), views[tensor], stage.writers[0].index)


def place(bands: Bands, whole: Sequence[Tensor], residents: Mapping[Tensor, int], prefetch: bool) -> PlacedBands | None:
    """Residents stay where they are. Rings that face memory get banks of their own where that is possible."""
    memory, always = bands.memory, (1 - len(bands.stages), 0)
    staying = {tensor: residents[tensor] for tensor in whole if tensor in residents}
    loaded = [tensor for tensor in bands.sources if tensor not in staying]
    rings = {
        tensor: Claim(size + prefetch * bands.spare_rows[tensor] * memory.row_step[tensor], *always)
        for tensor, size in bands.ring_bytes.items()
        if tensor not in whole
    }
    claims = {tensor: Claim(memory.buffer_bytes[tensor], *always) for tensor in whole} | rings | bands.inner_claims
    largest_first = sorted((each for each in claims if each not in staying), key=lambda each: -claims[each].size)
    for order in (sorted(largest_first, key=lambda each: each not in rings), largest_first):
        space, bases = Space(memory.target.spike_buffer_bytes, memory.target.spike_bank_bytes), dict(staying)
        for tensor, base in staying.items():
            space.take(base, claims[tensor])
        for tensor in order:
            if (found := space.find(claims[tensor])) is None:
                break
            bases[tensor] = found
            space.take(found, claims[tensor], shunned=tensor in rings and order is not largest_first)
        else:
            return PlacedBands(bands, bases, whole, loaded, prefetch)
    return None
