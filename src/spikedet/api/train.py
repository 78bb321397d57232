"""`train`, which needs PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.report.files import write_json
from spikedet.runtime.evaluation import validate
from spikedet.runtime.model_files import files_behind, target_of
from spikedet.runtime.training_cost import measure_cost
from spikedet.spec.host import TaskName
from spikedet.support import guard
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from lightning.fabric.loggers import Logger
    from torch.nn import Module

    from spikedet.sw.training.checkpoint import Epoch
    from spikedet.sw.training.run import Trained


def train(
    data: File,
    output: File,
    *,
    task: TaskName | None = None,
    model: str | Module | None = None,
    preset: str | None = None,
    weights: File | None = None,
    teacher: File | None = None,
    target: File | None = None,
    device: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    loggers: Sequence[str | Logger] = (),
    json: File | None = None,
    progress: Progress = no_progress,
    on_start: Callable[[Mapping[str, Any]], None] = lambda choices: None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    **keys: Any,
) -> Trained:
    """Train on a dataset, and leave checkpoints, curves and `model.onnx` in the folder `output`.

    The `task` follows from the data unless it is stated.
    `model` is a scale or a module of your own. `weights` and `teacher` are checkpoints, or "ships".
    `keys` are those of a recipe, such as `epochs` or `cycle_budget`, and `intensity`, `time_unit` and `sensor_size`,
    which say how the data is read. The same call again resumes.
    """
    written = [(json, guard.RESULTS), (Path(output, "model.onnx"), guard.EXPORT)]
    written += [(Path(output, f"{name}.safetensors"), guard.CHECKPOINT) for name in ("model", "best")]
    # Checkpoints are not held back to the end, since an interrupted run must keep them.
    outputs = guard.Guard(written, files_behind([data, weights, teacher]))
    if target:
        target_of(target)  # A mistake in it would otherwise show only after the first epoch.
    need_pytorch("Training")
    from spikedet.sw.training import run

    trained = run.train(
        data,
        output,
        validate=validate,
        measure_cost=measure_cost,
        progress=progress,
        on_dataset=lambda found: outputs.spare(found.files()),
        model=model,
        preset=preset,
        weights=weights,
        teacher=teacher,
        device=device,
        devices=devices,
        nodes=nodes,
        loggers=loggers,
        on_start=on_start,
        on_epoch=on_epoch,
        changes=keys | {"task": task, "target": str(target) if target else None},
    )
    if json:
        write_json(json, trained.to_json())
    return trained
