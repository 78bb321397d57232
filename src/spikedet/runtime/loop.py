"""The one loop: every tile of every item goes through a back end, and a task makes the item's prediction."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spikedet.report.results import Frame
from spikedet.runtime.models import Model
from spikedet.sim.backend import Step
from spikedet.sim.energy import Cost
from spikedet.support.errors import SpikedetError
from spikedet.support.text import valid_text
from spikedet.sw.sources.source import Inputs, Item, Shape
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.task import Prediction, Task

OnStep = Callable[[Tile, Step], object]
OnAdvance = Callable[[float], object]
"""It hears how many items are done. Unreadable ones count, and so does the finished share of the current one."""


@dataclass(frozen=True, eq=False)
class ItemResult:
    item: Item
    prediction: Prediction
    cost: Cost | None
    measured: Counter[str]

    @property
    def frame(self) -> Frame:
        """This is what users and reports are given. Unlike the item, it holds no pixels."""
        item, prediction = self.item, self.prediction
        assert self.cost
        return Frame(
            valid_text(item.name), len(prediction), self.cost, item.tile_count, self.measured, item.span, prediction
        )


def run_items(
    model: Model,
    task: Task,
    inputs: Inputs,
    on_advance: OnAdvance = lambda done: None,
    listeners: Sequence[OnStep] = (),
) -> Iterator[ItemResult]:
    """Only one tile is held at a time, so memory grows neither with the items nor with their size."""
    for item, tiles in _tiles_by_item(inputs, model.shape, on_advance):
        parts, cost, measured = [], None, Counter[str]()
        last_step = None
        for tile in tiles:
            if tile.time_step == 0:
                model.backend.reset()
            elif tile.time_step == last_step and model.has_state:
                raise SpikedetError(
                    f"{item.name} takes {item.tile_count} tiles, and a program has one state, which they would share. "
                    "Give --resize letterbox, or pictures of the program's own size."
                )
            last_step = tile.time_step
            step = model.backend.run(tile.frame)
            for listener in listeners:
                listener(tile, step)
            parts.append(task.decode(step.outputs, tile, item))
            measured.update(step.measured)
            if step.counts:
                cost = cost + model.cost(step.counts) if cost else model.cost(step.counts)
        yield ItemResult(item, task.merge(parts, item), cost, measured)


def frames_of(inputs: Inputs, shape: Shape, on_advance: OnAdvance = lambda done: None) -> Iterator[np.ndarray]:
    """Give the very frames that `run_items` would run, for work that needs no predictions, such as calibration."""
    for _, tiles in _tiles_by_item(inputs, shape, on_advance):
        yield from (tile.frame for tile in tiles)


def _tiles_by_item(inputs: Inputs, shape: Shape, on_advance: OnAdvance) -> Iterator[tuple[Item, Iterator[Tile]]]:
    unread_before = len(inputs.skipped)

    def tiles(item: Item, done: int) -> Iterator[Tile]:
        for number, tile in enumerate(item.tiles, 1):
            yield tile
            on_advance(done + number / item.tile_count)

    on_advance(0)
    for done, item in enumerate(inputs.items(shape)):
        yield item, tiles(item, done + len(inputs.skipped) - unread_before)
