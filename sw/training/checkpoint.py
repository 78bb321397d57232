"""Checkpoints: tensors and a JSON description in one safetensors file, so that loading one never runs code."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Final, Literal, NamedTuple

import numpy as np
import safetensors.torch
import torch
from pydantic import Field, ValidationError
from torch import Tensor, nn

from spikedet.spec.events import MAX_SLICES, POLARITIES
from spikedet.spec.host import Host
from spikedet.support.alignment import round_up
from spikedet.support.errors import SpikedetError
from spikedet.support.files import write_file
from spikedet.support.validation import describe
from spikedet.sw.nn.front_ends import EventDetector, without_front_end
from spikedet.sw.pretrained import SHIPPED_CHECKPOINT, names_shipped
from spikedet.sw.tasks.task import Forward
from spikedet.sw.training.networks import build_network, check_logits, describe_head, output_names
from spikedet.sw.training.recipes import Recipe, Settings, Side

METADATA_KEY, CHECKSUM_KEY = "spikedet.checkpoint", "spikedet.sha256"
DESCRIPTION_ATTRIBUTE = "_spikedet_description"  # A module from `load_checkpoint` has its description here.
VERSION: Final = 2  # Version 1 has no checksum.
SCORE_NAMES = {"map50": "mAP50", "map50_95": "mAP50:95", "top1": "top-1", "top5": "top-5", "miou": "mIoU"}


def score_texts(figures: Mapping[str, float]) -> list[str]:
    return [f"{name} {100 * figures[key]:.1f}" for key, name in SCORE_NAMES.items() if key in figures]


class Epoch(Settings):
    """One row of a run's history. Losses and spikes are means over the training pictures."""

    epoch: int
    seconds: float
    losses: dict[str, float]
    spikes_per_synapse: float | None = None
    map50: float | None = None
    map50_95: float | None = None
    top1: float | None = None
    top5: float | None = None
    miou: float | None = None
    cycles: float | None = None  # These two are measured only under a budget in cycles or energy.
    energy_mj: float | None = None

    @property
    def accuracy(self) -> float | None:
        """The score by which the best epoch is chosen, if this one was validated."""
        return next((score for score in (self.map50_95, self.top1, self.miou) if score is not None), None)

    def score_texts(self) -> list[str]:
        return score_texts(self.figures())

    def figures(self) -> dict[str, float]:
        losses = {f"{name}_loss": loss for name, loss in self.losses.items()}
        return self.model_dump(exclude={"losses"}, exclude_none=True) | losses


class Description(Settings):
    version: Literal[1, 2] = VERSION
    own_network: bool  # the user's own module, which only their code can build
    recipe: Recipe
    shape: tuple[Annotated[int, Field(ge=1, le=POLARITIES * MAX_SLICES)], Side, Side]
    host: Host
    data_digest: str = ""
    history: tuple[Epoch, ...] = ()


def core_and_host(network: nn.Module, host: Host) -> tuple[nn.Module, Host]:
    """The part that is compiled, and the host's side, to which an event front end's weights belong."""
    if isinstance(network, EventDetector):
        return network.detector, host.model_copy(update={"events": network.front_end.describe()})
    return network, host


class NumpyNetwork(NamedTuple):
    forward: Forward
    shape: tuple[int, ...]
    host: Host


def with_numpy(network: nn.Module, description: Description) -> NumpyNetwork:
    """Give the network, which must be in evaluation mode, with NumPy in and out."""
    network, host = core_and_host(network, description.host)
    names, device = output_names(description.host.head), next(network.parameters()).device

    @torch.no_grad()
    def forward(frame: np.ndarray) -> dict[str, np.ndarray]:
        outputs = network(torch.from_numpy(frame).to(device))
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        return {name: output.float().cpu().numpy() for name, output in zip(names, outputs, strict=True)}

    return NumpyNetwork(forward, description.shape, host)


