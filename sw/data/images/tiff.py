"""TIFF and GeoTIFF, of which only the strips or tiles under the rectangle that is asked for are decoded."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from spikedet.spec.host import PixelScale
from spikedet.sw.data.images.photos import open_photo
from spikedet.sw.data.images.raster import Band, Raster, UnreadableImage, array_raster, check_fits_memory, take_bands

MAX_PIXELS = 2**34
MAX_PAGES = 256  # that are looked at for further bands
GDAL_METADATA, GDAL_NODATA, ORIENTATION = 42112, 42113, 274
READ_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
# The words by which SNAP and GDAL users describe a band, in the order in which they are tried.
SCALE_WORDS: dict[PixelScale, str] = {
    "decibels": r"(?<![a-z])db(?![a-z])|decibel",
    "amplitude": "amplitude",
    "power": r"(sigma|gamma|beta)[_ ]?(0|naught|nought)|intensity_[hv]{2}|(?<![a-z])power(?![a-z])",
}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks on tags would go to standard error


def open_tiff(path: Path) -> Raster:
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages[:MAX_PAGES]]
        first = next((page for page in pages if not page.is_reduced and not page.is_mask), pages[0])
        if (
            file.is_shaped
            and len(shape := file.series[0].shape) == 3
            and shape[1:] == first.shape
            and shape[0] > shape[2]
        ):
            # tifffile's own default stores each row of height × width × bands as a page.
            check_fits_memory(path, int(np.prod(shape)))
            return array_raster(path, file.asarray(), colour=False)
        from_jpeg = first.photometric == PHOTOMETRIC.YCBCR and first.compression == COMPRESSION.JPEG
        if first.photometric not in READ_AS_STORED and not from_jpeg:
            return open_photo(path)  # Pillow converts CMYK and the like
        if not 0 < first.imagewidth * first.imagelength <= MAX_PIXELS:
            raise UnreadableImage(path, "it has no pixels, or over 2³⁴. Cut it into parts")
        nodata = _nodata(first)
        stack = [page for page in pages if page.hash == first.hash and page.subfiletype == first.subfiletype]
        readers = [_Page(path, page, nodata) for page in (stack if first.samplesperpixel == 1 else [first])]
        count = len(readers) * first.samplesperpixel
        bands, orientation = _gdal_bands(first, count), int(first.tags.valueof(ORIENTATION, 1))
        palette = _palette(first)

    def read(rows: slice, columns: slice, chosen: Sequence[int]) -> np.ndarray:
        if palette is not None:
            return take_bands(palette[readers[0].read(rows, columns, [0])[..., 0]], chosen)
        if len(readers) > 1:
            return np.dstack([readers[band].read(rows, columns, [0]) for band in chosen])
        return readers[0].read(rows, columns, chosen)

    colour = count >= 3 and (first.photometric == PHOTOMETRIC.RGB or from_jpeg)
    raster = Raster(path, first.imagewidth, first.imagelength, bands, read, colour, orientation, nodata)
    return raster if palette is None else replace(raster, bands=[Band()] * 3, colour=True, nodata=None)


class _Page:
    """Keeps the strips or tiles on the rows that were read last, since a scene is read row by row of tiles."""

    def __init__(self, path: Path, page: Any, nodata: float | None) -> None:
        self.path, self.page, self.decode = path, page, page.decode
        self.dtype = np.dtype(np.uint8 if page.dtype == bool else page.dtype)
        self.fill = nodata if nodata is not None and (self.dtype.kind == "f" or np.isfinite(nodata)) else 0
        self.height = page.tilelength if page.is_tiled else page.rowsperstrip
        self.width = page.tilewidth if page.is_tiled else page.imagewidth
        self.down, self.across = -(-page.imagelength // self.height), -(-page.imagewidth // self.width)
        self.planar = page.shaped[0] > 1
        self.mapped = page.is_final and page.sampleformat != tifffile.SAMPLEFORMAT.COMPLEXINT
        self.kept: dict[tuple[int, int, int], np.ndarray | None] = {}
        ends = np.add(page.dataoffsets, page.databytecounts, dtype=np.float64)
        if ends.max() > path.stat().st_size or (
            not self.mapped and len(ends) < page.shaped[0] * self.down * self.across
        ):
            raise UnreadableImage(path, "it is cut off. Copy it again")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise UnreadableImage(path, f"its compression ({page.compression!s}) is not read. Save it with DEFLATE")
        if not self.mapped:
            check_fits_memory(path, self.height * self.width)

    def read(self, rows: slice, columns: slice, bands: Sequence[int]) -> np.ndarray:
        first, last = rows.start // self.height, (rows.stop - 1) // self.height
        self.kept = {key: segment for key, segment in self.kept.items() if first <= key[1] <= last}
        if self.planar:
            return np.dstack([self._plane(band, rows, columns, [0]) for band in bands])
        return self._plane(0, rows, columns, bands)

    def _plane(self, plane: int, rows: slice, columns: slice, bands: Sequence[int]) -> np.ndarray:
        if self.mapped:  # anew each time, so that the pages already read do not stay in this process's memory
            stored = self.dtype.newbyteorder(self.page.parent.byteorder)
            whole = np.memmap(self.path, stored, "r", self.page.dataoffsets[0], self.page.shaped)
            return np.array(take_bands(whole[plane, 0, rows, columns], bands), self.dtype)
        values = np.full((rows.stop - rows.start, columns.stop - columns.start, len(bands)), self.fill, self.dtype)
        with self.path.open("rb") as file:
            for row, into_rows, from_rows in _overlaps(rows, self.height):
                for column, into_columns, from_columns in _overlaps(columns, self.width):
                    if (key := (plane, row, column)) not in self.kept:
                        self.kept[key] = self._segment(file, (plane * self.down + row) * self.across + column)
                    if (segment := self.kept[key]) is not None:
                        values[into_rows, into_columns] = take_bands(segment[0, from_rows, from_columns], bands)
        return values

    def _segment(self, file: Any, index: int) -> np.ndarray | None:
        """GDAL's sparse files leave out the tiles that hold no data."""
        if not self.page.databytecounts[index]:
            return None
        file.seek(self.page.dataoffsets[index])
        content = file.read(self.page.databytecounts[index])
        return self.decode(content, index, jpegtables=self.page.jpegtables, jpegheader=self.page.jpegheader)[0]


