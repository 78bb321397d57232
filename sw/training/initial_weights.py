"""A run starts from fresh weights, or from a checkpoint to fine-tune."""

from typing import Any

from torch import nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.detector import firing_norms
from spikedet.sw.nn.front_ends import EventDetector
from spikedet.sw.training.checkpoint import Checkpoint
from spikedet.sw.training.events import adapted
from spikedet.sw.training.framing import Framing
from spikedet.sw.training.recipes import PRESETS, Architecture, Recipe, make_recipe, task_of_preset

BUDGET_KEYS = {"spike_budget", "cycle_budget", "energy_budget"}


def inherited_keys(start: Checkpoint | None, preset: str, changes: dict[str, Any]) -> dict[str, Any]:
    """Fine-tuning keeps the checkpoint's network, and its budget unless another is given.

    The window and the neuron may change, since they have no weights.
    """
    if start is None:
        return {}
    kept = start.description.recipe.model_dump(include={*Architecture.model_fields, "gain", "weight_bits"} - {"task"})
    theirs, ours = start.description.recipe.task, task_of_preset(preset)
    if (theirs == "detect") != (ours == "detect"):
        raise SpikedetError(f"{start.path} was trained to {theirs}, and its weights do not fit a network to {ours}.")
    if not BUDGET_KEYS & {*changes, *PRESETS.get(preset, ())} and changes.get("neuron") not in ("relu", "lif"):
        kept |= start.description.recipe.model_dump(include={*BUDGET_KEYS, "target"})
    events = start.description.host.events
    kept["channels"] = None if events else start.description.shape[0]
    if events and changes.get("front_end", events.front_end) == events.front_end:
        kept |= events.model_dump(include={"front_end", "slices", "coarse_slices", "slots"})
        kept |= start.description.recipe.model_dump(include={"frames", "mask", "leak", "learned_thresholds"})
        kept["window_ms"] = events.window_us / 1000
    wanted = make_recipe(preset, **kept | changes)
    for key in ("model", "width", "attention", "channels"):
        if getattr(wanted, key) != kept[key]:
            raise SpikedetError(f"{start.path} has {key} {kept[key]}, not {changes[key]}. Leave `{key}` out.")
    return kept


def starting_network(
    network: nn.Module, start: Checkpoint | None, recipe: Recipe, names: tuple[str, ...], framing: Framing
) -> nn.Module:
    if framing.events:
        network = EventDetector(framing.events, network)
    for norm in firing_norms(network):
        if (norm.weight == 1).all():  # not yet trained
            nn.init.constant_(norm.weight, recipe.gain)
    if start is not None:
        weights = dict(start.groups["model"])
        if framing.events:
            weights = adapted(weights, network.state_dict())
        if start.description.recipe.task != recipe.task:  # A classifier and a segmenter share only their encoder.
            shared = {name: tensor for name, tensor in weights.items() if "encoder" in name.split(".")}
            weights = network.state_dict() | shared
        if start.description.host.names != names:
            # The class logits start afresh, and so do the class towers where their width follows the classes.
            for name, fresh in network.state_dict().items():
                resized = name in weights and weights[name].shape != fresh.shape
                if ".scores." in name or (".class_tower." in name and resized):
                    weights[name] = fresh
        Checkpoint(start.path, start.description, {"model": weights}).network(network)
    return network
