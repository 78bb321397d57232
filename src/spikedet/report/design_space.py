"""The points of a design space: what each costs, which are worth having, and which one suits a user best."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spikedet.hw.area import Area, estimate_area
from spikedet.spec.target import Target
from spikedet.support.display import Displayed, Tables
from spikedet.support.errors import SpikedetError
from spikedet.sw.tasks.scores import Scored, Scores

STATED_KEYS = ("lanes", "sram_kib", "dram_bytes_per_cycle", "dram_latency", "clock_mhz")


@dataclass(frozen=True, eq=False)
class Point(Scored):
    """Costs are means for one image, with all its tiles."""

    target: Target
    window: int
    scores: Scores
    cycles: float
    ac_ops: float
    dram_bytes: float
    energy_mj: Mapping[str, float]

    @property
    def fps(self) -> float:
        return self.target.clock_mhz * 1e6 / self.cycles

    @property
    def total_mj(self) -> float:
        return self.energy_mj["total"]

    @cached_property
    def area(self) -> Area:
        return estimate_area(self.target)

    def target_file(self) -> str:
        lines = [f"# Chosen by spikedet explore. Its figures hold for: spikedet compile --window {self.window}"]
        for_fpga = "# For an FPGA, add: pipelined = 1"
        return "\n".join([*lines, *(f"{key} = {getattr(self.target, key)}" for key in STATED_KEYS), for_fpga, ""])

    def to_json(self) -> dict[str, Any]:
        figures = {key: value for key, value in vars(self).items() if key not in ("target", "area", "scores")}
        figures |= {key: self.scores.figures[key] for key in self.scores.headline}
        return {"target": self.target.model_dump(), **figures, "fps": self.fps, "area": self.area._asdict()}


# What makes a point worse. A tie in the goal goes to the others, in this order.
OBJECTIVES: dict[str, Callable[[Point], float]] = {
    "energy": lambda point: point.total_mj,
    "luts": lambda point: point.area.luts,
    "block-rams": lambda point: point.area.block_rams,
    "fps": lambda point: -point.fps,
    "map": lambda point: -point.scores.accuracy,
}


def unbeaten(costs: Sequence[Sequence[float]]) -> list[bool]:
    """For each row, whether no other is as low in every column and lower in one."""
    table = np.array(costs)
    return [not ((table <= row).all(axis=1) & (table < row).any(axis=1)).any() for row in table]


def pareto_front(points: Sequence[Point]) -> list[Point]:
    flags = unbeaten([[cost(point) for cost in OBJECTIVES.values()] for point in points])
    return [point for point, on_front in zip(points, flags, strict=True) if on_front]


@dataclass(frozen=True)
class Constraints:
    """`max_map_loss` is in points of the score that ranks models, such as mAP50:95, below the best window's."""

    goal: str = "energy"
    min_fps: float | None = None
    max_energy_mj: float | None = None
    max_luts: int | None = None
    max_block_rams: int | None = None
    max_map_loss: float = 0.5

    def __post_init__(self) -> None:
        if self.goal not in OBJECTIVES:
            raise SpikedetError(f"There is no goal {self.goal!r}. Choose one of: {', '.join(OBJECTIVES)}.")
        for name, limit in self.limits.items():
            if not 0 <= limit < math.inf:
                raise SpikedetError(f"{_option(name)} is a number from 0 up, not {limit}.")

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in vars(self).items() if name != "goal" and limit is not None}

    def __str__(self) -> str:
        return " ".join([f"--goal {self.goal}", *(f"{_option(name)} {limit:g}" for name, limit in self.limits.items())])

    def choose(self, points: Sequence[Point]) -> Point | None:
        """Every limit is on an objective, so the best point within them lies on the front."""
        figures = _limited_figures(points)
        within = np.ones(len(points), bool)
        for name, limit in self.limits.items():
            within &= figures[name] >= limit if name.startswith("min") else figures[name] <= limit
        order = [OBJECTIVES[self.goal], *OBJECTIVES.values()]
        allowed = [point for point, fits in zip(points, within, strict=True) if fits]
        return min(allowed, key=lambda point: [cost(point) for cost in order], default=None)

    def why_not(self, points: Sequence[Point]) -> str:
        figures = _limited_figures(points)
        best = {name: (max if name.startswith("min") else min)(figures[name]) for name in figures}
        limits = (
            f"{_option(name)} {limit:g} (the best point has {best[name]:g})" for name, limit in self.limits.items()
        )
        return f"No point meets all of {', '.join(limits)}. Loosen a limit, or sweep other values."


def _limited_figures(points: Sequence[Point]) -> dict[str, np.ndarray]:
    scores = np.array([point.scores.accuracy for point in points])
    return {
        "min_fps": np.array([point.fps for point in points]),
        "max_energy_mj": np.array([point.total_mj for point in points]),
        "max_luts": np.array([point.area.luts for point in points]),
        "max_block_rams": np.array([point.area.block_rams for point in points]),
        "max_map_loss": 100 * (scores.max() - scores),
    }


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, repr=False)
class Exploration(Displayed):
    points: Sequence[Point]
    constraints: Constraints
    images: int  # all of them are scored
    tiles: int
    costed_tiles: int
    skipped: Sequence[str]  # each combination that cannot be built, and why

    @cached_property
    def front(self) -> list[Point]:
        """From the slowest to the fastest."""
        return sorted(pareto_front(self.points), key=lambda point: point.fps)

    @cached_property
    def chosen(self) -> Point | None:
        return self.constraints.choose(self.points)

    def to_json(self) -> dict[str, Any]:
        front = set(self.front)
        return {
            "version": 1,
            "chosen": self.chosen and self.chosen.to_json(),
            "wishes": vars(self.constraints),
            **{key: getattr(self, key) for key in ("images", "tiles", "costed_tiles", "skipped")},
            "points": [point.to_json() | {"pareto": point in front} for point in self.points],
        }

    def _line(self) -> str:
        chosen = self.chosen and f"{self.chosen.target.lanes} lanes and {self.chosen.target.sram_kib} KiB are chosen"
        return f"{len(self.front):,} of {len(self.points):,} points are on the front; {chosen or 'none is chosen'}"

    def _tables(self) -> Tables:
        return {"front": lambda: map(_row, self.front), "points": lambda: map(_row, self.points)}


def _row(point: Point) -> dict[str, Any]:
    stated = {key: getattr(point.target, key) for key in STATED_KEYS}
    return stated | {key: value for key, value in point.to_json().items() if key != "target"}
