"""Image files, as 8-bit grey or RGB arrays."""

import logging
from pathlib import Path

import cv2
import imagesize
import numpy as np

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.layout import files_under

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
LEVEL_SAMPLES = 4_000_000  # pixels from which a large scene's percentiles are taken
ROWS_AT_ONCE = 256


class UnreadableImage(SpikedetError):
    def __init__(self, path: Path, cause: str | None = None) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        if self.cause:
            return f"Cannot read {self.path}: {self.cause}."
        if self.path.suffix.lower() not in IMAGE_SUFFIXES:
            return f"Cannot read {self.path} as an image. Give JPEG, PNG or TIFF; to score a dataset, use `eval`."
        return (
            f"Cannot read {self.path} as an image: it is damaged, of an unknown format, or over 2³⁰ pixels. "
            "Save it again as JPEG, PNG or TIFF, with 1 or 3 channels."
        )


def note_left_out(fault: str) -> None:
    logging.getLogger(__name__).warning("%s It is left out.", fault)


def list_images(folder: Path) -> list[Path]:
    return files_under(folder, IMAGE_SUFFIXES)


def read_image(path: Path | str, channels: int = 3, intensity: Intensity | None = None) -> np.ndarray:
    """uint8, height × width × channels (1, or 3 in RGB order), turned upright as its EXIF data says."""
    image = _decode(Path(path))
    if image.dtype != np.uint8:
        image = _to_8_bits(image, intensity or Intensity())
    return with_channels(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image), channels)


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    """A grey or RGB array as height × width × channels."""
    if channels not in (1, 3):
        raise SpikedetError(f"The model takes {channels} channels, and images have 1 or 3. Give it frames in a .npy.")
    image = np.atleast_3d(image)
    if image.shape[2] == channels:
        return image
    return np.atleast_3d(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB))


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header."""
    width, height = imagesize.get(path)
    if width <= 0 or height <= 0:  # a header that imagesize does not know; the decoder has the last word
        height, width = _decode(path).shape[:2]
    return width, height


def _decode(path: Path) -> np.ndarray:
    try:
        image = cv2.imdecode(np.memmap(path, np.uint8, "r"), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise UnreadableImage(path, error.strerror) from error
    except (cv2.error, ValueError) as error:
        raise UnreadableImage(path) from error
    if image is None:
        raise UnreadableImage(path)
    return image


def _to_8_bits(image: np.ndarray, intensity: Intensity) -> np.ndarray:
    black, white = _levels(image, intensity)
    mapped = np.zeros(image.shape, np.uint8)
    if white > black:
        for top in range(0, len(image), ROWS_AT_ONCE):  # a float copy of a whole scene would double its memory
            rows = image[top : top + ROWS_AT_ONCE].astype(np.float64).clip(black, white)
            share = np.nan_to_num((rows - black) / (white - black))
            mapped[top : top + ROWS_AT_ONCE] = np.rint(255 * share**intensity.gamma)
    return mapped


def _levels(image: np.ndarray, intensity: Intensity) -> tuple[float, float]:
    step = int(np.ceil(np.sqrt(image.size / LEVEL_SAMPLES)))
    values = image[::step, ::step]
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [100 - intensity.percentile, intensity.percentile]) if values.size else (0, 0)
    black = min(low, 0) if intensity.black is None else intensity.black
    return float(black), float(high if intensity.white is None else intensity.white)
