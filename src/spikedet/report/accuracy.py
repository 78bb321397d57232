"""What lies behind a score, as tables and plots: the classes, the curves, the confusion and the worst inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikedet.report.plots import Axis, polyline
from spikedet.sw.tasks.scores import Scores, as_points

CURVES_DRAWN = 6  # There are no more colours that everyone can tell apart.
MATRIX_CLASSES = 21  # With more, only the commonest mistakes are listed.


@dataclass(frozen=True)
class Accuracy:
    scores: Scores
    pictures: Mapping[int, str] = field(default_factory=dict)  # The address of a picture, by its sample's number.

    @property
    def other_figures(self) -> dict[str, str]:
        figures = self.scores.figures.items()
        return {self.scores.names[key]: as_points(value) for key, value in figures if key not in self.scores.headline}

    @property
    def headings(self) -> list[str]:
        return ["Class", *(self.scores.names[key] for key in list(self.scores.details.classes[0])[1:])]

    @property
    def classes(self) -> list[list[str]]:
        rows = (list(row.values()) for row in self.scores.details.classes)
        return [[name, f"{count:,}", *map(as_points, figures)] for name, count, *figures in rows]

    @property
    def curves(self) -> dict[str, Any] | None:
        """The plot of precision against recall, for the classes with the most labels."""
        curves, rows = self.scores.details.curves, self.scores.details.classes
        if not curves:
            return None
        names = [row["name"] for row in sorted(rows, key=lambda row: -list(row.values())[1])[:CURVES_DRAWN]]
        x = Axis.across("Recall", np.linspace(0, 1, len(curves[names[0]])).tolist())
        lines = {name: polyline(x.places, Axis.up("", [0, 1, *curves[name]]).places[2:]) for name in names}
        return {"x": x, "y": Axis.up("Precision", [0, 1]), "lines": lines}

    @property
    def matrix(self) -> dict[str, dict[str, int]] | None:
        """The counts by the true class and then by the predicted one, unless there are too many classes."""
        rows = self.scores.details.confusion
        known = [row["name"] for row in self.scores.details.classes]
        names = dict.fromkeys([*known, *(row[key] for row in rows for key in ("truth", "predicted"))])
        if len(names) > MATRIX_CLASSES:
            return None
        matrix = {name: dict.fromkeys(names, 0) for name in names}
        for row in rows:
            matrix[row["truth"]][row["predicted"]] += row["count"]
        return matrix

    @property
    def commonest_mistakes(self) -> list[Mapping[str, Any]]:
        mistakes = (row for row in self.scores.details.confusion if row["truth"] != row["predicted"])
        return sorted(mistakes, key=lambda row: -row["count"])[:MATRIX_CLASSES]
