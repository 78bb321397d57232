"""`compare`."""

from collections.abc import Iterable
from typing import Any

from spikedet.report.comparison import Comparison
from spikedet.report.files import write_json
from spikedet.runtime.comparing import Contest
from spikedet.runtime.model_files import files_behind, model_kind, target_of
from spikedet.runtime.options import Options, takes
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.support.workers import Workers
from spikedet.sw.options import HostOptions


@takes(HostOptions, "energy_table", "size")
def compare(
    models: Iterable[File | Program],
    data: File,
    *,
    target: Target | File = "default",
    json: File | None = None,
    report: File | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Comparison:
    """Set models side by side in accuracy, cycles and energy, on a dataset's validation split.

    A program runs on its own target. An ONNX model or a checkpoint is compiled for `target`, and calibrated on the
    training split if it needs that. One that does not compile is scored in floats.
    """
    stated, listed = Options(**options), [models] if isinstance(models, File | Program) else list(models)
    if not listed:
        raise SpikedetError("Give the models to compare: programs, ONNX models or checkpoints.")
    written = [(json, guard.RESULTS), (report, guard.PAGE)]
    with guard.guarded(written, files_behind([*listed, data, target, *stated.files])) as outputs:
        for model in listed:
            if isinstance(model, File):
                model_kind(model)  # A misspelt name is reported before the first model is scored.
        with Workers(workers, cluster) as team:
            result = Contest(data, target_of(target), stated, outputs, team, progress).run(listed)
        if json:
            write_json(json, result.to_json())
        if report:
            write_file(report, result.to_html())
    return result
