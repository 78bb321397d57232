"""An image that is decoded and mapped to 8 bits only where it is sliced, so that its size is not limited by memory."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.images.levels import Levels, choose_levels, needs_sample
from spikedet.sw.data.images.photos import open_photo
from spikedet.sw.data.images.raster import Raster, UnreadableImage, check_fits_memory, decoding

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
LEVEL_SAMPLES = 4_000_000  # values from which a large scene's percentiles are taken
STRIP_PIXELS = 2**20
HELD_PIXELS = 2**24


def open_raster(path: Path) -> Raster:
    """The file's content tells its format, whatever its suffix."""
    with decoding(path):
        with path.open("rb") as file:
            signature = file.read(4)
        if signature not in TIFF_SIGNATURES:
            return open_photo(path)
        from spikedet.sw.data.images.tiff import open_tiff  # most runs need not wait for its libraries

        return open_tiff(path)


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    """A grey or RGB array as height × width × channels."""
    if channels not in (1, 3):
        raise SpikedetError(f"The model takes {channels} channels, and images have 1 or 3. Give it frames in a .npy.")
    image = np.atleast_3d(image)
    if image.shape[2] == channels:
        return image
    return np.atleast_3d(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB))


class Scene:
    """Slices like an array of uint8, height × width × channels: `scene[top:bottom, left:right]`."""

    def __init__(self, raster: Raster, channels: int, intensity: Intensity) -> None:
        self.raster, self.intensity = raster, intensity
        self.shape = (*raster.upright_size[::-1], channels)
        in_colour = raster.colour or (channels == 3 and len(raster.bands) >= 3)
        self.bands = [band - 1 for band in intensity.bands or ((1, 2, 3) if in_colour else (1,))]
        if max(self.bands) >= len(raster.bands):
            raise UnreadableImage(raster.path, f"--bands asks for band {max(self.bands) + 1} of {len(raster.bands)}")

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (slice(*part.indices(side)[:2]) for part, side in zip(window, self.shape, strict=False))
        height, width = rows.stop - rows.start, columns.stop - columns.start
        check_fits_memory(self.raster.path, height * width)
        if height * width <= STRIP_PIXELS:
            return np.ascontiguousarray(self._pixels(rows, columns))
        pixels = np.empty((height, width, self.shape[2]), np.uint8)
        for strip in _strips(rows, width):  # a float copy of a whole scene would take eight times its memory
            pixels[strip.start - rows.start : strip.stop - rows.start] = self._pixels(strip, columns)
        return pixels

    def held_if_small(self) -> "Pixels":
        """An array or, where that would take much memory, the scene itself. Any damage shows now and not later."""
        height, width, _ = self.shape
        if height * width <= HELD_PIXELS:
            return self[:, :]
        self[:1, :1]  # Choosing the levels may be a pass over the scene already.
        if not ("_levels" in vars(self) and needs_sample(self.intensity)):
            for rows in _strips(slice(0, height), width):
                self.raster.read_upright(rows, slice(0, width), self.bands)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)

    def reduced(self, longest_side: int) -> np.ndarray:
        """The image, averaged over the largest whole blocks that leave it a side of at least `longest_side`."""
        height, width, _ = self.shape
        block = max(height, width) // longest_side
        if block < 2:
            return self[:, :]
        strips = (self[strip, :] for strip in _strips(slice(0, height), width, block))
        sized = ((strip, (-(-width // block), -(-len(strip) // block))) for strip in strips)
        return np.atleast_3d(np.concatenate([cv2.resize(*each, interpolation=cv2.INTER_AREA) for each in sized]))

    def _pixels(self, rows: slice, columns: slice) -> np.ndarray:
        values = self.raster.read_upright(rows, columns, self.bands)
        if values.dtype != np.uint8:
            values = self._levels.to_8_bits(values)
        elif self.raster.nodata:
            values = values * (values != self.raster.nodata).any(axis=2, keepdims=True)
        return with_channels(values, self.shape[2])

    @cached_property
    def _levels(self) -> Levels:
        """Every part of a scene has the same levels, which take one pass over it unless both are stated."""
        height, width, _ = self.shape
        step = math.ceil(math.sqrt(height * width * len(self.bands) / LEVEL_SAMPLES))
        strips = _strips(slice(0, height if needs_sample(self.intensity) else 1), width, step)
        parts = [self.raster.read_upright(rows, slice(0, width), self.bands)[::step, ::step].copy() for rows in strips]
        return choose_levels(self.raster, self.raster.bands[self.bands[0]], np.concatenate(parts), self.intensity)


Pixels = np.ndarray | Scene


def reduced(image: Pixels, longest_side: int) -> np.ndarray:
    """An array to resize to about this size: the image itself, or a scene made small enough to hold."""
    return image.reduced(longest_side) if isinstance(image, Scene) else image


def _strips(rows: slice, width: int, multiple: int = 1) -> Iterator[slice]:
    height = max(1, STRIP_PIXELS // width // multiple) * multiple
    return (slice(top, min(top + height, rows.stop)) for top in range(rows.start, rows.stop, height))
