"""From PyTorch to ONNX in standard operators, with static shapes and batch norm folded into the convolutions."""

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn

from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.sw.training.checkpoint import Checkpoint, core_and_host, output_names

OPSET = 18
LONGEST_SIDE = 4096


def export(
    checkpoint: Path | str | nn.Module,
    output: Path | str,
    *,
    size: tuple[int, int] | None = None,
    network: nn.Module | None = None,
) -> Path:
    """Write a checkpoint, or any module that takes pixels ÷ 255, as ONNX for frames of `size` (height, width).

    `network` is the module for a checkpoint of your own network. A module by itself is exported with no head
    description, so `run` gives its raw outputs.
    """
    if size and not all(0 < side <= LONGEST_SIDE for side in size):
        raise SpikedetError(f"A frame's sides are at most {LONGEST_SIDE} and positive, not {size[0]}×{size[1]}.")
    if isinstance(checkpoint, nn.Module):
        module, host = checkpoint, Host(preprocessing=Preprocessing())
        if size is None:
            raise SpikedetError("To export a module, give `size=(height, width)`.")
        shape = (_input_channels(module, size), *size)
    else:
        loaded = Checkpoint.load(checkpoint)
        module, host = core_and_host(loaded.network(network), loaded.description.host)
        shape = (loaded.description.shape[0], *(size or loaded.description.shape[1:]))
        if any(side % 32 for side in shape[1:]):
            raise SpikedetError(f"A detector's height and width are multiples of 32, not {shape[1]}×{shape[2]}.")

    model = _to_onnx(module, shape, output_names(host.head) if host.head else None)
    onnx.helper.set_model_props(model, {METADATA_KEY: host.to_json()})
    with replacing(output) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return Path(output)


def _input_channels(module: nn.Module, size: tuple[int, int]) -> int:
    """The fewest channels, among those that its convolutions take, on which the module runs."""
    trial, failures = copy.deepcopy(module).cpu().eval().requires_grad_(False), []
    for channels in sorted({layer.in_channels for layer in module.modules() if isinstance(layer, nn.Conv2d)}):
        try:
            trial(torch.zeros(1, channels, *size))
        except RuntimeError as error:
            failures.append(f"It fails on {channels}×{size[0]}×{size[1]}: {error}")
        else:
            return channels
    raise SpikedetError(
        f"To export a module, it must start with a convolution that takes this size. {''.join(failures[:1])}"
    )


def _to_onnx(module: nn.Module, shape: tuple[int, ...], names: list[str] | None) -> onnx.ModelProto:
    from onnxscript import optimizer

    module = copy.deepcopy(module).cpu().eval().requires_grad_(False)
    frame = torch.zeros(1, *shape)
    file: Any = io.BytesIO()
    try:
        outputs = module(frame)
    except RuntimeError as error:
        raise SpikedetError(f"The network fails on a frame of shape {shape}: {error}") from error
    names = names or (["output"] if torch.is_tensor(outputs) else [f"output_{n}" for n in range(len(outputs))])
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but is many times faster than its successor and keeps layer names.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (frame,),
            file,
            input_names=["pixels"],
            output_names=names,
            opset_version=OPSET,
            dynamo=False,
        )
    return optimizer.optimize(onnx.load_from_string(file.getvalue()))
