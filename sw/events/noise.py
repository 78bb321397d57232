"""The supplement's noise test: random events, the background of other scenes, and the events of a still camera."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.labels import EventSample
from spikedet.sw.events.windows import MAX_COUNT

Noise = Literal["random", "background", "still", "mixed"]
MIXTURE = {"random": 0.6, "background": 0.2, "still": 0.2}
STILL_CANDIDATES = 8  # The quietest of so many other windows stands in for a still camera.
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
    has_boxes = samples[0].category is None
    if noise == "background" and not has_boxes:
        raise SpikedetError("Without boxes, a scene's background cannot be told from its object. Choose other noise.")
    for number, counts in enumerate(clean, first):
        rng = np.random.default_rng(number)
        kind = rng.choice(list(MIXTURE), p=list(MIXTURE.values())) if noise == "mixed" else noise
        if kind == "random":
            added = random_events(counts, level, rng)
        elif kind == "background" and has_boxes:
            other = _another(samples, number, rng)
            added = background_events(next(read_counts([other], slicing)), other.boxes, counts.shape)
        else:
            others = [_another(samples, number, rng) for _ in range(STILL_CANDIDATES)]
            added = still_events(counts, (next(read_counts([other], slicing)) for other in others), level, rng)
        yield np.minimum(counts + added.astype(np.int64), MAX_COUNT).astype(np.uint8)


def _another(samples: Sequence[EventSample], number: int, rng: np.random.Generator) -> EventSample:
    return samples[(number + int(rng.integers(1, max(2, len(samples))))) % len(samples)]


def still_events(
    counts: np.ndarray, others: Iterable[np.ndarray], level: float, rng: np.random.Generator
) -> np.ndarray:
    """`level` events for each real one, drawn from those of the quietest other window, which is repeated to fit."""
    quietest = min(others, key=lambda other: other.mean() or np.inf)
    rows, columns = (np.arange(side) % own for side, own in zip(counts.shape[2:], quietest.shape[2:], strict=True))
    weights = quietest[:, :, rows][..., columns].ravel().astype(np.float64)
    if not weights.any():
        return np.zeros_like(counts)
    return rng.multinomial(round(level * int(counts.sum())), weights / weights.sum()).reshape(counts.shape)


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
