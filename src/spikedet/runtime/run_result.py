"""What `run` returns. It keeps no pixels and no spikes, but can go back to its inputs for them."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from spikedet.report import headline, picture
from spikedet.report.results import Frame, Summary
from spikedet.runtime.loop import ItemResult, OnStep, run_items
from spikedet.runtime.models import Model
from spikedet.sim.backend import SimulatorBackend, Step
from spikedet.support.display import Displayed, Tables
from spikedet.support.errors import SpikedetError
from spikedet.sw.sources.source import Inputs
from spikedet.sw.tasks.task import Task

if TYPE_CHECKING:
    from PIL.Image import Image

Seen = TypeVar("Seen")


@dataclass(frozen=True, repr=False)
class Run(Displayed):
    """Its tables are `frames`, `layers` and the task's findings, such as `detections`."""

    summary: Summary
    _model: Model
    _task: Task
    _inputs: Inputs
    frames: list[Frame] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # Each image that could not be read, and why.

    def picture(self, frame: int = 0) -> Image:
        """Draw what was found on the input of a frame."""
        from PIL import Image

        result = self._again(frame, self._simulator())
        if result.item.picture is None:
            raise SpikedetError(f"{result.item.name} is a ready frame, not an image, so it has no picture.")
        return Image.fromarray(picture.draw(result.item.picture(), result.prediction))

    def outputs(self, frame: int = 0, tile: int = 0) -> dict[str, np.ndarray]:
        """Give the graph's own outputs for one tile of a frame, by their names."""
        return self._look(frame, tile, self._simulator(), lambda step: dict(step.outputs))

    def spike_map(self, layer: str, frame: int = 0, tile: int = 0) -> np.ndarray:
        """Give a layer's output for one tile of a frame, as integers of height × width × channels.

        The layer goes by its name in reports. Each set bit is a spike, and the channels are in the compiler's order.
        A LIF neuron that the core runs natively gives time steps × height × width × channels, before any pooling.
        """
        simulator = self._simulator(keeps_tensors=True)
        network = simulator.program.network
        if layer not in network.layer_names:
            near = difflib.get_close_matches(str(layer), network.layer_names, cutoff=0)
            raise SpikedetError(f"There is no layer {layer!r}. The closest names are: {', '.join(near)}.")
        return self._look(frame, tile, simulator, lambda _: simulator.spike_maps()[layer].copy())

    def _look(self, frame: int, tile: int, simulator: SimulatorBackend, see: Callable[[Step], Seen]) -> Seen:
        seen: list[Seen] = []
        result = self._again(frame, simulator, [lambda _, step: seen.append(see(step))])
        if not 0 <= tile < result.item.tile_count:
            raise SpikedetError(f"The tiles of {result.item.name} are numbered from 0 to {result.item.tile_count - 1}.")
        return seen[tile - result.item.tile_count]

    def _simulator(self, keeps_tensors: bool = False) -> SimulatorBackend:
        assert self._model.program
        return SimulatorBackend(self._model.program, keeps_tensors)

    def _again(self, number: int, simulator: SimulatorBackend, listeners: Sequence[OnStep] = ()) -> ItemResult:
        """Run a frame's source from its start, since a network with state depends on the frames before."""
        if not 0 <= number < self.summary.count:
            raise SpikedetError(f"The frames of this run are numbered from 0 to {self.summary.count - 1}.")
        model = replace(self._model, backend=simulator)
        for source in self._inputs.readable:
            if number < (count := source.count(model.shape)):
                return next(islice(run_items(model, self._task, Inputs([source]), listeners=listeners), number, None))
            number -= count
        raise SpikedetError("The inputs have changed since this run. Run it again.")

    def _line(self) -> str:
        return f"{self.summary.outcome}; {headline.brief(self.summary)}"

    def _tables(self) -> Tables:
        return {
            "frames": lambda: ({"input": each.input, "found": each.found, **each.figures} for each in self.frames),
            "layers": lambda: self.summary.mean_layers,
            self.summary.findings: self._findings,
        }

    def _findings(self) -> Iterator[dict[str, Any]]:
        for frame in self.frames:
            yield from ({"input": frame.input, **row} for row in frame.to_json()[self.summary.findings])

    def _picture_url(self) -> str | None:
        from spikedet.report.html import data_url

        try:
            return data_url("image/jpeg", picture.encode(np.asarray(self.picture()), ".jpg"))
        except SpikedetError:
            return None