def _overlaps(wanted: slice, side: int) -> list[tuple[int, slice, slice]]:
    """Each segment along one axis that `wanted` touches, with the shared part within `wanted` and within it."""
    found = []
    for number in range(wanted.start // side, -(-wanted.stop // side)):
        origin = number * side
        start, stop = max(wanted.start, origin), min(wanted.stop, origin + side)
        found.append((number, slice(start - wanted.start, stop - wanted.start), slice(start - origin, stop - origin)))
    return found


def _nodata(page: Any) -> float | None:
    """GDAL's nodata value, unless no pixel of this type can have it."""
    text = page.tags.valueof(GDAL_NODATA)
    if not text:
        return None
    value = float(text.replace(",", "."))
    if page.dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return float(page.dtype.type(value).real)
    limits = np.iinfo(np.uint8 if page.dtype == bool else page.dtype)
    return value if value.is_integer() and limits.min <= value <= limits.max else None


def _palette(page: Any) -> np.ndarray | None:
    """The colour of each stored value, where that is an index, has under 8 bits, or counts from white."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        if (nodata := _nodata(page)) is not None and nodata < len(colours):
            colours[int(nodata)] = 0
        return colours
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    if page.samplesperpixel > 1 or page.dtype.kind not in "bu" or page.bitspersample > 16:
        return None
    if not inverted and page.bitspersample >= 8:
        return None
    count = 2**page.bitspersample
    greys = np.linspace(0, max(255, count - 1), count).round().astype(np.uint8 if count <= 256 else np.uint16)
    return np.repeat(greys[:: -1 if inverted else 1, None], 3, axis=1)


def _gdal_bands(page: Any, count: int) -> list[Band]:
    """The unit, scale and offset that GDAL keeps for each band."""
    try:
        items = list(ElementTree.fromstring(page.tags.valueof(GDAL_METADATA) or "<none/>").iter("Item"))
    except ElementTree.ParseError:
        items = []

    def band(number: int) -> Band:
        own = (item for item in items if item.get("sample", str(number)) == str(number))
        keys = {item.get("name", "").lower(): (item.text or "").lower() for item in own}
        words = " ".join(keys.get(key, "") for key in ("unittype", "units", "unit", "description"))
        scale: PixelScale = next((scale for scale, pattern in SCALE_WORDS.items() if re.search(pattern, words)), "auto")
        stated = {item.get("role"): item.text for item in items if item.get("sample") == str(number)}
        return Band(scale, float(stated.get("scale") or 1), float(stated.get("offset") or 0))

    return [band(number) for number in range(count)]
