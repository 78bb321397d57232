"""What every dataset format is read into."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_text
from spikedet.sw.data.images import UnreadableImage
from spikedet.sw.data.layout import label_file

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


@dataclass(frozen=True, eq=False)
class Sample:
    """One image. Sizes and boxes are in its pixels as `read_image` gives them, after EXIF rotation."""

    path: Path
    width: int
    height: int
    boxes: np.ndarray  # float64, n × (x1, y1, x2, y2)
    classes: np.ndarray  # int64, n
    # COCO's crowds and VOC's difficult objects: not trained on, and neither hits nor misses when scoring.
    crowd_boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    crowd_classes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    fault: str = ""  # why the image cannot be read; `load_dataset` sets such samples aside

    @classmethod
    def from_labels(cls, path: Path, width: int, height: int, labels: Iterable[Label]) -> Self:
        """Clips boxes to the image, and drops repeated and empty ones."""
        table = np.array(list(dict.fromkeys(labels)), np.float64).reshape(-1, 6)
        boxes = table[:, 1:5].clip(0, [width, height, width, height])
        classes = table[:, 0].astype(np.int64)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        single, crowd = solid & (table[:, 5] == 0), solid & (table[:, 5] == 1)
        return cls(path, width, height, boxes[single], classes[single], boxes[crowd], classes[crowd])


SampleKind = TypeVar("SampleKind", bound=Sample, covariant=True)


@dataclass(frozen=True)
class Dataset(Generic[SampleKind]):
    names: tuple[str, ...]
    train: Sequence[SampleKind] = ()
    val: Sequence[SampleKind] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)  # each image that could not be read, and why
    described_by: tuple[Path, ...] = ()  # its `data.yaml`, JSON files and lists

    def files(self) -> Iterator[Path]:
        yield from (*self.described_by, *self.skipped)
        for path in dict.fromkeys(sample.path for sample in (*self.train, *self.val)):
            yield from filter(None, (path, label_file(path, ".txt"), label_file(path, ".xml")))

    def val_for(self, names: Sequence[str]) -> Sequence[SampleKind]:
        """The validation split in the class numbers of a model with these names: by name, else by position."""
        if tuple(names) == self.names:  # which may repeat a name
            return self.val
        used = {int(number) for sample in self.val for number in sample.classes}
        theirs = {_plain(name): number for number, name in enumerate(names) if name != str(number)}
        ours = {number: _plain(name) for number, name in enumerate(self.names) if name != str(number)}
        if all(ours.get(number) in theirs for number in used):
            table = np.array([theirs.get(ours.get(number, ""), -1) for number in range(len(self.names))])
            return [replace(s, classes=table[s.classes], crowd_classes=table[s.crowd_classes]) for s in self.val]
        if theirs and ours:  # the same list in other spellings?
            fits = len(names) == len(self.names) and all(theirs.get(name, n) == n for n, name in ours.items())
        else:
            fits = not names or max(used) < len(names)
        if not fits:
            raise SpikedetError(
                f"The dataset's classes ({_some(self.names)}) are not the model's ({_some(names)}). "
                "Rename the dataset's classes, or score a model that was trained on them."
            )
        return self.val


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold().replace("_", " ").replace("-", " ")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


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


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    try:
        return [legible(line.strip()) for line in read_text(path).split("\n") if line.strip()]
    except ValueError as error:
        raise SpikedetError(f"{path}: {error}.") from error
