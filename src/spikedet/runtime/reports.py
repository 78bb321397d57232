"""The reports that `run` and `eval` share."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from spikedet.report.accuracy import Accuracy
from spikedet.report.files import write_csv
from spikedet.report.results import Frame, Summary
from spikedet.runtime.models import Model
from spikedet.runtime.options import Options
from spikedet.sim.backend import SimulatorBackend, Step
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.support.files import File
from spikedet.sw.data.images import Pixels
from spikedet.sw.sources.source import Inputs
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.task import Task


class Reports:
    """It takes each result as it is done, and writes the page and the table of layers at the end."""

    def __init__(
        self,
        model: Model,
        task: Task,
        inputs: Inputs,
        options: Options,
        *,
        source: object = None,
        html: File | None = None,
        csv: File | None = None,
        remarks: Sequence[str] = (),
    ) -> None:
        assert model.program
        self.program, self.html, self.csv = model.program, html, csv
        self.summary = Summary(
            model.program.target,
            options.backend,
            tuple(model.host_work(inputs, task)),
            findings=task.findings,
            advice="" if task.host_work else task.advice,
            port=options.port,
        )
        self.first_frame: np.ndarray | None = None
        if html:
            from spikedet.report.page import Page

            name = Path(source).name if isinstance(source, File) else "A network"
            self.page = Page(f"{name} on the spikedet core", task.findings, remarks)

    def see(self, tile: Tile, step: Step) -> None:
        if self.first_frame is None:
            self.first_frame = tile.frame

    def add(self, frame: Frame, picture: Callable[[], Pixels] | None) -> None:
        self.summary.add(frame)
        if self.html:
            self.page.add(frame, picture)

    def write(self, accuracy: Accuracy | None = None) -> None:
        if self.csv:
            write_csv(self.csv, self.summary.mean_layers)
        if self.html:
            self.page.add_activity(self._spike_trains())
            self.page.write(self.html, self.summary, accuracy)

    def _spike_trains(self) -> dict[str, np.ndarray]:
        """Membrane values, such as those that the host reads, are no spike trains."""
        network = self.program.network
        if self.first_frame is None:
            return {}
        simulator, for_host = SimulatorBackend(self.program, keeps_tensors=True), {p.tensor for p in network.outputs}
        simulator.run(self.first_frame)
        maps, layers = simulator.spike_maps(), (steps[0] for steps in simulator.mapped_layers.values())
        fired = (each for each in layers if each.output.window <= MAX_WINDOW and each.output not in for_host)
        return {layer.name: maps[layer.name] for layer in fired}
