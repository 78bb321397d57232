"""Gen1's evaluation protocol, with the limits that RVT and EAS-SNN use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from spikedet.sw.events.labels import EventSample
from spikedet.sw.tasks.detection.boxes import Detections

SKIPPED_US = 500_000
LEAST_DIAGONAL, LEAST_SIDE = 30, 10
TOLERANCE_US = 50_000


def large_enough(boxes: np.ndarray) -> np.ndarray:
    sides = boxes[:, 2:] - boxes[:, :2]
    return ((sides**2).sum(axis=1) >= LEAST_DIAGONAL**2) & (sides >= LEAST_SIDE).all(axis=1)


def scored_samples(samples: Sequence[EventSample]) -> list[EventSample]:
    """The instants after the first half second that keep a box, with only the boxes that count."""
    late = ((sample, large_enough(sample.boxes)) for sample in samples if sample.time_us > SKIPPED_US)
    return [replace(s, boxes=s.boxes[kept], classes=s.classes[kept]) for s, kept in late if kept.any()]


def owned_detections(samples: Sequence[EventSample], found: Sequence[Detections]) -> list[Detections]:
    """For each sample, the large enough detections of its recording that were made within the tolerance of it."""
    owned = []
    for _, group in groupby(zip(samples, found, strict=True), lambda pair: pair[0].path):
        instants, detections = zip(*group, strict=True)
        times = np.array([sample.time_us for sample in instants])
        for time in times:
            near = Detections.join([detections[i] for i in np.flatnonzero(np.abs(times - time) <= TOLERANCE_US)])
            owned.append(near[large_enough(near.boxes)])
    return owned
