"""Classification as a `Task`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedet.sw.data import Sample
from spikedet.sw.sources.source import Item, Shape
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.classification.prediction import LABELS_KEPT, Ranking
from spikedet.sw.tasks.scores import Details, Fault, Scores, confusion_rows, ratio, worst_rows
from spikedet.sw.tasks.task import Evidence, Outputs, Task

if TYPE_CHECKING:
    from torch import Tensor

NAMES = {"top1": "top-1", "top5": "top-5", "precision": "Precision", "samples": "Samples"}


@dataclass(frozen=True)
class ClassificationTask(Task[np.ndarray, Ranking]):
    """The network gives one vector. An item's tiles, and a recording's time steps, are summed."""

    findings = "labels"
    expected_outputs = "one vector with a value for each class"

    @staticmethod
    def count_classes(shapes: Mapping[str, Shape]) -> int | None:
        sides = [[side for side in shape if side != 1] for shape in shapes.values()]
        return sides[0][0] if len(sides) == 1 and len(sides[0]) == 1 else None

    def decode(self, outputs: Outputs, tile: Tile, item: Item) -> np.ndarray:
        (vector,) = outputs.values()
        return vector.ravel().astype(np.float64)

    def merge(self, parts: Sequence[np.ndarray], item: Item) -> Ranking:
        total = np.sum(parts, axis=0)
        ends_in_softmax = total.min() >= 0 and np.allclose(np.sum(parts, axis=1), 1, atol=0.01)
        weights = total if ends_in_softmax else np.exp(total - total.max())
        return Ranking(weights / weights.sum(), np.argsort(-total, kind="stable")[:LABELS_KEPT], self.label)

    def evidence(self, prediction: Ranking, sample: Sample) -> Evidence:
        return {"classes": prediction.classes, "score": prediction.labels[0].score}

    def score(self, samples: Sequence[Sample], evidence: Sequence[Evidence]) -> Scores:
        truth, ranked = np.array([each.category for each in samples]), np.array([each["classes"] for each in evidence])
        said, among = ranked[:, 0], (ranked == truth[:, None]).any(axis=1)
        right = said == truth
        classes = [
            {
                "name": self.label(number),
                "samples": int((own := truth == number).sum()),
                "top1": ratio(right[own].sum(), own.sum()),
                "top5": ratio(among[own].sum(), own.sum()),
                "precision": ratio(right[own].sum(), (said == number).sum()),
            }
            for number in np.unique(truth)
        ]
        faults = [
            Fault(each["score"] * (a != b), f"{self.label(a)} taken for {self.label(b)}, at {each['score']:.2f}")
            for a, b, each in zip(truth, said, evidence, strict=True)
        ]
        confusion = confusion_rows(Counter(zip(truth.tolist(), said.tolist(), strict=True)), self.label)
        details = Details(classes, confusion, worst=worst_rows([each.path for each in samples], faults))
        headline = ("top1", "top5") if len(self.host.names) > LABELS_KEPT else ("top1",)
        return Scores({"top1": float(right.mean()), "top5": float(among.mean())}, NAMES, headline, "top1", {}, details)

    @staticmethod
    def loss(outputs: Any, targets: Any, height: int) -> dict[str, Tensor]:
        from spikedet.sw.tasks.classification.loss import classification_loss

        return classification_loss(outputs, targets)

    @property
    def host_work(self) -> str:
        return "ranking the classes"
