"""Settles everything that a user left open, before any file is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spikedet.spec.host import Host, Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset, load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings
from spikedet.sw.events.recording import Stated
from spikedet.sw.nn.front_ends import without_front_end
from spikedet.sw.nn.neuron import has_neurons
from spikedet.sw.overrides import stated_intensity
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.checkpoint import Checkpoint, Description, open_checkpoint
from spikedet.sw.training.class_pictures import (
    ClassPictures,
    RecordingClassPictures,
    class_framing,
    recording_class_framing,
)
from spikedet.sw.training.distillation import load_teacher
from spikedet.sw.training.events import EventPictures, event_framing
from spikedet.sw.training.folder import data_digest
from spikedet.sw.training.framing import Framing, choose_framing
from spikedet.sw.training.initial_weights import inherited_keys, starting_network
from spikedet.sw.training.mask_pictures import MaskPictures, mask_framing
from spikedet.sw.training.networks import build_network, check_logits, describe_head, take_own_attention
from spikedet.sw.training.recipes import DEFAULT_PRESETS, PRESETS, Architecture, Recipe, make_recipe, task_of_preset

IMAGE_PICTURES: dict[str, type[Pictures]] = {"detect": Pictures, "classify": ClassPictures, "segment": MaskPictures}
RECORDING_PICTURES: dict[str, type[Pictures]] = {"detect": EventPictures, "classify": RecordingClassPictures}


@dataclass(frozen=True)
class Plan:
    preset: str
    description: Description
    dataset: Dataset
    framing: Framing
    network: nn.Module
    teacher: nn.Module | None

    def pictures(self) -> Pictures:
        kind = (RECORDING_PICTURES if self.framing.events else IMAGE_PICTURES)[self.dataset.task]
        return kind(self.dataset.train, self.description.recipe, self.framing)

    def choices(self, steps: int) -> dict[str, Any]:
        """List what was chosen, for the user to check."""
        recipe, framing, own = self.description.recipe, self.framing, self.description.own_network
        return {
            "data": self.dataset.summary(),
            "task": recipe.task,
            "preset": self.preset,
            "scale": None if own else recipe.model,
            "window": None if own or recipe.neuron == "relu" or recipe.model == "rvt-t" else recipe.window,
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "weight_bits": recipe.weight_bits,
            "channels": framing.shape[0],
            "frame": framing.shape[1:],
            "native": framing.native,
            "crop": framing.side if framing.cropped and recipe.task != "classify" else None,
            "epochs": recipe.epochs,
            "steps": steps,
            "batch": recipe.batch,
            "budget": recipe.cost_budgets or ({"spikes_per_synapse": recipe.spike_budget} if recipe.budgeted else {}),
        }


def make_plan(
    data: Path | str,
    model: str | nn.Module | None,
    preset: str | None,
    weights: Path | str | None,
    teacher: Path | str | None,
    changes: dict[str, Any],
    on_dataset: Callable[[Dataset], object],
    device: str,
) -> Plan:
    own_network = model if isinstance(model, nn.Module) else None
    start, master = (open_checkpoint(each) if each else None for each in (weights, teacher))
    changes = changes | {"model": model if own_network is None else None}
    changes = {key: value for key, value in changes.items() if value is not None}
    stated = Stated(changes.pop("time_unit", None), changes.pop("sensor_size", None))
    intensity = _intensity(start, changes.pop("intensity", {}))
    if own_network is not None and (unused := sorted(changes.keys() & Architecture.model_fields.keys() - {"task"})):
        raise SpikedetError(f"`{unused[0]}` builds a SpikeDet, and would not change your own network. Leave it out.")
    own_attention = take_own_attention(changes)

    task = changes.get("task") or (None if preset in (None, "laptop") else task_of_preset(preset))
    if task not in (None, *DEFAULT_PRESETS):
        raise SpikedetError(f"There is no task {task!r}. Choose one of: {', '.join(DEFAULT_PRESETS)}.")
    stated_front_end = changes.get("front_end") or PRESETS.get(preset or "", {}).get("front_end")
    of_events = bool(stated_front_end or (start and start.description.host.events)) or holds_recordings(data)
    dataset: Dataset = (
        load_recordings(data, task=task, stated=stated)
        if of_events
        else load_dataset(data, task=task, decode=intensity)
    )
    on_dataset(dataset)
    if dataset.task == "detect" and not any(len(sample.boxes) for sample in dataset.train):
        raise SpikedetError(f"The training split of {data} has no labelled object. Check where its labels are.")
    if preset is None or preset == "laptop":
        preset = DEFAULT_PRESETS[dataset.task][preset is None and device != "cpu"]
    recipe = make_recipe(preset, **inherited_keys(start, preset, changes) | changes)
    framing = _choose_framing(dataset.train, recipe, intensity, of_events)
    torch.manual_seed(recipe.seed)
    classes, channels = len(dataset.names), framing.shape[0]
    fresh = (
        build_network(recipe, classes, channels, framing.events, own_attention) if own_network is None else own_network
    )
    own_network = fresh if own_attention else own_network
    network = starting_network(fresh, start, recipe, dataset.names, framing)
    core = without_front_end(network)
    if recipe.budgeted and not has_neurons(core) and any(isinstance(each, nn.ReLU) for each in core.modules()):
        raise SpikedetError("A ReLU network has no spikes to budget. First convert it with spikedet.nn.convert_relu.")

    host = Host(preprocessing=framing.preprocessing, names=dataset.names, events=framing.events)
    if recipe.task == "detect":
        head = describe_head(core, channels, framing.side, classes)
        host = host.model_copy(update={"head": head.model_copy(update={"voting": recipe.voting})})
    else:
        check_logits(core, recipe.task, channels, framing.side, classes)
        host = host.model_copy(update={"task": recipe.task})
    layers = "" if own_network is None else repr(own_network)
    digest = data_digest(dataset, [each.path for each in (start, master) if each], layers)
    description = Description(
        own_network=own_network is not None, recipe=recipe, shape=framing.shape, host=host, data_digest=digest
    )
    loaded = load_teacher(master, host, framing.shape[0]) if master else None
    return Plan(preset, description, dataset, framing, network, loaded)


def _choose_framing(samples: Any, recipe: Recipe, intensity: Intensity, of_events: bool) -> Framing:
    if of_events:
        return (event_framing if recipe.task == "detect" else recording_class_framing)(samples, recipe)
    choosers = {"detect": choose_framing, "classify": class_framing, "segment": mask_framing}
    return choosers[recipe.task](samples, recipe, intensity)  # type: ignore[operator]


def _intensity(start: Checkpoint | None, stated: Intensity | Mapping[str, Any]) -> Intensity:
    """Fine-tuning reads images as its checkpoint did, unless the user states otherwise."""
    earlier = start and start.description.host.preprocessing
    return stated_intensity(stated or (earlier.intensity if earlier else None))
