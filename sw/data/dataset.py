"""What every dataset format is read into."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from spikedet.spec.errors import SpikedetError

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

    @classmethod
    def from_labels(cls, path: Path, width: int, height: int, labels: Iterable[Label]) -> Self:
        """Clips boxes to the image, and drops repeated and empty ones."""
        table = np.array(list(dict.fromkeys(labels)), np.float64).reshape(-1, 6)
        boxes = table[:, 1:5].clip(0, [width, height, width, height])
        classes = table[:, 0].astype(np.int64)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        single, crowd = solid & (table[:, 5] == 0), solid & (table[:, 5] == 1)
        return cls(path, width, height, boxes[single], classes[single], boxes[crowd], classes[crowd])


@dataclass(frozen=True)
class Dataset:
    names: tuple[str, ...]
    train: Sequence[Sample] = ()
    val: Sequence[Sample] = ()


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


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SpikedetError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
