"""`eval`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.report import headline
from spikedet.report.accuracy import Accuracy
from spikedet.report.files import as_skipped, write_json
from spikedet.report.html import render
from spikedet.report.page import picture_urls
from spikedet.report.results import Summary
from spikedet.runtime.evaluation import Evaluator
from spikedet.runtime.model_files import as_model, files_behind, module_as_file
from spikedet.runtime.models import ModelSpec, not_a_program
from spikedet.runtime.options import Options, takes
from spikedet.runtime.reports import Reports
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.display import Displayed, Tables
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.support.workers import Workers
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.memory import with_frame_shape
from spikedet.sw.sources.opening import Data
from spikedet.sw.tasks.scores import Scored, Scores

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass(frozen=True, repr=False)
class Evaluation(Scored, Displayed):
    """Figures such as `map50` are attributes. Its tables are `classes`, `confusion`, `worst` and `layers`."""

    scores: Scores
    images: int
    summary: Summary | None = None  # This has a program's costs.
    skipped: Mapping[str, str] = field(default_factory=dict)  # Each image that could not be read, and why.
    dataset: str = ""  # This says in one line what was found.

    def to_json(self) -> dict[str, Any]:
        scores = {**self.scores.figures, "images": self.images, **self.scores.conditions, "skipped": self.skipped}
        scores |= vars(self.scores.details)
        if self.summary is None:
            return scores
        return {**scores, **self.summary.mean, **self.summary.setting, "layers": self.summary.mean_layers}

    def _line(self) -> str:
        return f"{self.scores}; " + (headline.brief(self.summary) if self.summary else f"{self.images:,} inputs")

    def _tables(self) -> Tables:
        details = self.scores.details
        tables = {"classes": details.classes, "confusion": details.confusion, "worst": details.worst}
        tables |= {"layers": self.summary.mean_layers} if self.summary else {}
        return {name: rows.__iter__ for name, rows in tables.items()}


@takes(HostOptions, "backend", "energy_table", "size", "network")
def eval(
    model: File | Program | Module,
    data: Data,
    *,
    json: File | None = None,
    report: File | None = None,
    csv: File | None = None,
    coco_results: File | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Evaluation:
    """Score a model on a dataset's validation split. A program is costed too, and any other model runs in floats.

    For a classifier, `data` may also be a DataLoader, or the pair `(inputs, labels)`.
    `size` is for a checkpoint or a model of symbolic size, and `network` is the module of your own checkpoint.
    `slicing`, `step_ms`, `protocol`, `noise` and `noise_level` are for recordings.
    `coco_results` is a file to write a detector's boxes to, in the form that COCO's own evaluator reads.
    `workers` is a number of processes, and `cluster` a Dask scheduler's address. An interrupted call resumes.
    """
    stated, team = Options(**options), Workers(workers, cluster)
    if stated.backend == "board":
        raise SpikedetError("A board takes only `spikedet run`. Score with --backend sim; its outputs are equal.")
    written = [(json, guard.RESULTS), (report, guard.PAGE), (csv, guard.TABLE), (coco_results, guard.COCO_RESULTS)]
    model, (data, frame_shape) = as_model(model), with_frame_shape(data)
    name = Path(model).name if isinstance(model, File) else type(model).__name__
    with (
        guard.guarded(written, files_behind([model, data, *stated.files])) as outputs,
        module_as_file(model, stated.size, frame_shape) as runnable,
    ):
        spec = ModelSpec.of(runnable, stated)
        opened = spec.open()
        if not opened.program and csv:
            raise not_a_program(runnable)
        evaluator = Evaluator.open(opened, data, stated)
        outputs.spare(evaluator.inputs.files)
        task, inputs = evaluator.task, evaluator.inputs
        reports = Reports(opened, task, inputs, stated, source=model, html=report, csv=csv) if opened.program else None
        if coco_results:
            task.coco_results(evaluator.dataset, [], [])  # A task without such a file refuses before the work.
        with team:
            evidence = evaluator.gather(spec, opened, team, progress, reports)
        scores = evaluator.judge(evidence)
        result = Evaluation(
            scores,
            len(evaluator.samples),
            reports.summary if reports else None,
            as_skipped(inputs.skipped),
            evaluator.dataset.summary(),
        )
        if json:
            write_json(json, result.to_json())
        if coco_results:
            write_json(coco_results, task.coco_results(evaluator.dataset, evaluator.samples, evidence))
        accuracy = Accuracy(scores, picture_urls(evaluator.worst_predictions(opened, scores)) if report else {})
        if reports:
            reports.write(accuracy)
        elif report:
            write_file(report, render("accuracy_page.html", title=f"The accuracy of {name}", accuracy=accuracy))
    return result
