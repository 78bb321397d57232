"""What a run starts from: fresh weights, a checkpoint to fine-tune, or its own last epoch."""

import hashlib
from pathlib import Path
from typing import Any

from torch import nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset
from spikedet.sw.nn.detector import firing_norms
from spikedet.sw.nn.front_ends import EventDetector
from spikedet.sw.training.checkpoint import (
    Checkpoint,
    Description,
    build_network,
)
from spikedet.sw.training.events import adapted
from spikedet.sw.training.framing import Framing
from spikedet.sw.training.recipes import Architecture, Recipe


def inherited_keys(start: Checkpoint | None, changes: dict[str, Any]) -> dict[str, Any]:
    """Fine-tuning keeps the checkpoint's network. Its window and neuron may change, since they have no weights."""
    if start is None:
        return {}
    kept = start.description.recipe.model_dump(include={*Architecture.model_fields, "gain"})
    events = start.description.host.events
    kept["channels"] = None if events else start.description.shape[0]
    if events and changes.get("front_end", events.front_end) == events.front_end:
        kept |= events.model_dump(include={"front_end", "slices", "coarse_slices", "slots"})
        kept["window_ms"] = events.window_us / 1000
    for key in ("model", "attention", "channels"):
        if str(changes.get(key, kept[key])) != str(kept[key]):
            raise SpikedetError(f"{start.path} has {key} {kept[key]}, not {changes[key]}. Leave `{key}` out.")
    return kept


def starting_network(
    network: nn.Module | None, start: Checkpoint | None, recipe: Recipe, names: tuple[str, ...], framing: Framing
) -> nn.Module:
    if network is None:
        network = build_network(recipe, len(names), framing.shape[0])
    if framing.events:
        network = EventDetector(framing.events, network)
    for norm in firing_norms(network):
        if (norm.weight == 1).all():  # not yet trained
            nn.init.constant_(norm.weight, recipe.gain)
    if start is not None:
        weights = dict(start.groups["model"])
        if framing.events:
            weights = adapted(weights, network.state_dict())
        if start.description.host.names != names:
            # The class logits start afresh, and so do the class towers where their width follows the classes.
            for name, fresh in network.state_dict().items():
                resized = name in weights and weights[name].shape != fresh.shape
                if ".scores." in name or (".class_tower." in name and resized):
                    weights[name] = fresh
        Checkpoint(start.path, start.description, {"model": weights}).network(network)
    return network


def data_digest(dataset: Dataset, start: Checkpoint | None) -> str:
    """Tells one run's data and starting weights from another's, wherever the files have moved."""
    digest = hashlib.sha256(start.path.read_bytes() if start else b"")
    for sample in dataset.train:
        digest.update(sample.path.name.encode(errors="replace") + sample.boxes.tobytes() + sample.classes.tobytes())
    return digest.hexdigest()


def earlier_run(output: Path, description: Description) -> Checkpoint | None:
    last = output / "last.safetensors"
    if not last.exists():
        if (output / "model.onnx").exists() or (output / "model.safetensors").exists():
            raise SpikedetError(f"{output} already holds a model. Choose another folder, or remove it.")
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpikedetError(f"Cannot make the folder {output}: {error.strerror}. Choose another.") from error
        return None
    earlier = Checkpoint.load(last)
    if earlier.description.model_copy(update={"history": ()}) != description:
        changed = [key for key, value in description.recipe if getattr(earlier.description.recipe, key) != value]
        raise SpikedetError(
            f"{output} holds a run with different {', '.join(changed) or 'data or weights'}. Repeat its command to "
            f"resume it, or choose another folder; to train it further, give {last} as `weights`."
        )
    return earlier
