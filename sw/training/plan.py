"""Settles everything that a user left open, before any file is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spikedet.spec.host import Host, Intensity
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import validated
from spikedet.sw.data import Dataset, load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings
from spikedet.sw.events.recording import Stated
from spikedet.sw.nn.front_ends import without_front_end
from spikedet.sw.nn.neuron import has_neurons
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.checkpoint import Checkpoint, Description, describe_head, open_checkpoint
from spikedet.sw.training.distillation import load_teacher
from spikedet.sw.training.events import EventPictures, event_framing
from spikedet.sw.training.folder import data_digest
from spikedet.sw.training.framing import Framing, choose_framing
from spikedet.sw.training.initial_weights import inherited_keys, starting_network
from spikedet.sw.training.recipes import Architecture, make_recipe


@dataclass(frozen=True)
class Plan:
    preset: str
    description: Description
    dataset: Dataset
    framing: Framing
    network: nn.Module
    teacher: nn.Module | None

    def pictures(self) -> Pictures:
        kind = EventPictures if self.framing.events else Pictures
        return kind(self.dataset.train, self.description.recipe, self.framing)

    def choices(self, steps: int) -> dict[str, Any]:
        """List what was chosen, for the user to check."""
        recipe, framing, own = self.description.recipe, self.framing, self.description.own_network
        return {
            "data": self.dataset.summary(),
            "preset": self.preset,
            "scale": None if own else recipe.model,
            "window": None if own or recipe.neuron == "relu" else recipe.window,
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "weight_bits": recipe.weight_bits,
            "channels": framing.shape[0],
            "frame": framing.shape[1:],
            "native": framing.native,
            "crop": framing.side if framing.cropped else None,
            "epochs": recipe.epochs,
            "steps": steps,
            "batch": recipe.batch,
            "budget": recipe.cost_budgets or ({"spikes_per_synapse": recipe.spike_budget} if recipe.budgeted else {}),
        }


def make_plan(
    data: Path | str,
    model: str | nn.Module | None,
    preset: str,
    weights: Path | str | None,
    teacher: Path | str | None,
    changes: dict[str, Any],
    on_dataset: Callable[[Dataset], object],
) -> Plan:
    own_network = model if isinstance(model, nn.Module) else None
    start, master = (open_checkpoint(each) if each else None for each in (weights, teacher))
    changes = changes | {"model": model if own_network is None else None}
    changes = {key: value for key, value in changes.items() if value is not None}
    stated = Stated(changes.pop("time_unit", None), changes.pop("sensor_size", None))
    intensity = _intensity(start, changes.pop("intensity", {}))
    if own_network is not None and (unused := sorted(changes.keys() & Architecture.model_fields.keys())):
        raise SpikedetError(f"`{unused[0]}` builds a SpikeDet, and would not change your own network. Leave it out.")
    recipe = make_recipe(preset, **inherited_keys(start, preset, changes) | changes)

    recordings = (
        load_recordings(data, stated=stated) if recipe.front_end is not None or holds_recordings(data) else None
    )
    dataset = recordings or load_dataset(data, decode=intensity)
    on_dataset(dataset)
    if not any(len(sample.boxes) for sample in dataset.train):
        raise SpikedetError(f"The training split of {data} has no labelled object. Check where its labels are.")
    framing = (
        event_framing(recordings.train, recipe) if recordings else choose_framing(dataset.train, recipe, intensity)
    )
    torch.manual_seed(recipe.seed)
    network = starting_network(own_network, start, recipe, dataset.names, framing)
    core = without_front_end(network)
    if recipe.budgeted and not has_neurons(core) and any(isinstance(each, nn.ReLU) for each in core.modules()):
        raise SpikedetError("A ReLU network has no spikes to budget. First convert it with spikedet.nn.convert_relu.")

    head = describe_head(core, framing.shape[0], framing.side, len(dataset.names))
    host = Host(preprocessing=framing.preprocessing, head=head, names=dataset.names, events=framing.events)
    layers = "" if own_network is None else repr(own_network)
    digest = data_digest(dataset, [each.path for each in (start, master) if each], layers)
    description = Description(
        own_network=own_network is not None, recipe=recipe, shape=framing.shape, host=host, data_digest=digest
    )
    loaded = load_teacher(master, host, framing.shape[0]) if master else None
    return Plan(preset, description, dataset, framing, network, loaded)


def _intensity(start: Checkpoint | None, stated: Intensity | Mapping[str, Any]) -> Intensity:
    """Fine-tuning reads images as its checkpoint did, unless the user states otherwise."""
    earlier = start and start.description.host.preprocessing
    return validated(
        Intensity, dict(stated) or (dict(earlier.intensity) if earlier else {}), "That intensity cannot be"
    )
