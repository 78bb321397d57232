"""`export`, which needs PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from spikedet.runtime.model_files import files_behind
from spikedet.support import guard
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File

if TYPE_CHECKING:
    from torch.nn import Module


def export(
    checkpoint: File | Module, output: File, *, size: tuple[int, int] | None = None, network: Module | None = None
) -> Path:
    """Write a checkpoint or a module as ONNX, for frames of `size`. `network` is the module of your own checkpoint."""
    with guard.guarded([(output, guard.EXPORT)], files_behind([checkpoint])):
        need_pytorch("Exporting")
        from spikedet.sw.training import export

        return export.export(checkpoint, output, size=size, network=network)
