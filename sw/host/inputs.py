"""What a user gives a network: images, folders of them, and `.npy` files of ready frames."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.data.images import list_images, read_image
from spikedet.sw.host.frames import to_frame, views

BLOCK_VALUES = 2**20  # read from a .npy at a time


def list_inputs(
    inputs: Path | str | Iterable[Path | str],
    list_files: Callable[[Path], list[Path]] = list_images,
    plural: str = "images",
) -> list[Path]:
    """Files, with each folder replaced by its images."""
    remedy = f"Give {plural}, a folder of them or a .npy file of frames."
    files = []
    for path in map(Path, [inputs] if isinstance(inputs, Path | str) else inputs):
        if not path.exists():
            raise SpikedetError(f"There is no {path}. {remedy}")
        found = list_files(path) if path.is_dir() else [path]
        if not found:
            raise SpikedetError(f"There are no {plural} in {path}.")
        files += found
    if not files:
        raise SpikedetError(remedy)
    return files


def holds_frames(file: Path) -> bool:
    return file.suffix.lower() == ".npy"


def count_frames(file: Path, shape: tuple[int, ...]) -> int:
    """Also checks that they have this shape."""
    return len(_map(file, shape))


def read_frames(file: Path, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Each frame of a `.npy` file, as float32 with a batch axis of one."""
    step = max(1, BLOCK_VALUES // math.prod(shape))
    for start in range(0, count_frames(file, shape), step):
        # Mapped anew for each block, so that the pages already read do not stay in this process's memory.
        with np.errstate(over="ignore"):
            block = np.array(_map(file, shape)[start : start + step], np.float32, order="C")
        for number, frame in enumerate(block, start):
            if not np.isfinite(frame).all():
                raise SpikedetError(f"Frame {number} of {file} holds NaN or infinity. Replace those values.")
            yield frame[None]


def all_frames(files: Iterable[Path], shape: tuple[int, ...], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    """Every frame that the files give a network, tiles included."""
    for file in files:
        if holds_frames(file):
            yield from read_frames(file, shape)
            continue
        channels, height, width = image_shape(shape)
        for view in views(read_image(file, channels, preprocessing.intensity), height, width, preprocessing):
            yield to_frame(view.pixels, preprocessing)


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    if len(shape) != 3 or shape[0] not in (1, 3):
        raise SpikedetError(
            f"The model takes {_batch_of(shape)}, which is not an image. Give it frames in a .npy file."
        )
    return shape[0], shape[1], shape[2]


def _batch_of(shape: tuple[int, ...]) -> str:
    return "×".join(["N", *map(str, shape)])


def _map(file: Path, shape: tuple[int, ...]) -> np.ndarray:
    frames = map_npy(file)
    frames = frames[None] if frames.shape == shape else frames
    frames = frames[..., None, None] if (*frames.shape[1:], 1, 1) == shape else frames  # a linear layer's input
    if frames.dtype.kind != "f" or frames.shape[1:] != shape or not len(frames):
        raise SpikedetError(
            f"{file} holds {frames.dtype} of shape {'×'.join(map(str, frames.shape))}. The model takes float32 of "
            f"shape {_batch_of(shape)}, already scaled as the ONNX graph expects."
        )
    return frames
