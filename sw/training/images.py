"""The training images, decoded once where that is possible."""

import tempfile
from collections.abc import Sequence

import numpy as np

from spikedet.sw.data import Sample, read_image
from spikedet.sw.sources.tiles import resize
from spikedet.sw.training.framing import Framing, resized

MEMORY_BYTES = 2 << 30


class ImageCache:
    """Images to be cropped have their sample's size. Those beyond `MEMORY_BYTES` are kept in a temporary file, since
    decoding a whole scene for each crop would starve training. Other images beyond it are decoded on each use."""

    def __init__(self, samples: Sequence[Sample], framing: Framing) -> None:
        self.samples, self.framing = samples, framing
        self.kept: list[np.ndarray] = []
        room = MEMORY_BYTES
        while room > 0 and len(self.kept) < len(samples):
            self.kept.append(self[len(self.kept)])
            room -= self.kept[-1].nbytes
        if framing.cropped and (rest := samples[len(self.kept) :]):
            ends = np.cumsum([sample.height * sample.width * framing.shape[0] for sample in rest])
            with tempfile.TemporaryFile() as file:
                spilled = np.memmap(file, np.uint8, "w+", shape=int(ends[-1]))
            for sample, place in zip(rest, np.split(spilled, ends[:-1]), strict=True):
                place[:] = self[len(self.kept)].ravel()
                self.kept.append(place.reshape(sample.height, sample.width, -1))

    def __getitem__(self, index: int) -> np.ndarray:
        if index < len(self.kept):
            return self.kept[index]
        sample, framing = self.samples[index], self.framing
        image = read_image(sample.path, framing.shape[0], framing.preprocessing.intensity)
        if not framing.cropped and max(image.shape) > 2 * framing.side:  # a warp would skip pixels
            sample = resized(sample, framing.side)
        size = sample.height, sample.width
        return image if image.shape[:2] == size else resize(image, *size)
