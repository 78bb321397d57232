"""The supplement's noise test: random events, and the background events of other scenes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.labels import EventSample
from spikedet.sw.events.windows import MAX_COUNT

Noise = Literal["random", "background", "mixed"]
RANDOM_SHARE = 0.6  # of the samples in the mixed test
MAX_LEVEL = 100


def corrupted(
    clean: Iterable[np.ndarray],
    samples: Sequence[EventSample],
    slicing: EventInput,
    noise: Noise,
    level: float,
    first: int = 0,
) -> Iterator[np.ndarray]:
    """The slices of the samples from `first` on, with noise. It is seeded, so that every model meets the same."""
    for number, counts in enumerate(clean, first):
        rng = np.random.default_rng(number)
        if noise == "random" or (noise == "mixed" and rng.random() < RANDOM_SHARE):
            added = random_events(counts, level, rng)
        else:
            other = samples[(number + int(rng.integers(1, max(2, len(samples))))) % len(samples)]
            added = background_events(next(read_counts([other], slicing)), other.boxes, counts.shape)
        yield np.minimum(counts + added.astype(np.int64), MAX_COUNT).astype(np.uint8)


def random_events(counts: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """`level` events for each real one, uniform over pixels, polarities and time."""
    places = rng.integers(counts.size, size=round(level * int(counts.sum())))
    return np.bincount(places, minlength=counts.size).reshape(counts.shape)


def background_events(counts: np.ndarray, boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A scene without the events inside its boxes, cut or padded to `shape`."""
    background = np.zeros(shape, np.uint8)
    background[..., : counts.shape[2], : counts.shape[3]] = counts[..., : shape[2], : shape[3]]
    for x1, y1, x2, y2 in np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int):
        background[..., y1:y2, x1:x2] = 0
    return background
