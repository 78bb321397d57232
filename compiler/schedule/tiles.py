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
    needs_plain_rows = True  # a tile is no whole number of chunks

    @property
    def loaded(self) -> Sequence[Tensor]:
        return self.stage.sources

    @property
    def results(self) -> Sequence[Tensor]:
        return (self.stage.tensor,)

    def cost(self) -> float:
        """Counts bytes of traffic as Bands does."""
        stage, memory, inputs = self.stage, self.memory, sum(self._input_bytes())
        count = -(-stage.tensor.height // self.size[0]) * -(-stage.tensor.width // self.size[1])
        input_loads = 1 if inputs <= self._input_room() else max(len(writer.groups) for writer in stage.writers)
        weight_loads = 1 if stage.weight_bytes <= memory.target.weight_buffer_bytes else count
        tensors = memory.buffer_bytes[stage.tensor] + count * input_loads * inputs
        waiting = tensors / memory.target.dram_bytes_per_cycle * memory.cycle_cost
        return tensors + waiting + weight_loads * stage.weight_bytes + count * stage.pass_count * memory.compute_cost

    def fits(self) -> bool:
        return max(self._input_bytes()) <= self._input_room()

    def _bytes(self, tensor: Tensor, height: int, width: int) -> int:
        """The most that a rectangle of this size takes, wherever it lies."""
        row_bytes = min(width, tensor.width) * self.memory.pixel_bytes(tensor) + alignment_slack(self.memory.target)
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
        assembler.hold_weights()
        for y, x in product(range(0, tensor.height, height), range(0, tensor.width, width)):
            self._emit_tile(assembler, (range(tensor.height)[y : y + height], range(tensor.width)[x : x + width]))

    def _emit_tile(self, assembler: Assembler, tile: Rectangle) -> None:
        memory, room, layer = self.memory, self._input_room(), self.stage.writers[0].index
        inputs = RingCache(room)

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
        for writer in self.stage.writers:
            for group in writer.groups:
                assembler.compute(writer, group, tile, output, source_view)
        if self.stage.tensor in memory.addresses:
            assembler.transfer(Op.STORE_SPIKES, self.stage.tensor, tile, output, layer)


def tilings(stage: Stage, memory: MemoryMap) -> Iterator[Tiles]:
    """For each of a range of widths, the tallest tiles that fit."""
    for width in _shrinking(stage.tensor.width):
        heights = (count * stage.row_unit for count in _shrinking(stage.tensor.height // stage.row_unit))
        fitting = (tiles for h in heights if (tiles := Tiles(stage, (h, width), memory)).fits())
        if tallest := next(fitting, None):
            yield tallest


def _shrinking(side: int) -> Iterator[int]:
    while side:
        yield side
        side = side * 3 // 4
