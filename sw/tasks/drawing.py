"""What the tasks' pictures share: a colour for each class, and captions. All arrays are RGB."""

import zlib

import cv2
import numpy as np

from spikedet.support.text import printable

COLOURS = [(255, 196, 0), (0, 224, 160), (86, 180, 255), (255, 120, 90), (230, 140, 255), (190, 240, 80)]
FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def colour_of(label: str) -> tuple[int, int, int]:
    return COLOURS[zlib.crc32(label.encode(errors="replace")) % len(COLOURS)]


def draw_caption(canvas: np.ndarray, label: str, score: float, x: int, y: int) -> None:
    """Write above and to the right of a point, or as near to it as the canvas allows."""
    text = f"{printable(label)} {score:.2f}"
    (width, height), _ = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
    left, bottom = max(0, min(x, canvas.shape[1] - width - 4)), max(y, height + 4)
    cv2.rectangle(canvas, (left, bottom - height - 4), (left + width + 4, bottom), colour_of(label), cv2.FILLED)
    cv2.putText(canvas, text, (left + 2, bottom - 3), FONT, FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
