"""From an image to the frames that a network takes, and from a frame's pixels back to the image's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError


@dataclass(frozen=True, eq=False)
class View:
    """A part of an image at the network's size. An image point p lies at p · scale + offset, both as (x, y)."""

    pixels: np.ndarray  # uint8, height × width × channels
    scale: tuple[float, float]
    offset: tuple[float, float]

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - np.tile(self.offset, 2)) / np.tile(self.scale, 2)

    @property
    def region(self) -> np.ndarray:
        """What it covers, padding included, as a box in the image's pixels."""
        return self.to_image(np.array([0, 0, self.pixels.shape[1], self.pixels.shape[0]]))


def views(image: np.ndarray, height: int, width: int, preprocessing: Preprocessing) -> Iterator[View]:
    """One view of the whole image or, at native resolution, a view for each tile."""
    if preprocessing.resize == "letterbox":
        yield letterbox(image, height, width, preprocessing.pad_value)
    elif preprocessing.resize == "stretch":
        yield View(resize(image, height, width), (width / image.shape[1], height / image.shape[0]), (0, 0))
    else:
        for top in tile_starts(image.shape[0], height, preprocessing.overlap):
            for left in tile_starts(image.shape[1], width, preprocessing.overlap):
                tile = image[top : top + height, left : left + width]
                yield View(_pad(tile, height, width, 0, 0, preprocessing.pad_value), (1, 1), (-left, -top))


def letterbox(image: np.ndarray, height: int, width: int, pad_value: int = 114) -> View:
    """The image as large as fits, in the middle."""
    zoom = min(height / image.shape[0], width / image.shape[1])
    rows, columns = max(1, round(image.shape[0] * zoom)), max(1, round(image.shape[1] * zoom))
    top, left = (height - rows) // 2, (width - columns) // 2
    pixels = _pad(resize(image, rows, columns), height, width, top, left, pad_value)
    return View(pixels, (columns / image.shape[1], rows / image.shape[0]), (left, top))


def tile_starts(length: int, tile: int, overlap: float) -> list[int]:
    """The fewest evenly spread tiles that cover `length` and share at least `overlap` of their side."""
    spare = max(0, length - tile)
    steps = math.ceil(spare / max(1, int(tile * (1 - overlap))))
    return np.linspace(0, spare, steps + 1).round().astype(int).tolist()


def to_frame(pixels: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Grey or RGB pixels, height × width × channels, as float32, 1 × channels × height × width."""
    planes = pixels.transpose(2, 0, 1)[:: -1 if preprocessing.channel_order == "bgr" else 1]
    if {len(preprocessing.mean), len(preprocessing.std)} - {1, len(planes)}:
        raise SpikedetError(f"The model takes {len(planes)} channels. Give one mean and std, or one for each channel.")
    frame = planes.astype(np.float32, order="C")
    frame /= np.float32(preprocessing.divisor)
    frame -= np.array(preprocessing.mean, np.float32)[:, None, None]
    frame /= np.array(preprocessing.std, np.float32)[:, None, None]
    return frame[None]


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    # Bilinear, as detectors are trained with, until shrinking would skip pixels altogether.
    skips = image.shape[0] > 2 * height and image.shape[1] > 2 * width
    resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if skips else cv2.INTER_LINEAR)
    return np.atleast_3d(resized)


def _pad(image: np.ndarray, height: int, width: int, top: int, left: int, value: int) -> np.ndarray:
    padded = np.full((height, width, image.shape[2]), value, np.uint8)
    padded[top : top + image.shape[0], left : left + image.shape[1]] = image
    return padded
