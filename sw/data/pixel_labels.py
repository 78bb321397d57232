"""Checks for the formats whose boxes are in pixels: all but YOLO."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.classes import class_number, plain_name, some
from spikedet.sw.data.dataset import Label, Sample, parse_all
from spikedet.sw.data.images import open_raster

SIZE_SLACK = 2  # pixels


class NamedBox(NamedTuple):
    """A box whose class is written as a name. `place` says where in its file."""

    place: str
    name: str
    corners: tuple[float, float, float, float]
    crowd: bool = False


class NamedBoxes(NamedTuple):
    stated_size: tuple[float, float]  # the file's idea of the width and height, zero if it has none
    boxes: Sequence[NamedBox]


def bounds(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The corners around a polygon whose x and y alternate."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def names_in(files: Iterable[NamedBoxes]) -> tuple[str, ...]:
    """Every class that is labelled, in alphabetical order. `Ship` and `ship` are one."""
    names = sorted({box.name for file in files for box in file.boxes} - {""})
    return tuple(sorted({plain_name(name): name for name in names}.values()))


def numbered(boxes: Sequence[NamedBox], names: Sequence[str], source: Path) -> list[tuple[str, Label]]:
    def label(box: NamedBox) -> tuple[str, Label]:
        if (number := class_number(box.name, names)) is None:
            raise SpikedetError(f"{source}, {box.place}: {box.name!r} is not one of the classes {some(names)}.")
        return box.place, Label(number, *box.corners, box.crowd)

    return parse_all(label, boxes)


def sample(image: Path, stated: tuple[float, float], labels: Sequence[tuple[str, Label]], source: Path) -> Sample:
    """`stated` is the label file's idea of the width and height, zero if it has none. Labels come with their place."""
    raster = open_raster(image)
    size = width, height = raster.upright_size
    if all(stated) and not _same(stated, size):
        swapped, *mirrors = raster.turn
        if not swapped or not _same(stated[::-1], size):
            raise SpikedetError(
                f"{source} labels {image.name} as {stated[0]:g}×{stated[1]:g} pixels, but {image} is "
                f"{width}×{height}. Use the images that were labelled, or mend the size."
            )
        labels = [(place, _upright(label, width, height, *mirrors)) for place, label in labels]
    return Sample.from_labels(image, width, height, checked(labels, size, source, image.name))


def checked(labels: Sequence[tuple[str, Label]], size: tuple[int, int], source: Path, picture: str) -> list[Label]:
    width, height = size

    def check(placed: tuple[str, Label]) -> Label:
        place, label = placed
        corners = f"the box from ({label.x1:g}, {label.y1:g}) to ({label.x2:g}, {label.y2:g})"
        if not all(map(math.isfinite, label)) or label.x2 < label.x1 or label.y2 < label.y1:
            raise SpikedetError(f"{source}, {place}: {corners} has a negative or undefined size.")
        if label.x1 > width or label.y1 > height or label.x2 < 0 or label.y2 < 0:
            raise SpikedetError(f"{source}, {place}: {corners} lies outside {picture}, which is {width}×{height}.")
        if 0 < max(label.x2, label.y2) <= 1 and (label.x2 % 1 or label.y2 % 1):
            raise SpikedetError(f"{source}, {place}: {corners} is in shares of the image. This format takes pixels.")
        return label

    return parse_all(check, labels)


def _same(first: Sequence[float], second: Sequence[float]) -> bool:
    return math.dist(first, second) <= SIZE_SLACK


def _upright(label: Label, width: int, height: int, mirror_x: bool, mirror_y: bool) -> Label:
    """A box drawn by a tool that ignored the EXIF rotation, moved to the upright image."""
    x1, x2 = (width - label.y2, width - label.y1) if mirror_x else (label.y1, label.y2)
    y1, y2 = (height - label.x2, height - label.x1) if mirror_y else (label.x1, label.x2)
    return label._replace(x1=x1, y1=y1, x2=x2, y2=y2)
