"""Pictures: an image with what was found in it, and a map of spike activity. All arrays are RGB."""

from pathlib import Path

import cv2
import numpy as np

from spikedet.support.drawings import marked
from spikedet.support.files import write_file
from spikedet.sw.data.images import Pixels, reduced
from spikedet.sw.tasks.task import Prediction

LONGEST_SIDE = 4096


def draw(image: Pixels, prediction: Prediction | None, sides: tuple[int, int] = (1, LONGEST_SIDE)) -> np.ndarray:
    """Copy a grey or RGB image with a prediction on it, scaled if its longer side is outside the range `sides`."""
    zoom = float(np.clip(max(image.shape[:2]), *sides)) / max(image.shape[:2])
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    scaled = np.atleast_3d(cv2.resize(reduced(image, max(size)), size, interpolation=cv2.INTER_AREA))
    picture = np.array(np.broadcast_to(scaled, (*scaled.shape[:2], 3)), order="C")
    if prediction is not None:
        prediction.draw(picture, zoom)
    return picture


def heat_map(values: np.ndarray) -> np.ndarray:
    """From black at zero to yellow at the largest value."""
    levels = np.rint(values * (255 / max(values.max(), 1e-12))).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def encode(picture: np.ndarray, suffix: str = ".png") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture)[1].tobytes()


def write_png(path: Path, picture: np.ndarray) -> None:
    write_file(path, marked(encode(picture)))
