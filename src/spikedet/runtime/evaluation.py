"""A model on a validation split, scored in parts that other processes can take and that an interruption spares."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from spikedet.report.results import Frame
from spikedet.runtime.loop import OnAdvance, OnStep, run_items
from spikedet.runtime.models import Model, ModelSpec
from spikedet.runtime.options import Options
from spikedet.runtime.reports import Reports
from spikedet.sim.backend import FloatBackend
from spikedet.spec.counts import Counts
from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress
from spikedet.support.result_cache import Record, ResultCache, fingerprint
from spikedet.support.workers import Workers
from spikedet.sw.data import Dataset, Sample
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.data.images import Pixels
from spikedet.sw.overrides import with_overrides
from spikedet.sw.sources.opening import Data, open_dataset, open_labelled, sample_conditions, sample_inputs
from spikedet.sw.sources.source import EventSpan, Inputs, NothingReadable, Shape
from spikedet.sw.tasks.choosing import stated_task, task_type
from spikedet.sw.tasks.scores import Scores
from spikedet.sw.tasks.task import Evidence, Forward, NothingToScore, Prediction, Task

PART_SAMPLES = 8


@dataclass(frozen=True)
class Evaluator:
    """A task and a split. It holds no running model, so it serves several and can go to a worker."""

    task: Task
    inputs: Inputs
    dataset: Dataset

    @classmethod
    def open(cls, model: Model, data: Data, options: Options) -> Self:
        task = stated_task(with_overrides(model.host, options), options)
        if isinstance(data, str | os.PathLike):
            return cls.of(model, open_dataset(os.fspath(data), model.host, "val", options, task), options)
        if task not in (None, "classify"):
            raise SpikedetError("Only a classifier is scored on data in memory. Give a dataset's folder or file.")
        host = model.settled_host(options, "classify")
        dataset, inputs = open_labelled(data, host, options)
        if inputs.count(model.shape) != len(dataset.val):
            raise SpikedetError(
                "Each label has several frames here. Give one frame for each, or a folder of recordings."
            )
        model.check_takes(inputs, host)
        return cls(task_type(host)(host, options, scoring=True), inputs, dataset)

    @classmethod
    def of(cls, model: Model, dataset: Dataset, options: Options) -> Self:
        """Check that a model and a dataset suit each other."""
        host = model.settled_host(options, dataset.task)
        task = task_type(host)(host, options, scoring=True)
        if not task.host_work:
            raise SpikedetError(task.advice)
        if model.has_state and host.events and dataset.task != "classify":
            raise SpikedetError(
                "A program with state is scored only as a classifier, since each labelled instant would meet it at "
                "rest. For its outputs along a recording, use `spikedet run` with --json."
            )
        inputs = sample_inputs(dataset, task.choose(dataset), host, options)
        inputs.count(model.shape)
        model.check_takes(inputs, host)
        if host.names in ((), numbers_as_names(len(dataset.names))):
            task = replace(task, host=host.model_copy(update={"names": dataset.names}))
        return cls(task, inputs, dataset)

    @property
    def samples(self) -> list[Sample]:
        """Those that are scored. An image that proves unreadable drops out."""
        return [
            each for source in self.inputs.sources for each in source.samples if each.path not in self.inputs.skipped
        ]

    def identity(self, spec: ModelSpec) -> str | None:
        """Give a digest of all that the results depend on, or None if that includes code or data in memory."""
        if spec.options.decoder or spec.options.network is not None or not self.inputs.files:
            return None
        names = [source.name for source in self.inputs.sources]
        return fingerprint(spec.fingerprint(), spec.options, self.task.host, names, self.samples)

    def score_here(self, model: Model) -> Scores:
        return self.judge([evidence for evidence, *_ in self._outcomes(model, self.inputs)])

    def gather(
        self,
        spec: ModelSpec,
        model: Model,
        workers: Workers,
        progress: Progress = no_progress,
        reports: Reports | None = None,
    ) -> list[Evidence]:
        """Run every sample. The first part is always done here, for the report and so that mistakes show at once."""
        total, kept = len(self.samples), list[Evidence]()
        first, *others = self._parts()

        def advance(done: float) -> None:
            progress("Scoring", done, total)

        cache = ResultCache(self.identity(spec) if others else None)
        inputs = replace(self.inputs, sources=self.inputs.sources[: first.stop])
        for evidence, frame, picture in self._outcomes(model, inputs, advance, [reports.see] if reports else []):
            kept.append(evidence)
            if reports and frame:
                reports.add(frame, picture)
        if others:
            pieces = {str(part.start): (part, self._files(part)) for part in others}
            start = partial(self._start, spec, spec.fingerprint())
            here = partial(self._do, model, on_advance=lambda done: advance(len(kept) + done))
            for result in workers.map(start, here, pieces, cache, uses_all_cores=not model.program):
                self.inputs.skipped.update((Path(path), fault) for path, fault in result["skipped"].items())
                for evidence, record in result["items"]:
                    kept.append(evidence)
                    if reports:
                        reports.add(_frame_from(record, model), None)
                advance(len(kept))
            cache.clear()
        return kept

    def judge(self, evidence: Sequence[Evidence]) -> Scores:
        if not evidence:
            raise NothingReadable(list(self.inputs.skipped.values()))
        scores = self.task.score(self.samples, evidence)
        return replace(scores, conditions={**scores.conditions, **sample_conditions(self.samples, self.task.options)})

    def worst_predictions(self, model: Model, scores: Scores) -> Iterator[tuple[int, Pixels, Prediction]]:
        """Run the worst samples again to draw them, unless that means going through a recording with many labels."""
        alone = {id(source.samples[0]): source for source in self.inputs.sources if len(source.samples) == 1}
        samples = self.samples
        for number in (row["number"] for row in scores.details.worst if id(samples[row["number"]]) in alone):
            for result in run_items(model, self.task, Inputs([alone[id(samples[number])]])):
                if result.item.picture:
                    yield number, result.item.picture(), self.task.beside_labels(result.prediction, samples[number])

    def _parts(self) -> list[range]:
        cuts, samples = [0], 0
        for number, source in enumerate(self.inputs.sources):
            if samples >= PART_SAMPLES:
                cuts.append(number)
                samples = 0
            samples += len(source.samples)
        return [range(*ends) for ends in pairwise([*cuts, len(self.inputs.sources)])]

    def _outcomes(
        self,
        model: Model,
        inputs: Inputs,
        on_advance: OnAdvance = lambda done: None,
        listeners: Sequence[OnStep] = (),
    ) -> Iterator[tuple[Evidence, Frame | None, Callable[[], Pixels] | None]]:
        samples = (each for source in inputs.sources for each in source.samples if each.path not in inputs.skipped)
        with suppress(NothingReadable):  # Other parts may be readable.
            for result in run_items(model, self.task, inputs, on_advance, listeners):
                evidence = self.task.evidence(result.prediction, next(samples))
                yield evidence, result.frame if result.cost else None, result.item.picture

    def _files(self, part: range) -> str:
        return fingerprint([sample.path for number in part for sample in self.inputs.sources[number].samples])

    def _start(self, spec: ModelSpec, digest: str) -> Callable[[tuple[range, str]], Record]:
        if spec.fingerprint() != digest:
            raise _not_the_same(spec.content)
        return partial(self._do, spec.open())

    def _do(self, model: Model, piece: tuple[range, str], on_advance: OnAdvance = lambda done: None) -> Record:
        part, files = piece
        inputs = Inputs(self.inputs.sources[part.start : part.stop])
        if self._files(part) != files:
            raise _not_the_same(f"{inputs.sources[0].samples[0].path} or a file near it")
        items = [
            (evidence, frame and _record(frame)) for evidence, frame, _ in self._outcomes(model, inputs, on_advance)
        ]
        return {"items": items, "skipped": {str(path): fault for path, fault in inputs.skipped.items()}}


def validate(forward: Forward, shape: Shape, host: Host, dataset: Dataset) -> Scores | None:
    """Score a network in training, unless its validation split has nothing to score."""
    model = Model(FloatBackend(forward), shape, host)
    with suppress(NothingToScore):
        return Evaluator.of(model, dataset, Options()).score_here(model)
    return None


def _record(frame: Frame) -> dict[str, Any]:
    counts = {name: column for name, column in vars(frame.cost.counts).items() if name != "names"}
    kept = {name: getattr(frame, name) for name in ("input", "found", "tiles", "measured")}
    return kept | {"cost": counts, "span": frame.span and vars(frame.span)}


def _frame_from(record: Mapping[str, Any], model: Model) -> Frame:
    assert model.program
    columns = {name: np.array(column) for name, column in record["cost"].items()}
    cost = model.cost(Counts(model.program.network.layer_names, **columns))
    return Frame(**{**record, "cost": cost, "span": record["span"] and EventSpan(**record["span"])})


def _not_the_same(file: object) -> SpikedetError:
    return SpikedetError(
        f"{file} has changed since the work began, or a worker does not see it. Every worker needs the same files "
        "under the same paths."
    )
