"""Semantic segmentation as a `Task`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spikedet.sw.data import IGNORED, Sample
from spikedet.sw.sources.source import Item, Shape
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.scores import Details, Fault, Scores, confusion_rows, ratio, worst_rows
from spikedet.sw.tasks.segmentation.prediction import Segments
from spikedet.sw.tasks.task import Evidence, NothingToScore, Outputs, Task

if TYPE_CHECKING:
    from torch import Tensor

NAMES = {"miou": "mIoU", "pixel_accuracy": "Pixel accuracy", "iou": "IoU", "recall": "Recall", "pixels": "Pixels"}
CODES = IGNORED + 1  # A pair of classes is counted under truth · CODES + predicted.
VALUES_AT_ONCE = 2**22


class Patch(NamedTuple):
    """The classes that one tile gives to the item's pixels from row `top` and column `left` on."""

    top: int
    left: int
    classes: np.ndarray


@dataclass(frozen=True)
class SegmentationTask(Task[Patch, Segments]):
    """The network gives one map of logits, which is resized bilinearly to the item's pixels before the argmax."""

    findings = "segments"
    expected_outputs = f"one map with a channel for each of 2 to {IGNORED} classes"
    has_class_maps = True

    @staticmethod
    def count_classes(shapes: Mapping[str, Shape]) -> int | None:
        (shape, *others) = shapes.values()
        return shape[1] if not others and len(shape) == 4 and 2 <= shape[1] <= IGNORED else None

    def decode(self, outputs: Outputs, tile: Tile, item: Item) -> Patch:
        (logits,) = (output[0].astype(np.float32, copy=False) for output in outputs.values())
        whole = np.array([0, 0, item.size[1], item.size[0]])
        region = whole if item.tile_count == 1 else np.minimum(tile.to_item(tile.bounds), np.tile(whole[2:], 2))
        left, top, right, bottom = region.astype(int).tolist()

        def places(start: int, stop: int, axis: int) -> np.ndarray:
            """Find the centres of the item's pixels among those of the logits' cells, along x (0) or y (1)."""
            in_frame = (np.arange(start, stop) + 0.5) * tile.scale[axis] + tile.offset[axis]
            return in_frame * logits.shape[2 - axis] / tile.bounds[2 + axis] - 0.5

        rows, columns = places(top, bottom, 1), places(left, right, 0)
        strips = np.array_split(rows, min(len(rows), 1 + len(logits) * len(rows) * len(columns) // VALUES_AT_ONCE))
        last = np.ascontiguousarray(logits.transpose(1, 2, 0))
        classes = [_sampled(_sampled(last, strip, 0), columns, 1).argmax(axis=2).astype(np.uint8) for strip in strips]
        return Patch(top, left, np.vstack(classes))

    def merge(self, parts: Sequence[Patch], item: Item) -> Segments:
        """A network sees least at a tile's edges, so tiles that overlap meet halfway."""
        mask = np.zeros(item.size, np.uint8)
        row_ends = {part.top: part.top + part.classes.shape[0] for part in parts}
        column_ends = {part.left: part.left + part.classes.shape[1] for part in parts}
        for top, left, classes in parts:
            y, x = (_halfway(start, ends) for start, ends in ((top, row_ends), (left, column_ends)))
            mask[y : row_ends[top], x : column_ends[left]] = classes[y - top :, x - left :]
        return Segments(mask, self.label)

    def evidence(self, prediction: Segments, sample: Sample) -> Evidence:
        counts = np.bincount((sample.read_mask().astype(np.uint16) * CODES + prediction.mask).ravel())
        (pairs,) = counts[: IGNORED * CODES].nonzero()
        return {"pairs": pairs, "counts": counts[pairs]}

    def score(self, samples: Sequence[Sample], evidence: Sequence[Evidence]) -> Scores:
        """As is usual, all pixels go into one confusion matrix, and a class that is nowhere in it does not count."""
        matrix, faults = np.zeros((CODES, CODES), np.int64), []
        for each in evidence:
            (truth, said), counts = np.divmod(np.array(each["pairs"], int), CODES), np.array(each["counts"], np.int64)
            matrix[truth, said] += counts
            wrong = ratio(counts[truth != said].sum(), counts.sum()) or 0
            faults.append(Fault(wrong, f"{wrong:.1%} of its labelled pixels are wrong"))
        if not matrix.any():
            raise NothingToScore("The validation split has no labelled pixel, so there is nothing to score.")
        right, labelled = matrix.diagonal(), matrix.sum(axis=1)
        union = labelled + matrix.sum(axis=0) - right
        classes = [
            {
                "name": self.label(number),
                "pixels": int(labelled[number]),
                "iou": ratio(right[number], union[number]),
                "recall": ratio(right[number], labelled[number]),
            }
            for number in np.flatnonzero(union).tolist()
        ]
        figures = {
            "miou": float(np.mean(right[union > 0] / union[union > 0])),
            "pixel_accuracy": ratio(right.sum(), matrix.sum()),
        }
        confusion = confusion_rows(Counter({(a, b): matrix[a, b] for a, b in np.argwhere(matrix).tolist()}), self.label)
        details = Details(classes, confusion, worst=worst_rows([each.path for each in samples], faults))
        return Scores(figures, NAMES, ("miou",), "miou", {}, details)

    @staticmethod
    def loss(outputs: Any, targets: Any, height: int) -> dict[str, Tensor]:
        from spikedet.sw.tasks.segmentation.loss import segmentation_loss

        return segmentation_loss(outputs, targets)

    @property
    def host_work(self) -> str:
        return "resizing the logits and choosing each pixel's class"


def _sampled(values: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    """Interpolate height × width × classes linearly along an axis. OpenCV's warps round places to 1/32 of a cell."""
    places = places.clip(0, values.shape[axis] - 1)
    below = places.astype(int)
    share = (places - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    first, second = values.take(below, axis), values.take(below + 1, axis, mode="clip")
    return first + share * (second - first)


def _halfway(start: int, ends: Mapping[int, int]) -> int:
    return (start + max((end for other, end in ends.items() if other < start), default=start)) // 2
