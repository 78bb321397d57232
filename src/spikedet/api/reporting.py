"""The reports that `run` and `eval` share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spikedet.api.accelerator import Accelerator
from spikedet.report.files import write_csv
from spikedet.report.results import Frame, Summary
from spikedet.support.files import File
from spikedet.sw.host import Detector


class Reports:
    """Takes each frame as it is done, and writes the page and the table of layers at the end."""

    def __init__(
        self,
        accelerator: Accelerator,
        detector: Detector,
        program: object,
        images: bool,
        html: File | None,
        csv: File | None,
        remarks: Sequence[str] = (),
    ) -> None:
        self.accelerator, self.html, self.csv = accelerator, html, csv
        on_host = tuple(accelerator.host_work(detector, images))
        self.summary = Summary(accelerator.program.target, accelerator.backend, on_host, detector.decodes)
        if html:
            from spikedet.report.page import Page

            name = Path(program).name if isinstance(program, File) else "A program"
            self.page = Page(f"{name} on the spikedet core", remarks)

    def add(self, frame: Frame, image: np.ndarray | None) -> None:
        self.summary.add(frame)
        if self.html:
            self.page.add(frame, image)

    def write(self, scores: Mapping[str, float] | None = None) -> None:
        if self.csv:
            write_csv(self.csv, self.summary.mean_layers)
        if self.html:
            self.page.add_activity(self.accelerator.first_spikes())
            self.page.write(self.html, self.summary, scores)
