"""Segmentation: for each image, a picture of class numbers under `masks/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.dataset import (
    IGNORED,
    Labelled,
    Mask,
    RenumberedMask,
    Sample,
    Unlabelled,
    bare_sample,
    parse_all,
    read_lines,
)
from spikedet.sw.data.images.photos import FORMATS
from spikedet.sw.data.images.raster import decoding
from spikedet.sw.data.label_files import MASK_FOLDERS, MASK_SUFFIXES, LabelFinder

ADE20K_NAMES = "objectInfo150.txt"


@dataclass(frozen=True)
class MaskFile(Mask):
    file: Path

    def read(self) -> np.ndarray:
        return _read_values(self.file)


def has_masks(images: Iterable[Path]) -> bool:
    return any(map(LabelFinder(MASK_FOLDERS, MASK_SUFFIXES).find, images))


def read_masks(contents: Contents, images: Mapping[str, Sequence[Path]]) -> Labelled[Sample]:
    """Every mask is read and checked here, and read again when it is used."""
    finder = LabelFinder(MASK_FOLDERS, MASK_SUFFIXES)
    files = {image: finder.find(image) for part in images.values() for image in part}
    if files and not any(files.values()):
        raise Unlabelled(
            f"No image of {contents.source} has a mask. For images/val/1.jpg, expected masks/val/1.png. "
            "COCO's polygons serve too."
        )
    values: dict[Path, set[int]] = {}

    def sample(image: Path) -> Sample:
        if (file := files[image]) is None:
            raise SpikedetError(f"{image} has no mask {image.stem}.png. Add it, or take the image out of the dataset.")
        found, mask = bare_sample(image), _read_values(file)
        if not found.fault and mask.shape != (found.height, found.width):
            raise SpikedetError(
                f"{file} is {mask.shape[1]}×{mask.shape[0]} pixels, but {image} is {found.width}×{found.height}. "
                "Give each image a mask of its size."
            )
        values[file] = set(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        return found

    samples = {split: parse_all(sample, part) for split, part in images.items()}
    seen = set().union(*values.values())
    names, table = _classes(contents, seen)
    check_class_count(contents.source, names)

    def with_mask(sample: Sample) -> Sample:
        file = files[sample.path]
        assert file is not None
        if wrong := [value for value in values[file] if len(names) <= table[value] < IGNORED]:
            raise SpikedetError(
                f"{file} holds the value {max(wrong)}, but the classes are 0 to {len(names) - 1}. Add the "
                f"class's name, or mark such pixels with {IGNORED} to ignore them."
            )
        return replace(sample, mask=RenumberedMask(MaskFile(file), table))

    return Labelled(names, {split: parse_all(with_mask, part) for split, part in samples.items()}, list(values))


def _classes(contents: Contents, seen: set[int]) -> tuple[tuple[str, ...], np.ndarray]:
    """The names, and the class that each stored value stands for."""
    names, table = contents.names, np.arange(IGNORED + 1)
    if (listing := contents.source / ADE20K_NAMES).is_file():  # Its masks count from 1, and 0 is unlabelled.
        names = tuple(line.split("\t")[-1].strip() for line in read_lines(listing)[1:])
        table[:IGNORED] = IGNORED, *range(IGNORED - 1)
    elif IGNORED in seen and seen <= {0, IGNORED} and len(names) <= 2:
        table[IGNORED] = 1  # One class with ignored pixels would leave nothing to tell apart.
    if len(names) == 1:
        names = ("background", *names)
    return names or numbers_as_names(max(set(table[list(seen)]) - {IGNORED}, default=0) + 1), table


def check_class_count(source: Path, names: Sequence[str]) -> None:
    if len(names) > IGNORED:
        raise SpikedetError(f"{source} has {len(names)} classes, and masks hold at most {IGNORED}. Merge some.")


def _read_values(file: Path) -> np.ndarray:
    """The stored numbers, which in a picture with a palette are its indices and not its colours."""
    with decoding(file), Image.open(file, formats=FORMATS) as picture:
        values = np.array(picture.getchannel(0) if picture.mode in ("LA", "PA") else picture)
    if values.ndim == 3:
        if (values[..., 1:3] != values[..., :1]).any():
            raise SpikedetError(
                f"{file} is in colour. Save it in grey or with a palette, with a number for each class."
            )
        values = values[..., 0]
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > IGNORED:
        raise SpikedetError(f"{file} does not hold class numbers, which are whole and from 0 to {IGNORED}.")
    return (values != 0 if values.dtype == bool else values).astype(np.uint8)
