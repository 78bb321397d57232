"""`eval`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.api.accelerator import Accelerator, open_program
from spikedet.api.common import as_skipped, check_destinations, model_kind, note_default_preprocessing
from spikedet.api.recordings import SlicingChoice, resliced
from spikedet.api.reporting import Reports
from spikedet.api.trial import Picture, Subject, Trial
from spikedet.api.workers import Workers
from spikedet.report.files import write_json
from spikedet.report.results import Frame, Summary
from spikedet.sim.energy import Prices, load_prices
from spikedet.spec.program import Program
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data import load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings, timed
from spikedet.sw.events.noise import Noise
from spikedet.sw.events.source import Benchmark, Protocol
from spikedet.sw.host import Decoder, Detector
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, load_decoder, restate
from spikedet.sw.host.inputs import image_shape

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass(frozen=True)
class Evaluation:
    map50: float
    map50_95: float
    images: int
    summary: Summary | None = None  # of a program's costs
    conditions: Mapping[str, Any] = field(default_factory=dict)  # for recordings: protocol, noise and simulated
    skipped: Mapping[str, str] = field(default_factory=dict)  # each image that could not be read, and why

    def to_json(self) -> dict[str, Any]:
        scores = {"map50": self.map50, "map50_95": self.map50_95, "images": self.images, **self.conditions}
        scores["skipped"] = self.skipped
        if self.summary is None:
            return scores
        return {**scores, **self.summary.mean, **self.summary.setting, "layers": self.summary.mean_layers}


def eval(
    model: File | Program,
    data: File,
    *,
    backend: str = "sim",
    json: File | None = None,
    report: File | None = None,
    csv: File | None = None,
    energy_table: Prices | File | None = None,
    decoder: Decoder | str | None = None,
    nms_iou: float | None = None,
    preprocessing: PreprocessingChoice = None,
    names: NamesChoice = None,
    size: tuple[int, int] | None = None,
    network: Module | None = None,
    slicing: SlicingChoice = None,
    protocol: Protocol | None = None,
    noise: Noise | None = None,
    noise_level: float = 1.0,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a checkpoint, an ONNX model or a program on a dataset's validation split. A program is costed too.

    `size` is for a checkpoint or a model of symbolic size, and `network` is the module of your own checkpoint.
    `slicing`, `protocol`, `noise` and `noise_level` are for recordings.
    `workers` is a number of processes, and `cluster` a Dask scheduler's address. An interrupted call resumes.
    """
    written = [json, report, csv]
    check_destinations(written, [model, data, energy_table, names, decoder])
    compiled = isinstance(model, Program) or model_kind(model) == ".spk"
    if not compiled and (report or csv or energy_table or backend != "sim"):
        raise SpikedetError(f"{model} is not a program, so it has no back end, costs or report. Compile it first.")
    team = Workers(workers, cluster)
    opened = open_program(model) if isinstance(model, Program) or compiled else Path(model).absolute()
    subject = Subject(opened, backend, load_prices(energy_table), size, network)
    trial = prepare(
        subject,
        data,
        decoder,
        nms_iou,
        preprocessing,
        names,
        slicing,
        protocol,
        noise,
        noise_level,
        destinations=written,
    )
    forward = trial.detector.forward
    reports = Reports(forward, trial.detector, model, True, report, csv) if isinstance(forward, Accelerator) else None
    if not reports and trial.detector.host.preprocessing is None:
        note_default_preprocessing(model)

    def on_frame(frame: Frame, picture: Picture | None) -> None:
        assert reports
        reports.add(frame, picture() if picture and report else None)

    with team:
        scores = trial.score(team, progress, on_frame)
    conditions = trial.benchmark.conditions if trial.benchmark else {}
    summary = reports.summary if reports else None
    result = Evaluation(*scores, len(trial.scored), summary, conditions, as_skipped(trial.skipped))
    if json:
        write_json(json, result.to_json())
    if reports:
        reports.write(scores._asdict())
    return result


def prepare(
    subject: Subject,
    data: File,
    decoder: Decoder | str | None = None,
    nms_iou: float | None = None,
    preprocessing: PreprocessingChoice = None,
    names: NamesChoice = None,
    slicing: SlicingChoice = None,
    protocol: Protocol | None = None,
    noise: Noise | None = None,
    noise_level: float = 1.0,
    *,
    destinations: Sequence[File | None] = (),
    decode: bool = False,
) -> Trial:
    """Open the model and the validation split, and check that they suit each other. `decode` tries each image now."""
    of_events = holds_recordings(data)
    dataset = load_recordings(data, ["val"]) if of_events else load_dataset(data, ["val"], decode=decode)
    check_destinations(destinations, dataset.files())
    forward, shape, host = subject.open()
    host = resliced(restate(host, preprocessing, names), shape, slicing)
    if of_events != bool(host.events):
        taken, held = ("images", "event recordings") if of_events else ("event recordings", "images")
        raise SpikedetError(f"The model takes {taken}, but {data} holds {held}. Give a dataset of {taken}.")
    if (protocol or noise) and not of_events:
        raise SpikedetError("A protocol and noise are for event recordings. Leave them out.")
    detector = Detector(
        forward,
        (shape[0], shape[1], shape[2]) if of_events else image_shape(shape),
        host,
        load_decoder(decoder),
        nms_iou,
    )
    if not detector.decodes:
        raise SpikedetError("The model does not say how its outputs become boxes. Give --decoder FILE.py:FUNCTION.")
    samples = [replace(sample, path=sample.path.absolute()) for sample in dataset.val_for(host.names)]
    if isinstance(forward, Accelerator):
        forward.check_takes_images(host)
    benchmark = Benchmark.of(timed(samples), protocol, noise, noise_level) if of_events else None
    scored = benchmark.samples if benchmark else samples
    return Trial(subject, detector, scored, host.names or dataset.names, benchmark, dict(dataset.skipped))
