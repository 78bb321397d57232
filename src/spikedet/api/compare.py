"""`compare`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from spikedet.report.comparison import Comparison
from spikedet.report.files import write_json
from spikedet.runtime.comparing import Contest
from spikedet.runtime.model_files import as_model, files_behind, is_module, model_kind, target_of
from spikedet.runtime.options import Options, takes
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.support.workers import Workers
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.memory import labelled_batches
from spikedet.sw.sources.opening import Data

if TYPE_CHECKING:
    from torch.nn import Module


@takes(HostOptions, "energy_table", "size")
def compare(
    models: Iterable[File | Program | Module] | Mapping[str, File | Program | Module],
    data: Data,
    *,
    target: Target | File | Mapping[str, Any] = "default",
    json: File | None = None,
    report: File | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Comparison:
    """Set models side by side in accuracy, cycles and energy, on a dataset's validation split.

    `models` is a list, or a dictionary that names them. A program runs on its own target. Any other model is compiled
    for `target`, and calibrated on the training split if it needs that. One that does not compile is scored in floats.
    `data` is what `eval` takes. Data in memory has no training split, so it also serves to calibrate.
    """
    stated, named = Options(**options), _named(models)
    if not named:
        raise SpikedetError("Give the models to compare: programs, ONNX models or checkpoints.")
    listed, data = [model for _, model in named], data if isinstance(data, File) else labelled_batches(data)
    written = [(json, guard.RESULTS), (report, guard.PAGE)]
    with guard.guarded(written, files_behind([*listed, data, target, *stated.files])) as outputs:
        for model in listed:
            if isinstance(model, File):
                model_kind(model)  # A misspelt name is reported before the first model is scored.
        with Workers(workers, cluster) as team:
            result = Contest(data, target_of(target), stated, outputs, team, progress).run(named)
        if json:
            write_json(json, result.to_json())
        if report:
            write_file(report, result.to_html())
    return result


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        return [(str(name), as_model(model)) for name, model in models.items()]
    single = isinstance(models, File) or is_module(models) or not isinstance(models, Iterable)
    named = []
    for number, given in enumerate([models] if single else models, 1):
        kind = type(given).__name__ if is_module(given) else "program"
        named.append((str(given) if isinstance(given, File) else f"{kind} {number}", as_model(given)))
    return named
