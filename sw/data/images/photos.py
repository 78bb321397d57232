"""JPEG, PNG and the other formats that are decoded whole."""

import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from spikedet.sw.data.images.raster import (
    MAX_WHOLE_PIXELS,
    Band,
    Raster,
    UnreadableImage,
    array_raster,
    check_fits_memory,
    take_bands,
)

# Pillow's other formats include some that start a program, such as EPS.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "TIFF", "QOI", "PCX", "SUN", "DIB", "TGA")
GREY_MODES = {"1": "L", "L": "L", "LA": "L", "I;16": "I;16", "I": "I", "F": "F"}

# Pillow's own limit is below the size of a satellite's scene.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_WHOLE_PIXELS)


def open_photo(path: Path) -> Raster:
    try:
        with Image.open(path, formats=FORMATS) as header:
            check_fits_memory(path, header.width * header.height)
            if _loses_depth(header):
                return _open_deep(path)
            mode, orientation = GREY_MODES.get(header.mode, "RGB"), _orientation(header)
    except Image.DecompressionBombError:
        check_fits_memory(path, MAX_WHOLE_PIXELS + 1)
    except UnidentifiedImageError:
        return _open_deep(path)

    @cache
    def decoded() -> Image.Image:
        with Image.open(path, formats=FORMATS) as image:
            image.load()
        image.info.pop("transparency", None)
        return image

    def read(rows: slice, columns: slice, bands: Sequence[int]) -> np.ndarray:
        box, image = (columns.start, rows.start, columns.stop, rows.stop), decoded()
        part = image if box == (0, 0, *image.size) else image.crop(box)
        return take_bands(np.atleast_3d(np.array(part if part.mode == mode else part.convert(mode))), bands)

    return Raster(path, *header.size, [Band()] * Image.getmodebands(mode), read, mode == "RGB", orientation)


def _orientation(header: Image.Image) -> int:
    """Read the EXIF data in front of the pixels. `getexif` would decode a whole PNG to look behind them too."""
    exif = Image.Exif()
    with warnings.catch_warnings(action="ignore"):
        try:
            exif.load(header.info.get("exif", b""))
            return int(exif.get(ExifTags.Base.Orientation, 1))
        except Exception:  # viewers also show a photo whose EXIF data is damaged as it is stored
            return 1


def _loses_depth(header: ImageFile.ImageFile) -> bool:
    """Whether Pillow would rescale the values: it has no 16-bit colour, and stretches PNM to its own range."""
    if header.format == "PPM":
        return header.tile[0].codec_name != "raw"
    return header.format == "PNG" and len(header.getbands()) > 1 and ";16" in str(header.tile[0].args)


def _open_deep(path: Path) -> Raster:
    """OpenCV keeps every depth, also of JPEG 2000, but has to decode the pixels to tell the size."""
    values = cv2.imdecode(np.memmap(path, np.uint8, "r"), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if values is None:
        raise UnreadableImage(path)
    return array_raster(path, np.atleast_3d(values)[..., ::-1], colour=values.ndim == 3)
