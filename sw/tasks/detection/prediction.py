"""The objects in one item, as users see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from spikedet.sw.tasks.detection.boxes import Detections
from spikedet.sw.tasks.drawing import colour_of, draw_caption
from spikedet.sw.tasks.task import Prediction

CAPTIONS_DRAWN = 100  # More would hide the image.


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the original image's pixels
    score: float
    label: str


@dataclass(frozen=True, eq=False)
class Objects(Prediction):
    found: Detections  # The best come first. Those below `confidence` serve only for scoring.
    confidence: float
    name_of: Callable[[int], str]
    tiles: int
    labelled: np.ndarray | None = None  # These true boxes are drawn in white.

    @cached_property
    def detections(self) -> list[Detection]:
        shown = self.found[self.found.scores >= self.confidence]
        columns = shown.boxes.round(2).tolist(), shown.scores.tolist(), shown.classes.tolist()
        return [Detection(tuple(box), score, self.name_of(number)) for box, score, number in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return len(self.detections)

    @property
    def caption(self) -> str:
        return "1 detection" if len(self) == 1 else f"{len(self):,} detections"

    def rows(self) -> list[dict[str, str]]:
        return [
            {"Label": found.label, "Score": f"{found.score:.2f}"}
            | {name: f"{side:.0f}" for name, side in zip(("x1", "y1", "x2", "y2"), found.box, strict=True)}
            for found in self.detections
        ]

    def to_json(self) -> dict[str, Any]:
        return {"detections": [vars(found) for found in self.detections]}

    def draw(self, canvas: np.ndarray, zoom: float) -> None:
        for x1, y1, x2, y2 in [] if self.labelled is None else np.rint(self.labelled * zoom).astype(int).tolist():
            cv2.rectangle(canvas, (x1, y1), (x2, y2), (255, 255, 255), 1)
        for found in reversed(self.detections):  # The surest end up on top.
            x1, y1, x2, y2 = (round(side * zoom) for side in found.box)
            cv2.rectangle(canvas, (x1, y1), (x2, y2), colour_of(found.label), 1)
            if len(self) <= CAPTIONS_DRAWN:
                draw_caption(canvas, found.label, found.score, x1, y1)
