"""Crops are taken mostly on objects and clutter, since empty background teaches little."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from spikedet.sw.data import Sample

OBJECT_SHARE, CLUTTER_SHARE = 0.62, 0.28  # the rest falls anywhere
CELL, BLUR = 32, 4


class CropAnchor(NamedTuple):
    """A crop must contain this box, which may be a single point, of the image with this number."""

    image: int
    box: np.ndarray


def clutter(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Measure how much each cell without an object varies, once speckle is averaged away."""
    rows, columns = (max(1, round(side / CELL)) for side in image.shape[:2])
    fine = CELL // BLUR
    blurred = cv2.resize(image, (columns * fine, rows * fine), interpolation=cv2.INTER_AREA)
    contrast = blurred.reshape(rows, fine, columns, fine, -1).mean(4).std((1, 3)) ** 1.5 + 1e-3
    for x1, y1, x2, y2 in (boxes * np.tile([columns / image.shape[1], rows / image.shape[0]], 2)).astype(int):
        contrast[y1 : y2 + 1, x1 : x2 + 1] = 1e-3
    return contrast


class CropSampler:
    def __init__(self, samples: Sequence[Sample], images: Iterable[np.ndarray]) -> None:
        self.samples = samples
        self.clutter = [clutter(image, sample.boxes) for sample, image in zip(samples, images, strict=True)]
        self.clutter_totals = np.cumsum([cells.sum() for cells in self.clutter])

        counts = np.array([len(sample.boxes) for sample in samples])
        busy = np.array([cells.mean() for cells in self.clutter])
        owners = np.repeat(np.arange(len(samples)), counts)
        boxes = np.concatenate([sample.boxes for sample in samples])
        sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
        # Objects in clutter are the hard ones; those with neighbours also appear in their neighbours' crops;
        # and large ones fit in few tiles.
        weights = (1 + np.sqrt(busy / busy.mean()))[owners] / counts[owners] ** 0.4 * sides**0.5
        classes = np.concatenate([sample.classes for sample in samples])
        class_totals = np.bincount(classes, weights)
        weights *= np.sqrt(class_totals.max() / class_totals[classes])  # rare classes are seen more often
        order = sides.argsort(kind="stable")
        self.owners, self.boxes, self.sides = owners[order], boxes[order], sides[order]
        self.object_totals = weights[order].cumsum()

    def pick(self, rng: np.random.Generator, longest: float) -> CropAnchor:
        """Draw an object that is no longer than `longest`, or a point."""
        kind = rng.random()
        fitting = int(self.sides.searchsorted(longest))
        if kind < OBJECT_SHARE and fitting:
            chosen = _draw(rng, self.object_totals[:fitting])
            return CropAnchor(self.owners[chosen], self.boxes[chosen])
        if kind < OBJECT_SHARE + CLUTTER_SHARE:
            image = _draw(rng, self.clutter_totals)
            cells = self.clutter[image]
            row, column = divmod(_draw(rng, cells.cumsum()), cells.shape[1])
            place = np.array([(column + 0.5) / cells.shape[1], (row + 0.5) / cells.shape[0]])
        else:
            image, place = int(rng.integers(len(self.samples))), rng.random(2)
        return CropAnchor(image, np.tile(place * [self.samples[image].width, self.samples[image].height], 2))


def _draw(rng: np.random.Generator, running_totals: np.ndarray) -> int:
    return int(running_totals.searchsorted(rng.random() * running_totals[-1]))
