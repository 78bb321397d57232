"""From an image to the frames that a network takes, and from a frame's pixels back to the image's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.images import Pixels, reduced


@dataclass(frozen=True, eq=False)
class Tile:
    """A frame, and its place in an item. The item's point p lies at p · scale + offset in it, all as (x, y)."""

    frame: np.ndarray  # float32, with a batch axis of one
    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)
    time_step: int = 0  # A network with state starts afresh at step 0.

    def to_item(self, corners: np.ndarray) -> np.ndarray:
        """Map rectangles, each x1, y1, x2, y2, from the frame's pixels to the item's."""
        return (corners - np.tile(self.offset, 2)) / np.tile(self.scale, 2)

    @property
    def bounds(self) -> np.ndarray:
        """The whole frame, padding included, as a rectangle in its own pixels."""
        return np.array([0, 0, self.frame.shape[-1], self.frame.shape[-2]])


def cut_tiles(image: Pixels, size: tuple[int, ...], preprocessing: Preprocessing, time_step: int = 0) -> Iterator[Tile]:
    """Give one tile of the whole image or, at native resolution, as many as cover it. `size` is height and width."""
    (height, width), (rows, columns) = size, image.shape[:2]

    def tile(pixels: np.ndarray, top: int, left: int, scale: tuple[float, float], offset: tuple[int, int]) -> Tile:
        padded = np.full((height, width, pixels.shape[2]), preprocessing.pad_value, pixels.dtype)
        padded[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return Tile(to_frame(padded, preprocessing), scale, offset, time_step)

    if preprocessing.resize == "native":
        for top in tile_starts(rows, height, preprocessing.overlap):
            for left in tile_starts(columns, width, preprocessing.overlap):
                yield tile(image[top : top + height, left : left + width], 0, 0, (1, 1), (-left, -top))
        return
    zooms = height / rows, width / columns
    zoom = max(zooms) / preprocessing.crop if preprocessing.resize == "crop" else min(zooms)
    fitted = size if preprocessing.resize == "stretch" else (max(1, round(rows * zoom)), max(1, round(columns * zoom)))
    top, left = (height - fitted[0]) // 2, (width - fitted[1]) // 2
    pixels = resize(reduced(image, 2 * max(fitted)), *fitted)[max(0, -top) :, max(0, -left) :][:height, :width]
    yield tile(pixels, max(0, top), max(0, left), (fitted[1] / columns, fitted[0] / rows), (left, top))


def count_tiles(image_size: tuple[int, ...], size: tuple[int, ...], preprocessing: Preprocessing) -> int:
    if preprocessing.resize != "native":
        return 1
    sides = zip(image_size, size, strict=True)
    return math.prod(len(tile_starts(side, tile, preprocessing.overlap)) for side, tile in sides)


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
