"""Builds the network that a recipe names, and finds out what any network's outputs are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from spikedet.spec.events import EventInput
from spikedet.spec.host import YOLOX_BOX_CHANNELS, Head, Level, TaskName
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.support.errors import SpikedetError
from spikedet.support.user_code import load_named
from spikedet.sw.nn.classifier import SpikeClassifier
from spikedet.sw.nn.dasnn import DASNN
from spikedet.sw.nn.detector import SpikeDet
from spikedet.sw.nn.neuron import ILIF, replace_neurons
from spikedet.sw.nn.rvt import MOST_COUNTS, RVT
from spikedet.sw.nn.segmenter import SpikeSegmenter
from spikedet.sw.nn.streaming import LIF, TimeStepped
from spikedet.sw.tasks.choosing import TASKS
from spikedet.sw.training.recipes import Architecture

NETWORKS: dict[TaskName, Callable[..., nn.Module]] = {
    "detect": SpikeDet,
    "classify": SpikeClassifier,
    "segment": SpikeSegmenter,
}


def build_network(
    architecture: Architecture,
    classes: int,
    channels: int,
    events: EventInput | None = None,
    own_attention: type[nn.Module] | None = None,
) -> nn.Module:
    window, neuron = architecture.window, architecture.neuron
    family, _, scale = architecture.model.partition("-")
    if family == "dasnn":
        slots = events.slots if events and events.front_end == "sda-mtf" else 1
        return DASNN(scale, classes, channels, window=window, slots=slots, spiking_stem=architecture.stem == "spiking")
    if family == "rvt":
        frames, counted = (events.frames, not events.layers) if events else (1, False)
        return RVT(classes, channels, frames=frames, most_counts=MOST_COUNTS if counted else None)
    network = NETWORKS[architecture.task](
        architecture.model,
        classes,
        channels,
        window=min(window, MAX_WINDOW),
        attention=own_attention or architecture.attention,
        pooling=architecture.pooling,
        **({"width": architecture.width} if architecture.task == "detect" else {}),
    )
    if neuron == "lif":
        return TimeStepped(replace_neurons(network, partial(LIF, window)), window)
    if neuron == "ilif":
        return replace_neurons(network, partial(ILIF, window))
    return replace_neurons(network, nn.ReLU) if neuron == "relu" else network


def take_own_attention(changes: dict[str, Any]) -> type[nn.Module] | None:
    """Remove a user's own class from the recipe's keys, since a checkpoint never names code to run."""
    stated = changes.get("attention", "")
    if isinstance(stated, str) and ":" not in stated:
        return None
    del changes["attention"]
    return load_named(stated, "attention", "CLASS") if isinstance(stated, str) else stated


def output_names(head: Head | None) -> list[str]:
    return [name for level in head.levels for name in (level.boxes, level.scores)] if head else ["logits"]


def _trial_outputs(network: nn.Module, channels: int, side: int) -> Any:
    training = network.training
    try:
        with torch.no_grad():
            return network.eval()(torch.zeros(1, channels, side, side))
    except RuntimeError as error:
        raise SpikedetError(f"The network fails on a {channels}×{side}×{side} image: {error}") from error
    finally:
        network.train(training)


def check_logits(network: nn.Module, task: TaskName, channels: int, side: int, classes: int) -> None:
    """Run a classifier or a segmenter once, to see that its output suits the data."""
    outputs = _trial_outputs(network, channels, side)
    shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else None
    if shape is None or TASKS[task].count_classes({"logits": shape}) != classes:
        raise SpikedetError(
            f"To {task} into {classes} classes, a network returns {TASKS[task].expected_outputs}. "
            f"This one returns {shape or type(outputs).__name__}."
        )


def describe_head(network: nn.Module, channels: int, side: int, classes: int) -> Head:
    """Find a detector's strides and bins by running it once."""
    outputs = _trial_outputs(network, channels, side)
    shapes = [tuple(output.shape[1:]) for output in outputs] if isinstance(outputs, tuple | list) else []
    if shapes and all(len(shape) == 3 for shape in shapes):
        boxes, grids = shapes[0][0], list(dict.fromkeys(shape[1] for shape in shapes))
        if shapes == [(depth, grid, grid) for grid in grids for depth in (boxes, classes)]:
            strides = [side // grid for grid in grids]
            levels = tuple(Level(stride=s, boxes=f"boxes_{s}", scores=f"scores_{s}") for s in strides)
            if boxes == YOLOX_BOX_CHANNELS:
                return Head(kind="yolox", levels=levels, nms_iou=getattr(network, "nms_iou", DASNN.nms_iou))
            if boxes > 4 and boxes % 4 == 0:
                return Head(levels=levels, bins=boxes // 4)
    raise SpikedetError(
        f"To train on {classes} classes, a network returns box logits (4·bins × H × W) and class logits "
        f"({classes} × H × W) for each stride; this one returns {shapes or type(outputs).__name__}. "
        "End it with spikedet.nn.DetectionHead."
    )
