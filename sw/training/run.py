"""A training run, from a dataset to the files in its folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.fabric import Fabric
from lightning.fabric.accelerators import MPSAccelerator
from torch import nn

from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data import Dataset, load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.tasks.scores import Scores
from spikedet.sw.tasks.task import Forward
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.checkpoint import (
    Checkpoint,
    Description,
    Epoch,
    core_and_host,
    describe_head,
    with_numpy,
)
from spikedet.sw.training.curves import write_curves
from spikedet.sw.training.events import EventPictures, event_framing
from spikedet.sw.training.export import export
from spikedet.sw.training.framing import choose_framing
from spikedet.sw.training.initial_weights import data_digest, earlier_run, inherited_keys, starting_network
from spikedet.sw.training.recipes import make_recipe
from spikedet.sw.training.rounding import round_weights
from spikedet.sw.training.trainer import Trainer, best_precision, keep_freed_memory

Validate = Callable[[Forward, tuple[int, ...], Host, Dataset], Scores | None]


@dataclass(frozen=True)
class Trained:
    onnx: Path
    checkpoint: Path
    history: tuple[Epoch, ...]


def train(
    data: Path | str,
    output: Path | str,
    *,
    validate: Validate,
    on_dataset: Callable[[Dataset], object],
    model: str | nn.Module | None = None,
    preset: str | None = None,
    weights: Path | str | None = None,
    device: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    progress: Progress = no_progress,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    **changes: Any,
) -> Trained:
    """Train a scale of SpikeDet, or a module of your own, and write its checkpoints, curves and model.onnx.

    `changes` are keys of the recipe; None leaves the preset's value. `weights` is a checkpoint to fine-tune.
    Calling it again with the same arguments resumes from the last finished epoch.
    """
    output, device = Path(output), _find_device(device, devices, nodes)
    own_network = model if isinstance(model, nn.Module) else None
    start = Checkpoint.load(weights) if weights else None
    changes = {
        key: value for key, value in (changes | {"model": None if own_network else model}).items() if value is not None
    }
    recipe = make_recipe(
        preset or ("laptop" if device == "cpu" else "coco"), **inherited_keys(start, changes) | changes
    )
    if recipe.batch % (devices * nodes) or recipe.batch < 2 * devices * nodes:
        raise SpikedetError(
            f"A batch of {recipe.batch} does not give {devices * nodes} devices an equal share of at least 2 "
            "pictures. Change `batch`."
        )

    of_events = recipe.front_end is not None or holds_recordings(data)
    recordings = load_recordings(data) if of_events else None
    dataset = recordings or load_dataset(data, decode=True)
    on_dataset(dataset)
    if not any(len(sample.boxes) for sample in dataset.train):
        raise SpikedetError(f"The training split of {data} has no labelled object. Check where its labels are.")
    framing = event_framing(recordings.train, recipe) if recordings else choose_framing(dataset.train, recipe)
    torch.manual_seed(recipe.seed)
    network = starting_network(own_network, start, recipe, dataset.names, framing)
    head = describe_head(core_and_host(network, Host())[0], framing.shape[0], framing.side, len(dataset.names))
    description = Description(
        own_network=own_network is not None,
        recipe=recipe,
        shape=framing.shape,
        host=Host(preprocessing=framing.preprocessing, head=head, names=dataset.names, events=framing.events),
        data_digest=data_digest(dataset, start),
    )
    earlier = earlier_run(output, description)

    keep_freed_memory()
    fabric = Fabric(
        accelerator=device,
        devices=devices,
        num_nodes=nodes,
        strategy="ddp" if devices * nodes > 1 else "auto",
        precision=best_precision(device),  # type: ignore[arg-type]
    )
    fabric.launch()
    trainer = Trainer(
        fabric,
        network,
        (EventPictures if of_events else Pictures)(dataset.train, recipe, framing),
        task_type(description.host),
    )
    if earlier:
        earlier.network(trainer.average.network)
        trainer.restore(earlier.groups)
        description = earlier.description

    for number in range(len(description.history), recipe.epochs):
        epoch = trainer.run_epoch(number, progress if fabric.is_global_zero else no_progress)
        if fabric.is_global_zero:
            description = _finish_epoch(trainer, description, epoch, dataset, output, validate)
            on_epoch(description.history[-1])
        description = fabric.broadcast(description)

    trained = Trained(output / "model.onnx", output / "model.safetensors", description.history)
    network.load_state_dict(trainer.average.network.state_dict())
    if own_network is None and recipe.neuron == "telif":
        round_weights(core_and_host(network, description.host)[0], framing.preprocessing.divisor)
    if fabric.is_global_zero:
        Checkpoint(trained.checkpoint, description, {"model": network.state_dict()}).save()
        export(trained.checkpoint, trained.onnx, network=trainer.average.network)
    fabric.barrier()
    return trained


def _find_device(device: str, devices: int, nodes: int) -> str:
    present = {"cuda": torch.cuda.device_count(), "mps": int(MPSAccelerator.is_available()), "cpu": devices}
    if min(devices, nodes) < 1:
        raise SpikedetError("`devices` and `nodes` are counts, of at least 1.")
    if device == "auto":
        device = next(name for name, count in present.items() if count)
    if present.get(device, 0) < devices:
        raise SpikedetError(
            f"There are not {devices} devices of kind {device!r} here. The kinds are cpu, cuda and mps."
        )
    return device


def _finish_epoch(
    trainer: Trainer, description: Description, epoch: Epoch, dataset: Dataset, output: Path, validate: Validate
) -> Description:
    """Validate if it is due, and save. The history in the result has this epoch."""
    recipe, network = description.recipe, trainer.average.network
    due = epoch.epoch * recipe.validations // recipe.epochs > (epoch.epoch - 1) * recipe.validations // recipe.epochs
    if due and (scores := validate(*with_numpy(network, description), dataset)):
        epoch = epoch.model_copy(update={key: scores.figures[key] for key in scores.headline})
    best = max((earlier.map50_95 or 0 for earlier in description.history), default=0)
    description = description.model_copy(update={"history": (*description.history, epoch)})
    if epoch.map50_95 is not None and epoch.map50_95 >= best:
        Checkpoint(output / "best.safetensors", description, {"model": network.state_dict()}).save()
    write_curves(description.history, output)
    Checkpoint(output / "last.safetensors", description, trainer.state()).save()
    return description
