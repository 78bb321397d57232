"""A detector on a validation split, scored in parts that other processes can take and that an interruption spares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedet.api.accelerator import Accelerator, host_of
from spikedet.api.common import model_kind
from spikedet.api.recordings import settle_window
from spikedet.api.resuming import Shelf, fingerprint
from spikedet.api.workers import Result, Workers
from spikedet.report.results import Detection, EventWindow, Frame
from spikedet.sim.energy import COLUMNS, Cost, Prices
from spikedet.spec.counts import Counts
from spikedet.spec.host import Host
from spikedet.spec.program import Program
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_pytorch
from spikedet.support.progress import Progress
from spikedet.sw.data import Sample
from spikedet.sw.data.dataset import Mistakes
from spikedet.sw.data.images import UnreadableImage
from spikedet.sw.events.source import Benchmark
from spikedet.sw.host import Detections, Detector, Forward, Scores
from spikedet.sw.host.score import SCORING_CONFIDENCE, score_images

if TYPE_CHECKING:
    from torch.nn import Module

SHOWN_CONFIDENCE = 0.25  # of the boxes that the report draws; scoring counts far less sure ones too
PART_SAMPLES = 8

Picture = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Subject:
    """A program, or the file of an ONNX model or a checkpoint, and how it is run."""

    model: Program | Path
    backend: str
    prices: Prices
    size: tuple[int, int] | None = None
    network: Module | None = None

    def open(self) -> tuple[Forward, tuple[int, ...], Host]:
        model, size = self.model, self.size
        if isinstance(model, Program):
            if self.backend == "board":
                raise SpikedetError(
                    "A board takes only `spikedet run`. Score with --backend sim; its outputs are equal."
                )
            accelerator = Accelerator(model, self.backend, self.prices)
            if size and tuple(size) != accelerator.shape[1:]:
                raise SpikedetError("A program's size is fixed. Compile or export the model at the size that you want.")
            return accelerator, accelerator.shape, host_of(model)
        if model_kind(model) == ".onnx":
            from spikedet.sw.host.runtime import FloatModel

            session = FloatModel(model, size)
            return session, session.shape, session.host
        need_pytorch("Scoring a checkpoint")
        from spikedet.sw.training.checkpoint import load_detector

        detector = load_detector(model, self.network)
        if size and any(side <= 0 or side % 32 for side in size):
            raise SpikedetError(f"A detector's height and width are multiples of 32, not {size[0]}×{size[1]}.")
        return detector.forward, (detector.shape[0], *(size or detector.shape[1:])), detector.host

    def fingerprint(self) -> str:
        content: object = self.model
        if isinstance(self.model, Path) and model_kind(self.model) == ".onnx":
            from spikedet.compiler.onnx_file import read_model

            content = read_model(self.model).SerializeToString()  # with its external data
        return fingerprint(content, self.backend, self.prices, self.size)


@dataclass(frozen=True)
class Trial:
    subject: Subject
    detector: Detector
    samples: Sequence[Sample]  # with absolute paths, which hold on a worker too
    names: tuple[str, ...]
    benchmark: Benchmark | None = None  # of the same samples, if they are from recordings
    skipped: dict[Path, str] = field(default_factory=dict)  # each image that could not be read; scoring may find more

    def of(self, program: Program) -> Trial:
        """The same for another program of the same model."""
        subject = replace(self.subject, model=program)
        return replace(self._running(subject.open()[0]), subject=subject)

    def identity(self) -> str | None:
        """None if the results depend on code of the user's own, which may change unseen."""
        detector = self.detector
        if detector.decoder or self.subject.network is not None:
            return None
        files = [sample.path.name for sample in self.samples]
        data = self.benchmark or self.samples
        return fingerprint(self.subject.fingerprint(), detector.host, detector.nms_iou, self.names, files, data)

    def score(
        self,
        workers: Workers,
        progress: Progress,
        on_frame: Callable[[Frame, Picture | None], None] = lambda frame, picture: None,
    ) -> Scores:
        """The first part is always done here, for the report's pictures and so that mistakes show at once."""
        found: list[Detections | str] = []
        count = len(self.samples)
        first, *others = self._parts()

        def take(detections: Detections | str, frame: Frame | None, picture: Picture | None = None) -> None:
            found.append(detections)
            progress("Scoring", len(found), count)
            if frame:
                on_frame(frame, picture)

        def on_tile(number: float) -> None:
            progress("Scoring", number, count)

        shelf = Shelf(self.identity() if others else None)
        for outcome in self._detect(first, on_tile):
            take(*outcome)
        if others:
            start = partial(self._running(None)._start, self.subject.fingerprint())
            tasks = {str(part.start): (part, self._files(part)) for part in others}
            floats = not isinstance(self.subject.model, Program)
            for result in workers.map(start, lambda task: self._do(task, on_tile), tasks, shelf, floats):
                for record in result["samples"]:
                    take(*self._from_json(record))
            shelf.clear()
        return self._judge(found)

    @property
    def scored(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.path not in self.skipped]

    def _judge(self, found: list[Detections | str]) -> Scores:
        """A text says why an image could not be read."""
        outcomes = zip(self.samples, found, strict=True)
        self.skipped.update((sample.path, each) for sample, each in outcomes if isinstance(each, str))
        detections = [each for each in found if not isinstance(each, str)]
        if not detections:
            raise Mistakes(list(self.skipped.values()))
        if self.benchmark:
            return self.benchmark.judge(detections)
        return score_images(self.detector, self.scored, detections)

    def _parts(self) -> list[range]:
        """A recording stays in one part, since some formats can only be read from their start."""
        cuts = [0]
        for number, (before, sample) in enumerate(pairwise(self.samples), 1):
            if number - cuts[-1] >= PART_SAMPLES and sample.path != before.path:
                cuts.append(number)
        return [range(*ends) for ends in pairwise([*cuts, len(self.samples)])]

    def _detect(
        self, part: range, on_tile: Callable[[float], None]
    ) -> Iterator[tuple[Detections | str, Frame | None, Picture | None]]:
        detector, host = self.detector, self.detector.host
        core = detector.forward if isinstance(detector.forward, Accelerator) else None
        if self.benchmark:
            for window, found in self.benchmark.detect(detector, part):
                shown = found[found.scores >= SHOWN_CONFIDENCE]
                frame = settle_window(core, host, window.path.name, window, shown) if core else None
                yield found, frame, window.picture
            return
        for number in part:
            path = self.samples[number].path
            try:
                image = detector.read(path)
            except UnreadableImage as error:
                yield str(error), None, None
                continue
            found = detector.detect(image, SCORING_CONFIDENCE, True, lambda share: on_tile(number + share))  # noqa: B023
            shown = found[found.scores >= SHOWN_CONFIDENCE]
            yield found, core.settle(path.name, shown, self.names) if core else None, partial(np.asarray, image)

    def _files(self, part: range) -> str:
        return fingerprint([self.samples[number].path for number in part])

    def _running(self, forward: Any) -> Trial:
        """A running network cannot be sent, so a trial travels without one and a worker opens its own."""
        return replace(self, detector=replace(self.detector, forward=forward))

    def _start(self, model: str) -> Callable[[tuple[range, str]], Result]:
        if self.subject.fingerprint() != model:
            raise _not_the_same(self.subject.model)
        return self._running(self.subject.open()[0])._do

    def _do(self, task: tuple[range, str], on_tile: Callable[[float], None] = lambda number: None) -> Result:
        part, files = task
        if self._files(part) != files:
            raise _not_the_same(f"{self.samples[part.start].path} or a file near it")
        return {"samples": [_to_json(found, frame) for found, frame, _ in self._detect(part, on_tile)]}

    def _from_json(self, record: Mapping[str, Any]) -> tuple[Detections | str, Frame | None]:
        if "fault" in record:
            return record["fault"], None
        boxes = np.array(record["boxes"], np.float64).reshape(-1, 4)
        found = Detections(boxes, np.array(record["scores"], np.float64), np.array(record["classes"], np.int64))
        program, kept = self.subject.model, record["frame"]
        if not isinstance(program, Program):
            return found, None
        counts = Counts(program.network.layer_names, **{name: np.array(kept["counts"][name]) for name in COLUMNS})
        shown = [Detection(tuple(box), score, label) for box, score, label in kept["detections"]]
        cost = Cost(counts, program.target, self.subject.prices)
        window = EventWindow(**kept["window"]) if kept["window"] else None
        return found, Frame(kept["input"], shown, cost, kept["tiles"], kept["measured"], window)


def _to_json(found: Detections | str, frame: Frame | None) -> dict[str, Any]:
    if isinstance(found, str):
        return {"fault": found}
    kept = frame and {
        "input": frame.input,
        "detections": [(shown.box, shown.score, shown.label) for shown in frame.detections],
        "counts": {name: getattr(frame.cost.counts, name).tolist() for name in COLUMNS},
        "tiles": frame.tiles,
        "measured": dict(frame.measured),
        "window": frame.window and vars(frame.window),
    }
    return {name: column.tolist() for name, column in vars(found).items()} | {"frame": kept}


def _not_the_same(file: object) -> SpikedetError:
    return SpikedetError(
        f"{file} has changed since the work began, or a worker does not see it. Every worker needs the same files "
        "under the same paths."
    )
