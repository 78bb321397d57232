"""The training images, decoded once where that is possible."""

import tempfile
from collections.abc import Sequence

import cv2
import numpy as np

from spikedet.sw.data import Sample, read_image
from spikedet.sw.training.framing import Framing

MEMORY_BYTES = 2 << 30


class Images:
    """Native images beyond `MEMORY_BYTES` are kept in a temporary file, since decoding a whole scene for each crop
    would starve training. Images to be resized are shrunk first, and those beyond it are decoded on each use."""

    def __init__(self, samples: Sequence[Sample], framing: Framing) -> None:
        self.samples, self.framing = samples, framing
        self.kept: list[np.ndarray] = []
        room = MEMORY_BYTES
        while room > 0 and len(self.kept) < len(samples):
            self.kept.append(self[len(self.kept)])
            room -= self.kept[-1].nbytes
        if framing.native and (rest := samples[len(self.kept) :]):
            ends = np.cumsum([sample.height * sample.width * framing.shape[0] for sample in rest])
            with tempfile.TemporaryFile() as file:
                spilled = np.memmap(file, np.uint8, "w+", shape=int(ends[-1]))
            for sample, place in zip(rest, np.split(spilled, ends[:-1]), strict=True):
                place[:] = self[len(self.kept)].ravel()
                self.kept.append(place.reshape(sample.height, sample.width, -1))

    def __getitem__(self, index: int) -> np.ndarray:
        if index < len(self.kept):
            return self.kept[index]
        channels, side, _ = self.framing.shape
        image = read_image(self.samples[index].path, channels, self.framing.preprocessing.intensity)
        zoom = side / max(image.shape)
        if self.framing.native or zoom >= 0.5:
            return image
        size = [max(1, round(length * zoom)) for length in image.shape[1::-1]]
        return np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
