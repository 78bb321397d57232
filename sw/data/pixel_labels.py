"""Checks for the formats whose boxes are in pixels: COCO and Pascal VOC."""

import math
from collections.abc import Sequence
from pathlib import Path

import imagesize

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.dataset import Label, Sample, parse_all
from spikedet.sw.data.images import image_size

SIZE_SLACK = 2  # pixels
# What EXIF orientations 5 to 8 do after swapping the axes: mirror x, mirror y.
MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def sample(image: Path, stated: tuple[float, float], labels: Sequence[tuple[str, Label]], source: Path) -> Sample:
    """`stated` is the label file's idea of the width and height, zero if it has none. Labels come with their place."""
    size = width, height = image_size(image)
    if all(stated) and not _same(stated, size):
        orientation = imagesize.get_info(image).rotation
        if orientation not in MIRRORS or not _same(stated[::-1], size):
            raise SpikedetError(
                f"{source} labels {image.name} as {stated[0]:g}×{stated[1]:g} pixels, but {image} is "
                f"{width}×{height}. Use the images that were labelled, or mend the size."
            )
        labels = [(place, _upright(label, width, height, *MIRRORS[orientation])) for place, label in labels]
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
