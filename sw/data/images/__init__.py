"""Image files, as 8-bit grey or RGB pixels that are upright as their EXIF data says."""

import logging
from pathlib import Path

import numpy as np

from spikedet.spec.host import Intensity
from spikedet.support.drawings import is_drawing
from spikedet.sw.data.images.raster import IMAGE_SUFFIXES, UnreadableImage
from spikedet.sw.data.images.scene import Pixels, Scene, open_raster, reduced, with_channels
from spikedet.sw.data.layout import files_under

__all__ = [
    "IMAGE_SUFFIXES",
    "Pixels",
    "Scene",
    "UnreadableImage",
    "image_size",
    "list_images",
    "note_left_out",
    "open_image",
    "open_raster",
    "read_image",
    "reduced",
    "with_channels",
]


def note_left_out(fault: str) -> None:
    logging.getLogger(__name__).warning("%s It is left out.", fault)


def list_images(folder: Path) -> list[Path]:
    """The images at any depth, without the pictures that `run` drew."""
    found = files_under(folder, IMAGE_SUFFIXES)
    unmarked_drawings = {f"{path.stem}_detections.png" for path in found}  # release 0.1 left no mark in them
    return [path for path in found if path.suffix != ".png" or not (path.name in unmarked_drawings or is_drawing(path))]


def open_image(path: Path | str, channels: int = 3, intensity: Intensity | None = None) -> Scene:
    """Read the header only. The result slices like the array that `read_image` gives."""
    return Scene(open_raster(Path(path)), channels, intensity or Intensity())


def read_image(path: Path | str, channels: int = 3, intensity: Intensity | None = None) -> np.ndarray:
    """The whole image as uint8, height × width × channels (1, or 3 in RGB order)."""
    return open_image(path, channels, intensity)[:, :]


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height."""
    return open_raster(path).upright_size
