"""`train` and `export`, which need PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.api.common import check_destinations
from spikedet.report.files import write_json
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from torch.nn import Module

    from spikedet.sw.training.run import Trained


def train(
    data: File, output: File, *, json: File | None = None, progress: Progress = no_progress, **options: Any
) -> Trained:
    """Train on a dataset, and leave checkpoints, curves and `model.onnx` in the folder `output`.

    `model` is a scale of SpikeDet or a module of your own. Other options are `preset`, `weights`, `device`, `devices`,
    `nodes`, `on_epoch`, and the keys of a recipe, such as `epochs`. The same call again resumes.
    """
    models = [Path(output, name) for name in ("model.onnx", "model.safetensors", "best.safetensors")]
    check_destinations([json, *models], [data, options.get("weights")])
    need_pytorch("Training")
    from spikedet.sw.data import load_dataset
    from spikedet.sw.events.datasets import holds_recordings, load_recordings
    from spikedet.sw.training import run

    if json and Path(json).exists():
        check_destinations([json], (load_recordings if holds_recordings(data) else load_dataset)(data).files())
    trained = run.train(data, output, progress=progress, **options)
    if json:
        write_json(json, vars(trained))
    return trained


def export(
    checkpoint: File | Module, output: File, *, size: tuple[int, int] | None = None, network: Module | None = None
) -> Path:
    """Write a checkpoint or a module as ONNX, for frames of `size`. `network` is the module of your own checkpoint."""
    check_destinations([output], [checkpoint])
    need_pytorch("Exporting")
    from spikedet.sw.training import export

    return export.export(checkpoint, output, size=size, network=network)
