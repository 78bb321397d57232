"""`train`, which needs PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.report.files import write_json
from spikedet.runtime.evaluation import validate
from spikedet.runtime.model_files import files_behind, target_of
from spikedet.runtime.training_cost import measure_cost
from spikedet.support import guard
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from spikedet.sw.training.run import Trained


def train(
    data: File, output: File, *, json: File | None = None, progress: Progress = no_progress, **options: Any
) -> Trained:
    """Train on a dataset, and leave checkpoints, curves and `model.onnx` in the folder `output`.

    `model` is a scale of SpikeDet or a module of your own. Other options are `preset`, `weights`, `teacher`, `device`,
    `devices`, `nodes`, `loggers`, `on_start`, `on_epoch`, and the keys of a recipe, such as `epochs`. `intensity`,
    `time_unit` and `sensor_size` say how the data is read. The same call again resumes.
    """
    written = [(json, guard.RESULTS), (Path(output, "model.onnx"), guard.EXPORT)]
    written += [(Path(output, f"{name}.safetensors"), guard.CHECKPOINT) for name in ("model", "best")]
    # Checkpoints are not held back to the end, since an interrupted run must keep them.
    outputs = guard.Guard(written, files_behind([data, options.get("weights"), options.get("teacher")]))
    if options.get("target"):  # A mistake in it would otherwise show only after the first epoch.
        options["target"] = str(options["target"])
        target_of(options["target"])
    need_pytorch("Training")
    from spikedet.sw.training import run

    trained = run.train(
        data,
        output,
        validate=validate,
        measure_cost=measure_cost,
        progress=progress,
        on_dataset=lambda found: outputs.spare(found.files()),
        **options,
    )
    if json:
        write_json(json, vars(trained))
    return trained
