"""`eval`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedet.api.accelerator import Accelerator, host_of, open_program
from spikedet.api.common import (
    File,
    Progress,
    check_destinations,
    model_kind,
    need_pytorch,
    no_progress,
    note_default_preprocessing,
)
from spikedet.api.recordings import SlicingChoice, resliced, settle_window
from spikedet.api.reporting import Reports
from spikedet.sim.energy import Prices, load_prices
from spikedet.sim.report.files import write_json
from spikedet.sim.report.results import Summary
from spikedet.spec.errors import SpikedetError
from spikedet.spec.host import Host
from spikedet.spec.program import Program
from spikedet.sw.data import Sample, load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings, timed
from spikedet.sw.events.noise import Noise
from spikedet.sw.events.source import Benchmark, Protocol, Window
from spikedet.sw.host import Decoder, Detections, Detector, Forward, evaluate
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, load_decoder, restate
from spikedet.sw.host.inputs import image_shape

if TYPE_CHECKING:
    from torch.nn import Module

SHOWN_CONFIDENCE = 0.25  # of the boxes that the report draws; scoring counts far less sure ones too


@dataclass(frozen=True)
class Evaluation:
    map50: float
    map50_95: float
    images: int
    summary: Summary | None = None  # of a program's costs
    conditions: Mapping[str, Any] = field(default_factory=dict)  # for recordings: protocol, noise and simulated

    def to_json(self) -> dict[str, Any]:
        scores = {"map50": self.map50, "map50_95": self.map50_95, "images": self.images, **self.conditions}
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
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a checkpoint, an ONNX model or a program on a dataset's validation split. A program is costed too.

    `size` is for a checkpoint or a model of symbolic size, and `network` is the module of your own checkpoint.
    `slicing`, `protocol`, `noise` and `noise_level` are for recordings.
    """
    check_destinations([json, report, csv], [model, data, energy_table, names])
    compiled = isinstance(model, Program) or model_kind(model) == ".spk"
    if not compiled and (report or csv or energy_table or backend != "sim"):
        raise SpikedetError(f"{model} is not a program, so it has no back end, costs or report. Compile it first.")
    of_events = holds_recordings(data)
    dataset = (load_recordings if of_events else load_dataset)(data, ["val"])
    forward, shape, host = _open(model, backend, load_prices(energy_table), size, network)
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
    samples = dataset.val_for(host.names)
    reports = None
    if isinstance(forward, Accelerator):
        forward.check_takes_images(host)
        reports = Reports(forward, detector, model, True, report, csv)
    elif host.preprocessing is None:
        note_default_preprocessing(model)
    done = 0

    def on_image(sample: Sample, image: np.ndarray, found: Detections) -> None:
        nonlocal done
        done += 1
        if reports:
            shown = found[found.scores >= SHOWN_CONFIDENCE]
            reports.add(reports.accelerator.settle(sample.path.name, shown, host.names or dataset.names), image)

    def on_window(window: Window, found: Detections) -> None:
        nonlocal done
        done += 1
        progress("Scoring", done, len(benchmark.samples))
        if reports:
            shown = found[found.scores >= SHOWN_CONFIDENCE]
            frame = settle_window(reports.accelerator, host, window.path.name, window, shown)
            reports.add(frame, window.picture() if report else None)

    if of_events:
        benchmark = Benchmark.of(timed(samples), protocol, noise, noise_level)
        scores = benchmark.score(detector, on_window)
    else:
        scores = evaluate(detector, samples, on_image, lambda share: progress("Scoring", done + share, len(samples)))
    result = Evaluation(*scores, done, reports.summary if reports else None, benchmark.conditions if of_events else {})
    if json:
        write_json(json, result.to_json())
    if reports:
        reports.write(scores._asdict())
    return result


def _open(
    model: File | Program, backend: str, prices: Prices, size: tuple[int, int] | None, network: Module | None
) -> tuple[Forward, tuple[int, ...], Host]:
    if isinstance(model, Program) or model_kind(model) == ".spk":
        if backend == "board":
            raise SpikedetError("A board takes only `spikedet run`. Score with --backend sim; its outputs are equal.")
        accelerator = Accelerator(open_program(model), backend, prices)
        if size and tuple(size) != accelerator.shape[1:]:
            raise SpikedetError("A program's size is fixed. Compile or export the model at the size that you want.")
        return accelerator, accelerator.shape, host_of(accelerator.program)
    if model_kind(model) == ".onnx":
        from spikedet.sw.host.runtime import FloatModel

        session = FloatModel(model, size)
        return session, session.shape, session.host
    need_pytorch("Scoring a checkpoint")
    from spikedet.sw.training.checkpoint import load_detector

    detector = load_detector(model, network)
    if size and any(side <= 0 or side % 32 for side in size):
        raise SpikedetError(f"A detector's height and width are multiples of 32, not {size[0]}×{size[1]}.")
    return detector.forward, (detector.shape[0], *(size or detector.shape[1:])), detector.host
