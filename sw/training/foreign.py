"""Exports a module that was written with another library, such as SpikingJelly, snnTorch or sinabs."""

import copy
import logging
import math
import warnings
from pathlib import Path

import torch
from torch import nn

from spikedet.support.errors import SpikedetError

RESETS = ("reset", "reset_mem", "reset_states")  # These clear a neuron in SpikingJelly, snnTorch and sinabs.
LIBRARIES = {"spikingjelly", "snntorch", "sinabs"}


def _libraries_of(part: nn.Module) -> set[str]:
    """Name the libraries that its class, or a class that it extends, comes from."""
    return {kind.__module__.partition(".")[0] for kind in type(part).__mro__} & LIBRARIES


def _libraries(module: nn.Module) -> set[str]:
    return set().union(*map(_libraries_of, module.modules()))


def keeps_state(module: nn.Module) -> bool:
    return bool(_libraries(module))


def possible_channels(module: nn.Module, size: tuple[int, int]) -> list[int]:
    """List the channels that its convolutions take or, if it has none, that its linear layers take once flattened."""
    parts, pixels = list(module.modules()), math.prod(size)
    widths = [part.in_features for part in parts if isinstance(part, nn.Linear)]
    flattened = [width // pixels for width in widths if 0 < pixels <= width and width % pixels == 0]
    return [part.in_channels for part in parts if isinstance(part, nn.Conv2d)] or flattened


def image_shape(module: nn.Module, size: tuple[int, int] | None) -> tuple[int, ...]:
    if size is None:
        raise SpikedetError("Give the module some frames as tensors or a DataLoader, or give `size=(height, width)`.")
    if not (channels := possible_channels(module, size)):
        raise SpikedetError(
            f"No layer of the module takes images of {size[0]}×{size[1]}. "
            "Give their true size, or give the module some frames as tensors or a DataLoader."
        )
    return channels[0], *size


def export_for(module: nn.Module, frame_shape: tuple[int, ...], output: Path) -> Path:
    """Write a module as ONNX for a batch of one such frame, with every neuron at rest. The module is left as it was."""
    # Membranes that training has left behind are part of a graph of gradients, which cannot be copied.
    held = (value for part in module.modules() for value in _tensors_of(part) if not value.is_leaf)
    module = copy.deepcopy(module, {id(value): value.detach().clone() for value in held}).cpu().eval()
    frame, failures = torch.zeros(1, *frame_shape), []
    logger = logging.getLogger("torch")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # snnTorch exports only through TorchScript, and SpikingJelly 2 only through the current exporter.
            for dynamo in (True, False) if "spikingjelly" in _libraries(module) else (False, True):
                try:
                    _rest(module)
                    module(frame)  # The libraries give their membranes a size in the first call.
                    _rest(module)
                    torch.onnx.export(module, (frame,), output, input_names=["frame"], dynamo=dynamo, verbose=False)
                    return output
                except Exception as error:  # A user's forward pass may raise anything.
                    failures.append(str(error.__cause__ or error).strip().partition("\n")[0])
    finally:
        logger.setLevel(level)
    raise SpikedetError(
        f"PyTorch cannot export the module for an input of {list(frame.shape)}: {failures[0]} "
        "It has to take one batch, with the batch's axis first, and run all of its time steps."
    )


def _tensors_of(part: nn.Module) -> list[torch.Tensor]:
    values = [
        inner for value in vars(part).values() for inner in (value.values() if isinstance(value, dict) else [value])
    ]
    return [value for value in values if isinstance(value, torch.Tensor)]


def _rest(module: nn.Module) -> None:
    for part in filter(_libraries_of, module.modules()):
        for name in RESETS:
            if callable(reset := getattr(part, name, None)):
                reset()
