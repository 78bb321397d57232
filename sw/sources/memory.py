"""Data in memory: NumPy arrays, PyTorch tensors and PIL images."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Sample
from spikedet.sw.sources.frames import FrameSource
from spikedet.sw.sources.images import ImageSource
from spikedet.sw.sources.source import Source

PIL_WIDE_MODES = ("I", "F")  # PIL would clip these to 8 bits, where a file's values are scaled.


def in_memory(data: object) -> bool:
    return hasattr(data, "__array__") or hasattr(data, "__array_interface__")


def with_frame_shape(data: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Return the data, read if it can be read only once, and the shape of a frame if it holds batches of floats."""
    if isinstance(data, Iterable) and not isinstance(data, str) and not in_memory(data):
        data = list(data)
    first = data
    while isinstance(first, tuple | list) and first:
        first = first[0]
    floats = "float" in str(getattr(first, "dtype", ""))
    return data, tuple(first.shape[1:]) if floats else None


def memory_sources(name: str, data: Any, preprocessing: Preprocessing) -> Iterator[Source]:
    """Floats, booleans and int8 are ready frames. uint8 is an image or a batch, with channels first or last."""
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        data = data.float() if data.is_floating_point() else data  # NumPy has no bfloat16.
    elif hasattr(data, "getexif"):
        data = _pil_pixels(name, data)
    array = np.asarray(data)
    if array.dtype.kind in "fb" or array.dtype == np.int8:
        yield FrameSource(name, array)
    elif array.ndim == 4:
        for number, image in enumerate(array):
            yield ImageSource(f"{name}[{number}]", preprocessing, _channels_last(name, image))
    else:
        yield ImageSource(name, preprocessing, _channels_last(name, array))


def labelled_batches(data: Any) -> list[tuple[Any, Any]]:
    """Read a DataLoader, or take one pair of inputs and their labels."""
    batches = [] if in_memory(data) or not isinstance(data, Iterable) else list(data)
    batches = [batches] if batches and in_memory(batches[0]) else batches
    if not batches or not all(
        isinstance(each, tuple | list) and len(each) == 2 and in_memory(each[0]) for each in batches
    ):
        raise SpikedetError(
            "Give a dataset's folder or file. A classifier also takes a DataLoader, or the pair (inputs, labels)."
        )
    return [(inputs, labels) for inputs, labels in batches]


def labelled_sources(data: Any, preprocessing: Preprocessing, classes: int) -> Iterator[Source]:
    """Give a source for each input of each batch, with its class. They are numbered across the batches."""
    number = 0
    for inputs, labels in labelled_batches(data):
        categories = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
        if categories.dtype.kind not in "iu" or categories.shape != np.shape(inputs)[:1]:
            raise SpikedetError(
                f"A batch of the shape {tuple(np.shape(inputs))} has {categories.dtype} labels of the shape "
                f"{categories.shape}. Give one class number for each input, with the batch's axis first."
            )
        for row, category in enumerate(categories.tolist()):
            name = f"input {number}"
            if not 0 <= category < classes:
                raise SpikedetError(f"{name} has the label {category}, and the model's classes are 0 to {classes - 1}.")
            sample = replace(Sample.from_labels(Path(name), 0, 0, ()), category=category)
            is_image = "uint8" in str(inputs.dtype)
            (source,) = memory_sources(name, inputs[row] if is_image else inputs[row : row + 1], preprocessing)
            yield replace(source, samples=[sample])
            number += 1


def _pil_pixels(name: str, image: Any) -> np.ndarray:
    from PIL import ImageOps

    if image.mode.startswith(PIL_WIDE_MODES):
        raise SpikedetError(f"{name} is a PIL image of over 8 bits. Give its file, whose values are then scaled.")
    return np.asarray(ImageOps.exif_transpose(image).convert("L" if image.mode == "L" else "RGB"))


def _channels_last(name: str, image: np.ndarray) -> np.ndarray:
    if image.dtype == np.uint8 and image.size and image.ndim in (2, 3):
        for pixels in (np.atleast_3d(image), np.moveaxis(image, 0, -1)):
            if pixels.shape[-1] in (1, 3):
                return np.ascontiguousarray(pixels)
    raise SpikedetError(
        f"{name} holds {image.dtype} of shape {'×'.join(map(str, image.shape))}. Give an image as uint8, grey or RGB, "
        "or frames as floats that are already scaled as the network takes them."
    )
