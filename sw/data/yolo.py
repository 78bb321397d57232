"""YOLO labels: beside each image, or under `labels/` where it is under `images/`, a text file with a box a line."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from spikedet.spec.errors import SpikedetError
from spikedet.sw.data.dataset import Label, Sample, parse_all, read_text
from spikedet.sw.data.images import image_size

MAX_CLASSES = 10_000
SLACK = 0.01  # labelling tools let a box stray a little past the edge


def read_samples(images: Sequence[Path], class_count: int = MAX_CLASSES) -> list[Sample]:
    """An image without a label file is background; a label file without an image is never looked at."""
    if not any(label_file(image) for image in images):
        raise SpikedetError(
            f"No image has a label file. For {images[0]}, expected {_label_places(images[0])[0]}, "
            "with a line `class x y width height` for each box."
        )
    return parse_all(partial(_read_sample, class_count=class_count), images)


def label_file(image: Path) -> Path | None:
    return next((place for place in _label_places(image) if place.is_file()), None)


def _label_places(image: Path) -> list[Path]:
    places = [image]
    if root := next((folder for folder in image.parents if folder.name.lower() == "images"), None):
        places = [root.with_name(name) / image.relative_to(root) for name in ("labels", "Labels")] + places
    return [place.with_suffix(suffix) for place in places for suffix in (".txt", ".TXT")]


def _read_sample(image: Path, class_count: int) -> Sample:
    width, height = image_size(image)
    file = label_file(image)

    def parse(numbered: tuple[int, str]) -> Label:
        try:
            category, x1, y1, x2, y2 = _parse_line(numbered[1], class_count)
        except ValueError as error:
            raise SpikedetError(f"{file}:{numbered[0]}: {error}.") from error
        return Label(category, x1 * width, y1 * height, x2 * width, y2 * height)

    lines = (line.partition("#")[0].strip() for line in read_text(file).split("\n")) if file else ()
    labels = parse_all(parse, ((number, line) for number, line in enumerate(lines, 1) if line))
    return Sample.from_labels(image, width, height, labels)


def _parse_line(line: str, class_count: int) -> tuple[int, float, float, float, float]:
    """The class and the corners, as shares of the image, of a box or of a polygon's bounds."""
    # A comma separates fields unless something else does; then it is a decimal comma.
    fields = re.split(r"\s*;\s*|,?\s+" if re.search(r"[;\s]", line) else ",", line)
    try:
        category, *values = (float(field.replace(",", ".")) for field in fields)
    except ValueError:
        raise ValueError(f"expected the numbers `class x y width height`, found {line[:60]!r}") from None
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"expected `class x y width height`, or a class and x y pairs, found {len(fields)} numbers")
    if not category.is_integer() or not 0 <= category < class_count:
        raise ValueError(f"class {fields[0]} is not one of 0 to {class_count - 1}; mend it, or add the class's name")
    if stray := [value for value in values if math.isnan(value) or not -SLACK <= value <= 1 + SLACK]:
        raise ValueError(f"{stray[0]:g} is outside 0 to 1; coordinates are shares of the image's width and height")
    if len(values) > 4:
        return int(category), min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return int(category), x - width / 2, y - height / 2, x + width / 2, y + height / 2
