"""Scoring and costing several models on one validation split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from spikedet.report.comparison import Comparison, Entry
from spikedet.runtime.compilation import Compilation
from spikedet.runtime.evaluation import Evaluator
from spikedet.runtime.model_files import CHECKPOINT, ONNX, has_suffix, module_as_file, open_program
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options
from spikedet.runtime.reports import Reports
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.guard import Guard
from spikedet.support.progress import Progress
from spikedet.support.text import valid_text
from spikedet.support.workers import Workers
from spikedet.sw.data.images import note_left_out
from spikedet.sw.sources.memory import with_frame_shape
from spikedet.sw.sources.opening import Data

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass(frozen=True)
class Contest:
    data: Data
    target: Target
    options: Options
    guard: Guard
    workers: Workers
    progress: Progress

    def run(self, models: Sequence[tuple[str, File | Program | Module]]) -> Comparison:
        """Each model comes with its name."""
        scored, (_, frame_shape) = [], with_frame_shape(self.data)
        for name, model in models:
            with module_as_file(model, self.options.size, frame_shape) as runnable:
                scored.append(self._entry(valid_text(name), runnable))
        entries, evaluators = zip(*scored, strict=True)
        for other in entries[1:]:
            if other.scores.headline != entries[0].scores.headline:
                raise SpikedetError(
                    f"{entries[0].name} and {other.name} are for different tasks. Compare like with like."
                )
        for path, fault in evaluators[0].inputs.skipped.items():
            if path not in evaluators[0].dataset.skipped:
                note_left_out(fault)
        return Comparison(entries, len(evaluators[0].samples))

    def _entry(self, name: str, model: File | Program) -> tuple[Entry, Evaluator]:
        def progress(activity: str, done: float, total: float | None) -> None:
            self.progress(f"{name}: {activity}", done, total)

        program = (
            self._compiled(model, progress)
            if isinstance(model, File) and has_suffix(model, ONNX, CHECKPOINT)
            else open_program(model)
        )
        spec = (
            ModelSpec.of(program, self.options)
            if isinstance(program, Program)
            else ModelSpec.of(model, replace(self.options, energy_table=None))
        )
        opened = spec.open()
        evaluator = Evaluator.open(opened, self.data, self.options)
        self.guard.spare(evaluator.inputs.files)
        if not isinstance(program, Program):
            scores = evaluator.judge(evaluator.gather(spec, opened, self.workers, progress))
            return Entry(name, scores, refusal=valid_text(program).replace(str(model), name)), evaluator
        reports = Reports(opened, evaluator.task, evaluator.inputs, self.options)
        scores = evaluator.judge(evaluator.gather(spec, opened, self.workers, progress, reports))
        # The steps and phases of a layer repeat its weights.
        terms = (term for layer in program.network.layers for term in layer.terms if term.synaptic)
        weights = sum(map(len, {term.weights.tobytes() for term in terms}))
        return Entry(name, scores, weights, reports.summary), evaluator

    def _compiled(self, model: File, progress: Progress) -> Program | SpikedetError:
        """Calibration comes second, so that a spiking model gets the very program that a plain `compile` gives."""
        for calibrate in (None, self.data):
            try:
                return Compilation(model, self.target, self.options, calibrate).run(self.guard, progress)[0]
            except SpikedetError as error:
                refusal = error
        return refusal
