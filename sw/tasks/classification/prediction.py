"""The likeliest classes of one item, as users see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spikedet.sw.tasks.drawing import draw_caption
from spikedet.sw.tasks.task import Prediction

LABELS_KEPT = 5


@dataclass(frozen=True)
class ScoredLabel:
    label: str
    score: float


@dataclass(frozen=True, eq=False)
class Ranking(Prediction):
    probabilities: np.ndarray
    classes: np.ndarray  # The likeliest come first.
    name_of: Callable[[int], str]

    detections = ()  # Scripts read this of every frame, whatever the model.

    @cached_property
    def labels(self) -> list[ScoredLabel]:
        return [ScoredLabel(self.name_of(number), float(self.probabilities[number])) for number in self.classes]

    @property
    def label(self) -> str:
        return self.labels[0].label

    def __len__(self) -> int:
        return 1

    @property
    def caption(self) -> str:
        return f"{self.label}, at {self.labels[0].score:.2f}"

    @property
    def brief(self) -> str:
        return self.label

    def rows(self) -> list[dict[str, str]]:
        return [{"Label": each.label, "Score": f"{each.score:.2f}"} for each in self.labels]

    def to_json(self) -> dict[str, Any]:
        return {"label": self.label, "labels": [vars(each) for each in self.labels], "detections": self.detections}

    def draw(self, canvas: np.ndarray, zoom: float) -> None:
        draw_caption(canvas, self.label, self.labels[0].score, 0, 0)
