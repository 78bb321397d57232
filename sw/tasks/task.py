"""The interface between what a network is for and the code that runs, scores, reports and trains it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset, Sample
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.source import Item, Shape
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.scores import Scores

if TYPE_CHECKING:
    from torch import Tensor

Outputs = Mapping[str, np.ndarray]  # by name, each with a batch axis of one
Forward = Callable[[np.ndarray], Outputs]  # This is a network with NumPy in and out.
Evidence = Mapping[str, Any]  # It holds numbers and arrays. A worker or the cache may give those back as lists.

SHOWN_CONFIDENCE = 0.25


class NothingToScore(SpikedetError):
    """The split has no label that counts."""


class Prediction(ABC):
    """What was found in one item, in the forms that reports show."""

    @abstractmethod
    def __len__(self) -> int:
        """Count the things that were found."""

    @property
    @abstractmethod
    def caption(self) -> str:
        """A few words for the whole, such as `5 detections`."""

    @property
    def brief(self) -> str:
        """The same for a narrow column of a table."""
        return str(len(self))

    @abstractmethod
    def rows(self) -> list[dict[str, str]]:
        """Give a row of a table for each thing, by the table's headings."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @abstractmethod
    def draw(self, canvas: np.ndarray, zoom: float) -> None:
        """Draw on an RGB copy of the item's picture, which has been scaled by `zoom`."""

    @property
    def class_map(self) -> np.ndarray:
        """Each pixel's class number, for the tasks that have `has_class_maps`."""
        raise AttributeError("class_map")


class SparseOutputs(NamedTuple):
    """Outputs that matter only at some cells, so that a slow link need not carry the rest."""

    deciders: Mapping[str, str]  # For each such output, this names the one that chooses its cells.
    choose: Callable[[np.ndarray], np.ndarray]


Part = TypeVar("Part")
Whole = TypeVar("Whole", bound=Prediction)


@dataclass(frozen=True)
class Task(ABC, Generic[Part, Whole]):
    """`confidence` is the least score that is shown. While `scoring`, less sure findings are kept as evidence too."""

    host: Host
    options: HostOptions = field(default_factory=HostOptions)
    confidence: float = SHOWN_CONFIDENCE
    scoring: bool = False

    findings: ClassVar[str]  # The plural for what it finds, such as `detections`.
    expected_outputs: ClassVar[str] = ""  # This describes them, if `count_classes` can tell them by their shapes.
    has_class_maps: ClassVar[bool] = False

    @staticmethod
    def count_classes(shapes: Mapping[str, Shape]) -> int | None:
        """Count the classes of a network with outputs of these shapes, or give None if it is not for this task."""
        return None

    @abstractmethod
    def decode(self, outputs: Outputs, tile: Tile, item: Item) -> Part: ...

    @abstractmethod
    def merge(self, parts: Sequence[Part], item: Item) -> Whole: ...

    def choose(self, dataset: Dataset) -> Sequence[Sample]:
        """Give the validation samples that count, in the model's class numbers."""
        return dataset.val_for(self.host.names, self.options.classes_by_position)

    @abstractmethod
    def evidence(self, prediction: Whole, sample: Sample) -> Evidence:
        """Keep as little of a prediction as `score` needs."""

    @abstractmethod
    def score(self, samples: Sequence[Sample], evidence: Sequence[Evidence]) -> Scores: ...

    def beside_labels(self, prediction: Whole, sample: Sample) -> Prediction:
        """Give a prediction that draws the sample's labels too, where that helps to see what is wrong."""
        return prediction

    def coco_results(
        self, dataset: Dataset, samples: Sequence[Sample], evidence: Sequence[Evidence]
    ) -> list[dict[str, Any]]:
        raise SpikedetError("COCO's result file holds detections, and this model makes none. Leave --coco-results out.")

    @staticmethod
    @abstractmethod
    def loss(outputs: Any, targets: Any, height: int) -> dict[str, Tensor]:
        """Give the named terms of the loss for a batch of frames of this height. This alone needs PyTorch."""

    @property
    @abstractmethod
    def host_work(self) -> str | None:
        """What the host does to decode. It is None if the outputs cannot be decoded."""

    @property
    def advice(self) -> str:
        """What to tell a user whose outputs cannot be decoded."""
        return ""

    @property
    def sparse_outputs(self) -> SparseOutputs | None:
        return None

    def label(self, number: int) -> str:
        return self.host.names[number] if number < len(self.host.names) else str(number)
