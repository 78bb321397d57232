"""Pictures: an image with its boxes, and a map of spike activity. All arrays are RGB."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from spikedet.report.formatting import printable
from spikedet.report.results import Detection
from spikedet.support.files import replacing

LONGEST_SIDE = 4096
LABELS_DRAWN = 100  # more would hide the image
COLOURS = [(255, 196, 0), (0, 224, 160), (86, 180, 255), (255, 120, 90), (230, 140, 255), (190, 240, 80)]
FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def draw(image: np.ndarray, detections: Sequence[Detection], sides: tuple[int, int] = (1, LONGEST_SIDE)) -> np.ndarray:
    """A copy of a grey or RGB image with the boxes on it, scaled if its longer side is outside the range `sides`."""
    zoom = float(np.clip(max(image.shape[:2]), *sides)) / max(image.shape[:2])
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    scaled = np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    picture = np.array(np.broadcast_to(scaled, (*scaled.shape[:2], 3)), order="C")
    for found in reversed(detections):  # the surest on top
        colour = COLOURS[zlib.crc32(found.label.encode(errors="replace")) % len(COLOURS)]
        x1, y1, x2, y2 = (round(side * zoom) for side in found.box)
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 1)
        if len(detections) <= LABELS_DRAWN:
            text = f"{printable(found.label)} {found.score:.2f}"
            (width, height), _ = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
            left, bottom = max(0, min(x1, size[0] - width - 4)), max(y1, height + 4)
            cv2.rectangle(picture, (left, bottom - height - 4), (left + width + 4, bottom), colour, cv2.FILLED)
            cv2.putText(picture, text, (left + 2, bottom - 3), FONT, FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
    return picture


def heat_map(values: np.ndarray) -> np.ndarray:
    """From black at zero to yellow at the largest value."""
    levels = np.rint(values * (255 / max(values.max(), 1e-12))).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def encode(picture: np.ndarray, suffix: str = ".png") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def write_png(path: Path, picture: np.ndarray) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(encode(picture))
