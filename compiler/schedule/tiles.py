"""Runs one stage tile by tile, for when even single rows are too much for the spike buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from spikedet.compiler.schedule.allocation import RingCache
from spikedet.compiler.schedule.assembler import Assembler
from spikedet.compiler.schedule.memory import MemoryMap, View
from spikedet.compiler.schedule.split_layers import alignment_slack
from spikedet.compiler.schedule.stages import Footprint, Rectangle, Stage
from spikedet.spec.isa import Op
from spikedet.spec.network import Pair, Tensor
from spikedet.spec.program import Scan
from spikedet.support.alignment import round_up


@dataclass(frozen=True)
class Tiles:
    stage: Stage
    size: Pair
    memory: MemoryMap

    @property
    def stages(self) -> Sequence[Stage]:
        return (self.stage,)

    @property
    def loaded(self) -> Sequence[Tensor]:
        return self.stage.sources

    @property
    def stored(self) -> Sequence[Tensor]:
        return (self.stage.tensor,)

    @property
    def repeats(self) -> int:
        return -(-self.stage.tensor.height // self.size[0]) * -(-self.stage.tensor.width // self.size[1])

    @property
    def tensor_traffic(self) -> int:
        inputs = self._input_bytes()
        reloads = 1 if sum(inputs) <= self._input_room() else max(len(writer.groups) for writer in self.stage.writers)
        return self.memory.tensor_bytes(self.stage.tensor) + self.repeats * reloads * sum(inputs)

    def fits(self) -> bool:
        return max(self._input_bytes()) <= self._input_room()

    def _bytes(self, tensor: Tensor, height: int, width: int) -> int:
        """The most that a rectangle of this size takes, wherever it lies."""
        row_bytes = min(width, tensor.width) * tensor.pixel_bytes + alignment_slack(self.memory.target)
        return min(height, tensor.height) * row_bytes

    def _input_room(self) -> int:
        target = self.memory.target
        return target.spike_buffer_bytes - round_up(self._bytes(self.stage.tensor, *self.size), target.columns)

    def _input_bytes(self) -> list[int]:
        sizes = []
        for writer in self.stage.writers:
            positions = [-(-side // step) for side, step in zip(self.size, writer.layer.step, strict=True)]
            for together in writer.inputs:
                spans = [
                    (each.source, [(positions[a] - 1) * each.stride[a] + each.reach[a] for a in (0, 1)])
                    for each in together
                ]
                shortcut_gap = self.memory.target.columns * (len(spans) - 1)
                sizes.append(sum(self._bytes(source, *size) + shortcut_gap for source, size in spans))
        return sizes

    def emit(self, assembler: Assembler) -> None:
        tensor, (height, width) = self.stage.tensor, self.size
        assembler.clear_weights()
        for y, x in product(range(0, tensor.height, height), range(0, tensor.width, width)):
            self._emit_tile(assembler, (range(tensor.height)[y : y + height], range(tensor.width)[x : x + width]))

    def _emit_tile(self, assembler: Assembler, tile: Rectangle) -> None:
        memory, room, layer = self.memory, self._input_room(), self.stage.writers[0].index
        inputs = RingCache(range(room))

        def source_view(scan: Scan, positions: Rectangle) -> View:
            part = Footprint.of(scan).under(positions)
            if not all(part):
                return View(0, 0, 1)  # it reads only padding
            view = memory.view(scan.source, 0, *part)
            place, missing = inputs.fetch((scan.source, part), round_up(view.size, memory.target.columns))
            view = view._replace(base=place.start)
            if missing:
                assembler.transfer(Op.LOAD_SPIKES, scan.source, part, view, layer)
            return view

        output = memory.view(self.stage.tensor, room, *tile)
        assembler.compute(self.stage, tile, output, source_view)
        assembler.transfer(Op.STORE_SPIKES, self.stage.tensor, tile, output, layer)


def tilings(stage: Stage, memory: MemoryMap) -> Iterator[Tiles]:
    """For each of a range of widths, the tallest tiles that fit."""
    for width in _shrinking(stage.tensor.width):
        fitting = (tiles for h in _shrinking(stage.tensor.height) if (tiles := Tiles(stage, (h, width), memory)).fits())
        if tallest := next(fitting, None):
            yield tallest


def _shrinking(side: int) -> Iterator[int]:
    while side:
        yield side
        side = side * 3 // 4
