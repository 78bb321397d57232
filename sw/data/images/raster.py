"""What every image format is read into: a size, an orientation, and the stored values of any rectangle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikedet.spec.host import PixelScale
from spikedet.support.errors import SpikedetError

UNDECODED_SUFFIXES = (".heic", ".heif", ".jxl")  # listed all the same, so that such photos are named and not missed
IMAGE_SUFFIXES = frozenset(
    {
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".jp2", ".j2k", ".jpf", ".jpx"),
        *(".png", ".apng", ".gif", ".webp", ".avif", ".bmp", ".dib", ".tga", ".pcx", ".qoi", ".ras", ".sr"),
        *(".tif", ".tiff", ".gtif", ".gtiff", ".btf", ".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".pfm"),
        *UNDECODED_SUFFIXES,
    }
)
MAX_WHOLE_PIXELS = 2**30
# What each EXIF orientation does to the stored pixels, in turn: swap the axes, mirror x, mirror y.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class UnreadableImage(SpikedetError):
    def __init__(self, path: Path, cause: str | None = None) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        if self.cause:
            return f"Cannot read {self.path}: {self.cause}."
        if self.path.suffix.lower() in UNDECODED_SUFFIXES:
            return f"Cannot read {self.path}: there is no decoder for its format. Save it as JPEG, PNG or TIFF."
        if self.path.suffix.lower() not in IMAGE_SUFFIXES:
            return f"Cannot read {self.path} as an image. Give JPEG, PNG or TIFF; to score a dataset, use `eval`."
        return (
            f"Cannot read {self.path} as an image: it is damaged, or of an unknown format. "
            "Save it again as JPEG, PNG or TIFF."
        )


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into one error that names the file."""
    try:
        yield
    except (SpikedetError, MemoryError):
        raise
    except Exception as error:  # each codec has its own kinds
        raise UnreadableImage(path, getattr(error, "strerror", None)) from error


def check_fits_memory(path: Path, pixels: int) -> None:
    if pixels > MAX_WHOLE_PIXELS:
        raise UnreadableImage(
            path, "it is over 2³⁰ pixels, too many to hold at once. Only a tiled TIFF can be larger, and only in `run`"
        )


@dataclass(frozen=True)
class Band:
    """What a file states about one band. The physical value is `gain` · stored + `offset`."""

    scale: PixelScale = "auto"
    gain: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Raster:
    """`read(rows, columns, bands)` gives height × width × bands as they are stored, before any turn."""

    path: Path
    width: int
    height: int
    bands: Sequence[Band]
    read: Callable[[slice, slice, Sequence[int]], np.ndarray]
    colour: bool  # whether the first three bands are stated to be red, green and blue
    orientation: int = 1
    nodata: float | None = None

    @property
    def turn(self) -> tuple[bool, bool, bool]:
        return TURNS.get(self.orientation, (False, False, False))

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.turn[0] else (self.width, self.height)

    def read_upright(self, rows: slice, columns: slice, bands: Sequence[int]) -> np.ndarray:
        (swap, mirror_x, mirror_y), (width, height) = self.turn, self.upright_size
        rows = slice(height - rows.stop, height - rows.start) if mirror_y else rows
        columns = slice(width - columns.stop, width - columns.start) if mirror_x else columns
        with decoding(self.path):
            values = self.read(columns, rows, bands).swapaxes(0, 1) if swap else self.read(rows, columns, bands)
        return values[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]


def take_bands(values: np.ndarray, bands: Sequence[int]) -> np.ndarray:
    """Choose bands of height × width × bands, without a copy where they are the first ones."""
    return values[..., : len(bands)] if list(bands) == list(range(len(bands))) else values[..., bands]


def array_raster(path: Path, values: np.ndarray, colour: bool) -> Raster:
    height, width, count = values.shape
    return Raster(
        path, width, height, [Band()] * count, lambda rows, cols, bands: take_bands(values[rows, cols], bands), colour
    )
