"""`export`, which needs PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from spikedet.runtime.model_files import as_model, as_onnx, files_behind, is_module
from spikedet.runtime.options import check_size
from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File, write_file

if TYPE_CHECKING:
    from torch.nn import Module


def export(
    checkpoint: File | Module, output: File, *, size: tuple[int, int] | None = None, network: Module | None = None
) -> Path:
    """Write a checkpoint or a module as ONNX, for frames of `size`. `network` is the module of your own checkpoint."""
    check_size(size)
    if not isinstance(checkpoint, File) and not is_module(as_model(checkpoint)):
        raise SpikedetError("Only a checkpoint's file or a PyTorch module can be exported.")
    with guard.guarded([(output, guard.EXPORT)], files_behind([checkpoint])):
        need_pytorch("Exporting")
        from spikedet.sw.training import export
        from spikedet.sw.training.checkpoint import description_of
        from spikedet.sw.training.foreign import keeps_state

        if isinstance(checkpoint, File) or not keeps_state(checkpoint) or description_of(checkpoint):
            return export.export(checkpoint, output, size=size, network=network)
        with as_onnx(checkpoint, size) as file:  # This puts another library's neurons at rest.
            model = onnx.load(file)
        onnx.helper.set_model_props(model, {METADATA_KEY: Host(preprocessing=Preprocessing()).to_json()})
        write_file(output, model.SerializeToString())
    return Path(output)
