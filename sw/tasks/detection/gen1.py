"""Gen1's evaluation protocol, with the limits that RVT and EAS-SNN use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikedet.sw.events.labels import EventSample

SKIPPED_US = 500_000
LEAST_DIAGONAL, LEAST_SIDE = 30, 10


def large_enough(boxes: np.ndarray) -> np.ndarray:
    sides = boxes[:, 2:] - boxes[:, :2]
    return ((sides**2).sum(axis=1) >= LEAST_DIAGONAL**2) & (sides >= LEAST_SIDE).all(axis=1)


def scored_samples(samples: Sequence[EventSample]) -> list[EventSample]:
    """The instants after the first half second that keep a box, with only the boxes that count."""
    late = ((sample, large_enough(sample.boxes)) for sample in samples if sample.time_us > SKIPPED_US)
    return [replace(s, boxes=s.boxes[kept], classes=s.classes[kept]) for s, kept in late if kept.any()]
