"""Scored boxes, their overlap, non-maximum suppression and voting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

MAX_CANDIDATES = 30_000
MAX_DETECTIONS = 300  # for each frame
LEAST_VOTER = 0.25  # A box needs this score to vote, so that scoring sees the boxes that a run shows.


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: np.ndarray  # n × (x1, y1, x2, y2)
    scores: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.boxes[chosen], self.scores[chosen], self.classes[chosen])

    def best(self, count: int | None = None) -> Self:
        """By falling score."""
        return self[np.argsort(-self.scores, kind="stable")[:count]]

    @classmethod
    def join(cls, parts: Sequence[Self] = ()) -> Self:
        return cls(
            np.concatenate([np.zeros((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
            np.concatenate([np.zeros(0, np.int64), *(part.classes for part in parts)]),
        )


def corner_and_size(boxes: np.ndarray) -> np.ndarray:
    """x, y, width, height, as OpenCV and COCO want them."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)


def clip(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    return boxes.clip(np.tile(region[:2], 2), np.tile(region[2:], 2))


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return np.concatenate(corners, axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each of `first` with each of `second`."""
    shared = area(intersection(first[:, None], second[None]))
    return shared / np.maximum(area(first)[:, None] + area(second)[None] - shared, 1e-12)


def nms(candidates: Detections, threshold: float) -> Detections:
    """Per class, drop each box that overlaps a better one by more than `threshold`. The best come first."""
    if len(candidates) < 2:
        return candidates
    candidates = candidates.best(MAX_CANDIDATES)
    # Suppression is quadratic and only the best survivors count, so look no further down the list than needed.
    count = 4 * MAX_DETECTIONS
    while True:
        top = candidates.best(count)
        rank = np.arange(len(top), 0, -1, dtype=np.float32)
        kept = cv2.dnn.NMSBoxesBatched(corner_and_size(top.boxes), rank, top.classes.astype(np.int32), 0, threshold)  # type: ignore[arg-type]
        if len(kept) >= MAX_DETECTIONS or count >= len(candidates):
            return top[np.asarray(kept, np.int64)[:MAX_DETECTIONS]]
        count *= 3


def voted(kept: Detections, candidates: Detections, threshold: float) -> Detections:
    """Move each sure box to the mean, weighted by score, of the sure candidates of its class that overlap it by more
    than `threshold` (Gidaris and Komodakis, 2015). Neighbouring cells err differently, so their mean fits better.
    """
    voters = candidates[candidates.scores >= LEAST_VOTER].best(MAX_CANDIDATES)
    sure, boxes = kept.scores >= LEAST_VOTER, kept.boxes.copy()
    agree = (iou(boxes[sure], voters.boxes) > threshold) & (kept.classes[sure, None] == voters.classes)
    weights = agree * voters.scores
    totals = weights.sum(axis=1, keepdims=True)
    boxes[sure] = np.divide(weights @ voters.boxes, totals, out=boxes[sure], where=totals > 0)
    return replace(kept, boxes=boxes)