@dataclass(frozen=True)
class Checkpoint:
    """`groups["model"]` holds the weights to use. A run's last checkpoint has more groups, to resume from."""

    path: Path
    description: Description
    groups: Mapping[str, Mapping[str, Tensor]]

    def save(self) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        text = self.description.model_copy(update={"version": VERSION}).model_dump_json()
        metadata = {METADATA_KEY: text, CHECKSUM_KEY: _checksum(text, tensors)}
        write_file(self.path, safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path | str) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"model": {}}
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                description, tensors = Description.model_validate_json(metadata[METADATA_KEY]), file.get_tensors()
        except OSError as error:
            raise SpikedetError(f"Cannot read {path}. Give a .safetensors file that `train` wrote.") from error
        except (safetensors.SafetensorError, KeyError) as error:
            raise SpikedetError(
                f"{path} is damaged or not a spikedet checkpoint. Give a .safetensors file that `train` wrote."
            ) from error
        except ValidationError as error:
            raise SpikedetError(f"{path} is damaged or from a newer spikedet ({describe(error)}).") from error
        checked = description.version > 1 or CHECKSUM_KEY in metadata
        if checked and metadata.get(CHECKSUM_KEY) != _checksum(metadata[METADATA_KEY], tensors):
            raise SpikedetError(f"{path} is damaged: it does not match its checksum. Copy it again, or give another.")
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        if not (description.host.head or description.recipe.task != "detect") or not description.host.names:
            raise SpikedetError(f"{path} is damaged: it describes no head. Give a file that `train` wrote.")
        for name, tensor in groups["model"].items():
            if not tensor.isfinite().all() or (name.endswith("running_var") and (tensor < 0).any()):
                raise SpikedetError(
                    f"{path} has impossible values, such as NaN, in {name}. Give an earlier checkpoint."
                )
        return cls(Path(path), description, groups)

    def network(self, module: nn.Module | None = None) -> nn.Module:
        """The trained network in evaluation mode. A user's own network is loaded into `module`."""
        if module is None:
            if self.description.own_network:
                raise SpikedetError(
                    f"{self.path} holds the weights of a network defined in Python. Use the model.onnx beside it, "
                    "or build that network and pass it as `network`."
                )
            host = self.description.host
            module = build_network(self.description.recipe, len(host.names), self.description.shape[0], host.events)
        if self.description.host.events and not isinstance(module, EventDetector):
            module = EventDetector(self.description.host.events, module)
        try:
            module.load_state_dict(self.groups["model"])
        except RuntimeError as error:
            raise SpikedetError(f"The weights in {self.path} do not fit the network: {str(error)[:400]}") from error
        return module.eval()


def _checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def open_checkpoint(name: Path | str) -> Checkpoint:
    return Checkpoint.load(SHIPPED_CHECKPOINT if names_shipped(name) else name)


def load_checkpoint(checkpoint: Path | str, network: nn.Module | None = None) -> nn.Module:
    """Give the network of a checkpoint, or of "ships", in evaluation mode. Your own is loaded into `network`.

    The module keeps the checkpoint's frame size, preprocessing, head and class names, and so does its export.
    """
    loaded = open_checkpoint(checkpoint)
    module = loaded.network(network)
    setattr(module, DESCRIPTION_ATTRIBUTE, loaded.description)
    return module


def description_of(module: nn.Module) -> Description | None:
    """Give the description that a module was loaded with, unless its outputs have been changed and no longer fit."""
    description: Description | None = getattr(module, DESCRIPTION_ATTRIBUTE, None)
    if description is None:
        return None
    core, (channels, *sides) = copy.deepcopy(without_front_end(module)).cpu(), description.shape
    head, classes = description.host.head, len(description.host.names)
    try:
        if head is None:
            check_logits(core, description.recipe.task, channels, min(sides), classes)
            return description
        found = describe_head(core, channels, round_up(min(sides), max(each.stride for each in head.levels)), classes)
    except SpikedetError:
        return None
    return description if (found.levels, found.box_channels) == (head.levels, head.box_channels) else None


def load_network(checkpoint: Path | str, network: nn.Module | None = None) -> NumpyNetwork:
    loaded = Checkpoint.load(checkpoint)
    return with_numpy(loaded.network(network), loaded.description)
