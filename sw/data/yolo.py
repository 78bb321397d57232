"""YOLO labels: a text file for each image, with a box, a polygon or a pose on each line."""

import math
import re
from itertools import dropwhile
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_text
from spikedet.sw.data.dataset import Label, parse_all
from spikedet.sw.data.pixel_labels import bounds

MAX_CLASSES = 10_000
SLACK = 0.01  # labelling tools let a box stray a little past the edge
NUMBER = re.compile(r"\d+(?:\.\d*)?")
COLUMN_NAMES = re.compile(r"\S+ (c|cent\w+)?x\S* (c|cent\w+)?y\S* w\S* h\S*", re.IGNORECASE)


def read_labels(file: Path, width: int, height: int, class_count: int, pose_values: int = 0) -> list[Label]:
    """`pose_values` is how many numbers of keypoints follow each box."""

    def parse(numbered: tuple[int, str]) -> Label:
        try:
            category, x1, y1, x2, y2 = _parse_line(numbered[1], class_count, pose_values)
        except ValueError as error:
            raise SpikedetError(f"{file}:{numbered[0]}: {error}.") from error
        return Label(category, x1 * width, y1 * height, x2 * width, y2 * height)

    stripped = (line.partition("#")[0].replace('"', "").strip() for line in read_text(file).split("\n"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if any(_fields(line))]
    boxes = list(dropwhile(lambda numbered: _is_heading(numbered[1]), lines))
    if lines and not boxes and len(_fields(lines[-1][1])) != 5:  # not even column names: this is some other text
        boxes = lines
    return parse_all(parse, boxes)


def _fields(line: str) -> list[str]:
    line = line.rstrip(",; \t")
    # A comma separates fields unless something else does; then it is a decimal comma.
    return re.split(r"\s*;\s*|,?\s+" if re.search(r"[;\s]", line) else ",", line)


def _is_heading(line: str) -> bool:
    """A title, or column names that agree with the format: others, such as x1 y1 x2 y2, mean other boxes."""
    if NUMBER.match(line) or len(NUMBER.findall(line)) >= 4:
        return False
    return len(fields := _fields(line)) != 5 or bool(COLUMN_NAMES.fullmatch(" ".join(fields)))


def _follows_a_box(rest: list[float]) -> bool:
    """Whether these cannot be a polygon's points, being CVAT's track number or keypoints with their visibility."""
    if len(rest) == 1:
        return rest[0].is_integer()
    return len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2} and (2 in rest[2::3] or len(rest) % 2 == 1)


def _parse_line(line: str, class_count: int, pose_values: int) -> tuple[int, float, float, float, float]:
    """The class and the corners, as shares of the image, of a box or of a polygon's bounds."""
    fields = _fields(line)
    try:
        category, *values = (float(field.replace(",", ".")) for field in fields)
    except ValueError:
        raise ValueError(f"expected the numbers `class x y width height`, found {line[:60]!r}") from None
    if pose_values and len(values) not in (4, 4 + pose_values):
        raise ValueError(f"by `kpt_shape`, a line has {5 + pose_values} numbers, but this one has {len(fields)}")
    values = values[:4] if pose_values or _follows_a_box(values[4:]) else values
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"expected `class x y width height`, or a class and x y pairs, found {len(fields)} numbers")
    if not category.is_integer() or not 0 <= category < class_count:
        raise ValueError(f"class {fields[0]} is not one of 0 to {class_count - 1}; mend it, or add the class's name")
    if stray := [value for value in values if math.isnan(value) or not -SLACK <= value <= 1 + SLACK]:
        raise ValueError(f"{stray[0]:g} is outside 0 to 1; coordinates are shares of the image's width and height")
    if len(values) > 4:
        return int(category), *bounds(values)
    x, y, width, height = values
    if min(width, height) < 0:
        raise ValueError("the width or height is negative")
    return int(category), x - width / 2, y - height / 2, x + width / 2, y + height / 2
