"""The text labels of two aerial datasets, DOTA and NWPU VHR-10, which have a box in pixels on each line."""

import re
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_text
from spikedet.sw.data.dataset import parse_all
from spikedet.sw.data.pixel_labels import NamedBox, NamedBoxes, bounds

NWPU_NAMES = (
    *("airplane", "ship", "storage_tank", "baseball_diamond", "tennis_court"),
    *("basketball_court", "ground_track_field", "harbor", "bridge", "vehicle"),
)
NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
POINT = rf"\(\s*({NUMBER})[\s,;]+({NUMBER})\s*\)[\s,;]*"
NWPU_LINE = re.compile(rf"{POINT}{POINT}({NUMBER})[,;]*")
DOTA_LINE = re.compile(rf"((?:{NUMBER}[\s,;]+){{8}})(\d*[^\W\d].*?)(?:[\s,;]+(\d))?[,;]*")
DOTA_HEADING = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)


def read_boxes(file: Path) -> NamedBoxes | None:
    """The boxes in either format, or None for a text file of some other one."""
    stripped = (line.partition("#")[0].replace('"', "").strip() for line in read_text(file).split("\n"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line.strip(",;")]
    if any(NWPU_LINE.fullmatch(line) for _, line in lines[:3]):
        parse, expected = _nwpu, "NWPU's `(x1,y1),(x2,y2),class`, with a class from 1 to 10"
    elif any(DOTA_HEADING.match(line) or DOTA_LINE.fullmatch(line) for _, line in lines[:3]):
        parse, expected = _dota, "DOTA's `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`"
    else:
        return None

    def box(numbered: tuple[int, str]) -> NamedBox:
        number, line = numbered
        try:
            found = parse(f"line {number}", legible(line))
        except ValueError as error:
            raise SpikedetError(f"{file}:{number}: {error}.") from error
        if found is None:
            raise SpikedetError(f"{file}:{number}: expected {expected}, found {line[:60]!r}.")
        return found

    if lines[0][1][0].isalpha() and len(re.findall(rf"\b{NUMBER}\b", lines[0][1])) < 4:  # a title
        del lines[0]
    return NamedBoxes((0, 0), parse_all(box, [each for each in lines if not DOTA_HEADING.match(each[1])]))


def _nwpu(place: str, line: str) -> NamedBox | None:
    if not (match := NWPU_LINE.fullmatch(line)) or float(match[5]) not in range(1, len(NWPU_NAMES) + 1):
        return None
    x1, y1, x2, y2 = map(float, match.groups()[:4])
    return NamedBox(place, NWPU_NAMES[int(float(match[5])) - 1], (x1, y1, x2, y2))


def _dota(place: str, line: str) -> NamedBox | None:
    if not (match := DOTA_LINE.fullmatch(line)):
        return None
    return NamedBox(
        place, match[2], bounds(list(map(float, re.findall(NUMBER, match[1])))), match[3] not in (None, "0")
    )
