"""Ready frames, already scaled as the network takes them, from a `.npy` file or in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikedet.spec.frames import FrameShape
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.sources.source import Item, Shape, Source
from spikedet.sw.sources.tiles import Tile

BLOCK_VALUES = 2**20  # This many are read from a file at a time.


@dataclass(frozen=True, eq=False)
class FrameSource(Source):
    frames: Path | np.ndarray

    def items(self, shape: Shape) -> Iterator[Item]:
        step = max(1, BLOCK_VALUES // math.prod(shape))
        for start in range(0, self.count(shape), step):
            # A file is mapped anew for each block, so that the pages already read leave this process's memory.
            with np.errstate(over="ignore"):
                block = np.array(self._batch(shape)[start : start + step], np.float32, order="C")
            for number, frame in enumerate(block[:, None], start):
                if not np.isfinite(frame).all():
                    raise SpikedetError(f"Frame {number} of {self.name} holds NaN or infinity. Replace those values.")
                yield Item(f"{self.name}[{number}]", frame.shape[-2:], [Tile(frame, time_step=number)])

    def count(self, shape: Shape) -> int:
        return len(self._batch(shape))

    def _batch(self, shape: Shape) -> np.ndarray:
        frames = map_npy(self.frames) if isinstance(self.frames, Path) else self.frames
        shape = shape if isinstance(shape, FrameShape) else FrameShape(shape)
        frames = frames[None] if frames.shape == shape.in_model else frames
        frames = _steps_along_channels(frames, shape.in_model)
        if (*frames.shape[1:], 1, 1) == shape:  # A linear layer's input has no height or width.
            frames = frames[..., None, None]
        kinds = "fiub" if shape.takes_integers else "f"
        if frames.dtype.kind not in kinds or frames.shape[1:] != shape.in_model or not len(frames):
            raise SpikedetError(
                f"{self.name} holds {frames.dtype} of shape {'×'.join(map(str, frames.shape))}. The model takes "
                f"{'whole numbers' if shape.takes_integers else 'float32'} of shape {batch_text(shape.in_model)}, "
                "already scaled as the ONNX graph expects."
            )
        return shape.from_model(frames)


def _steps_along_channels(frames: np.ndarray, shape: Shape) -> np.ndarray:
    """A model that takes a whole sequence has its time steps along its channels, however the frames' axes part them."""
    sides = () if math.prod(shape[1:]) == 1 else shape[1:]
    outer = frames.shape[: frames.ndim - len(sides)]
    if len(outer) > 2 and frames.shape[len(outer) :] == sides and shape[0] in (math.prod(outer[1:]), math.prod(outer)):
        return frames.reshape(-1, *shape)
    return frames


def batch_text(shape: Shape) -> str:
    return "×".join(["N", *map(str, shape)])
