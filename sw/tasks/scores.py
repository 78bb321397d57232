"""How well a model did on a split, in one form for every task."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spikedet.support.text import valid_text

WORST_LISTED = 10


class Fault(NamedTuple):
    """How wrong the prediction for one sample is. A size of zero means that it is right."""

    size: float
    description: str


@dataclass(frozen=True)
class Details:
    """What lies behind the figures, as rows that JSON and tables can hold."""

    classes: Sequence[Mapping[str, Any]] = ()  # Each row has a `name`, a count, and figures from 0 to 1.
    confusion: Sequence[Mapping[str, Any]] = ()  # Each row has `truth`, `predicted` and a `count` above zero.
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)  # A class's precision at even steps of recall.
    worst: Sequence[Mapping[str, Any]] = ()  # Each row has a sample's `number`, its `input` and its `fault`.


@dataclass(frozen=True)
class Scores:
    figures: Mapping[str, Any]  # Each is from 0 to 1, or None where the split has nothing to measure it on.
    names: Mapping[str, str]  # This has each figure's name for people, by its key. It covers the classes' rows too.
    headline: Sequence[str]  # These figures sum up a model.
    goal: str  # Models are ranked by this one.
    conditions: Mapping[str, Any] = field(default_factory=dict)
    details: Details = field(default_factory=Details, repr=False)

    @property
    def accuracy(self) -> float:
        return self.figures[self.goal]

    @property
    def goal_name(self) -> str:
        return self.names[self.goal]

    @property
    def points(self) -> dict[str, str]:
        """The headline figures out of 100, by their names."""
        return {self.names[key]: as_points(self.figures[key]) for key in self.headline}

    def __str__(self) -> str:
        return ", ".join(f"{name} {points}" for name, points in self.points.items())


class Scored:
    """A result whose figures, such as `map50`, can be read as its attributes."""

    scores: Scores

    def __getattr__(self, name: str) -> float:
        if name == "scores" or name not in self.scores.figures:
            raise AttributeError(f"{type(self).__name__} has no {name!r}.")
        return self.scores.figures[name]


def as_points(figure: float | None) -> str:
    return "–" if figure is None else f"{100 * figure:.1f}"


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def confusion_rows(counts: Counter[tuple[int, int]], label: Callable[[int], str]) -> list[dict[str, Any]]:
    pairs = sorted(counts.items())
    return [{"truth": label(truth), "predicted": label(said), "count": int(n)} for (truth, said), n in pairs if n]


def worst_rows(inputs: Sequence[Path], faults: Sequence[Fault]) -> list[dict[str, Any]]:
    numbers = sorted(range(len(faults)), key=lambda number: -faults[number].size)[:WORST_LISTED]
    return [
        {"number": n, "input": valid_text(inputs[n].name), "fault": faults[n].description}
        for n in numbers
        if faults[n].size
    ]
