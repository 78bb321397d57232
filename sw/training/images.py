"""The training images, decoded once where that is possible."""

from collections.abc import Sequence

import numpy as np

from spikedet.sw.data import Sample, read_image
from spikedet.sw.sources.tiles import resize
from spikedet.sw.training.array_store import ArrayStore
from spikedet.sw.training.framing import Framing, resized

MEMORY_BYTES = 2 << 30


class ImageCache:
    """Images to be cropped have their sample's size. Those beyond `MEMORY_BYTES` are kept in a temporary file, since
    decoding a whole scene for each crop would starve training. Other images beyond it are decoded on each use."""

    def __init__(self, samples: Sequence[Sample], framing: Framing) -> None:
        self.samples, self.framing = samples, framing
        self.kept = ArrayStore()
        for index in range(len(samples)):
            full = self.kept.bytes_in_memory >= MEMORY_BYTES
            if full and not framing.cropped:
                break
            self.kept.append(self[index], on_disk=full)

    def __getitem__(self, index: int) -> np.ndarray:
        if index < len(self.kept):
            return self.kept[index]
        sample, framing = self.samples[index], self.framing
        image = read_image(sample.path, framing.shape[0], framing.preprocessing.intensity)
        if not framing.cropped and max(image.shape) > 2 * framing.side:  # a warp would skip pixels
            sample = resized(sample, framing.side)
        size = sample.height, sample.width
        return image if image.shape[:2] == size else resize(image, *size)
