"""The axes of the plots in the HTML pages, which `plots.html` draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

FRAME = {"left": 52, "right": 400, "top": 12, "bottom": 250}  # These are in the units of a plot's picture.


@dataclass(frozen=True)
class Axis:
    name: str
    ticks: dict[str, float]  # Each label's place.
    places: list[float]  # Each value's place.

    @classmethod
    def across(cls, name: str, values: Sequence[float]) -> Self:
        return cls._between(name, values, FRAME["left"], FRAME["right"])

    @classmethod
    def up(cls, name: str, values: Sequence[float]) -> Self:
        return cls._between(name, values, FRAME["bottom"], FRAME["top"])

    @classmethod
    def _between(cls, name: str, values: Sequence[float], start: float, end: float) -> Self:
        span = max(max(values) - min(values), max(values) / 50) or 1
        unit = 10 ** math.floor(math.log10(span / 5))
        step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple * 6 >= span)
        first = math.floor(min(values) / step)
        last = max(math.ceil(max(values) / step), first + 1)

        def place(steps: float) -> float:
            return round(start + (end - start) * (steps - first) / (last - first), 1)

        ticks = {f"{steps * step:g}": place(steps) for steps in range(first, last + 1)}
        return cls(name, ticks, [place(value / step) for value in values])


def polyline(xs: Sequence[float], ys: Sequence[float]) -> str:
    return " ".join(f"{x},{y}" for x, y in zip(xs, ys, strict=True))
