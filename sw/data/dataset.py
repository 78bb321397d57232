"""What every dataset format is read into."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from spikedet.spec.host import TaskName
from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_text
from spikedet.sw.data.classes import match_classes
from spikedet.sw.data.images import UnreadableImage, image_size

IGNORED = 255  # in a mask, a pixel that is neither trained on nor scored
MISTAKES_SHOWN = 10
Item = TypeVar("Item")
Parsed = TypeVar("Parsed")


class Label(NamedTuple):
    category: int
    x1: float
    y1: float
    x2: float
    y2: float
    crowd: bool = False


class Mask(ABC):
    """It only says where a mask is, since all of a dataset's may not fit in memory."""

    @abstractmethod
    def read(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class RenumberedMask(Mask):
    mask: Mask
    table: np.ndarray

    def read(self) -> np.ndarray:
        table = np.pad(self.table, (0, IGNORED + 1 - len(self.table)), constant_values=IGNORED)
        return table.astype(np.uint8)[self.mask.read()]


@dataclass(frozen=True, eq=False)
class Sample:
    """One image with its boxes, its class or its mask. All are in its pixels as `read_image` gives them."""

    noun: ClassVar[str] = "image"

    path: Path
    width: int
    height: int
    boxes: np.ndarray  # float64, n × (x1, y1, x2, y2)
    classes: np.ndarray  # int64, n
    # COCO's crowds and VOC's difficult objects: not trained on, and neither hits nor misses when scoring.
    crowd_boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    crowd_classes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    fault: str = ""  # why the image cannot be read; `load_dataset` sets such samples aside
    category: int | None = None  # the class of the whole image
    mask: Mask | None = None
    image_id: int | str | None = None  # in a COCO file

    @classmethod
    def from_labels(cls, path: Path, width: int, height: int, labels: Iterable[Label]) -> Self:
        """Clips boxes to the image, and drops repeated and empty ones."""
        table = np.array(list(dict.fromkeys(labels)), np.float64).reshape(-1, 6)
        boxes = table[:, 1:5].clip(0, [width, height, width, height])
        classes = table[:, 0].astype(np.int64)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        single, crowd = solid & (table[:, 5] == 0), solid & (table[:, 5] == 1)
        return cls(path, width, height, boxes[single], classes[single], boxes[crowd], classes[crowd])

    def read_mask(self) -> np.ndarray:
        """Each pixel's class or `IGNORED`, as uint8, height × width."""
        assert self.mask is not None
        return self.mask.read()

    def renumbered(self, table: np.ndarray) -> Self:
        """The same sample with each class n as `table[n]`."""
        return replace(
            self,
            classes=table[self.classes],
            crowd_classes=table[self.crowd_classes],
            category=None if self.category is None else int(table[self.category]),
            mask=self.mask and RenumberedMask(self.mask, table),
        )


SampleKind = TypeVar("SampleKind", bound=Sample, covariant=True)


class Labelled(NamedTuple, Generic[SampleKind]):
    """What a reader of labels gives: the class names, each split's samples, and the files that it read."""

    names: tuple[str, ...]
    samples: Mapping[str, Sequence[SampleKind]]
    files: Sequence[Path] = ()
    category_ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class Dataset(Generic[SampleKind]):
    names: tuple[str, ...]
    train: Sequence[SampleKind] = ()
    val: Sequence[SampleKind] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)  # each image that could not be read, and why
    described_by: tuple[Path, ...] = ()  # its `data.yaml`, lists, labels and masks
    task: TaskName = "detect"
    category_ids: tuple[int, ...] = ()  # for each name, its id in the COCO file that its boxes were read from

    def files(self) -> Iterator[Path]:
        yield from (*self.described_by, *self.skipped)
        yield from dict.fromkeys(sample.path for sample in (*self.train, *self.val))

    def summary(self) -> str:
        """One line, by which a user can see that labels went missing."""
        splits = {"train": self.train, "val": self.val}
        found = "; ".join(f"{split} has {self._contents(samples)}" for split, samples in splits.items() if samples)
        return f"The dataset has {_counted(len(self.names), 'class', 'classes')}; {found}."

    def _contents(self, samples: Sequence[Sample]) -> str:
        files = len({sample.path for sample in samples})
        text = _counted(files, samples[0].noun)
        text += f" at {len(samples):,} times" if len(samples) > files else ""
        if self.task != "detect":
            return text + (" with masks" if self.task == "segment" else "")
        boxes = _counted(sum(len(sample.boxes) for sample in samples), "box", "boxes")
        backgrounds = sum(not len(sample.boxes) and not len(sample.crowd_boxes) for sample in samples)
        return f"{text}, {boxes} and {_counted(backgrounds, 'background')}"

    def val_for(self, names: Sequence[str], by_position: bool = False) -> Sequence[SampleKind]:
        """The validation split in the class numbers of a model with these names."""
        used = {int(number) for sample in self.val for number in sample.classes}
        used |= {sample.category for sample in self.val if sample.category is not None}
        used = set(range(len(self.names))) if self.task == "segment" else used
        table = match_classes(self.names, names, used, by_position, same_count=self.task != "detect")
        return self.val if table is None else [sample.renumbered(table) for sample in self.val]


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


class Unlabelled(SpikedetError):
    """There are images or recordings, but no labels."""


class Mistakes(SpikedetError):
    """Several mistakes in a dataset, so that the user can mend them in one go."""

    def __init__(self, messages: list[str]) -> None:
        self.messages = messages
        more = [f"... and {len(messages) - MISTAKES_SHOWN} more."] if len(messages) > MISTAKES_SHOWN else []
        super().__init__("\n".join(messages[:MISTAKES_SHOWN] + more))


def parse_all(parse: Callable[[Item], Parsed], items: Iterable[Item]) -> list[Parsed]:
    """`map`, except that it goes on after a mistake and raises them all at the end."""
    parsed, messages = [], []
    for item in items:
        try:
            parsed.append(parse(item))
        except SpikedetError as error:
            messages += error.messages if isinstance(error, Mistakes) else [str(error)]
    if messages:
        raise Mistakes(messages)
    return parsed


def sample_or_fault(read: Callable[[], Sample]) -> Sample:
    """A damaged image costs only its own sample. One that is not there at all is a mistake in the dataset."""
    try:
        return read()
    except UnreadableImage as error:
        if not os.path.lexists(error.path):
            raise
        return replace(Sample.from_labels(error.path, 0, 0, ()), fault=str(error))


def bare_sample(image: Path) -> Sample:
    return sample_or_fault(lambda: Sample.from_labels(image, *image_size(image), ()))


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    try:
        return [legible(line.strip()) for line in read_text(path).split("\n") if line.strip()]
    except ValueError as error:
        raise SpikedetError(f"{path}: {error}.") from error
