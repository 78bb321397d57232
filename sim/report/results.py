"""The results of a run, and their form in JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikedet.sim.energy import Cost
from spikedet.sim.report.glossary import CYCLE_USES
from spikedet.spec.target import Target

COUNTS = ("cycles", "ac_ops", "dense_macs", "dram_bytes")
BUFFERS = ("spike_buffer_bytes", "weight_buffer_bytes", "sum_buffer_bytes")
ROWS_KEPT = 20  # frames that a terminal lists one by one


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the original image's pixels
    score: float
    label: str


@dataclass(frozen=True, eq=False)
class Frame:
    """One input. The cost of a scene that was cut into tiles is that of all of them."""

    input: str
    detections: list[Detection]
    cost: Cost
    tiles: int = 1
    measured: Mapping[str, int] = field(default_factory=dict)  # the hardware's own counters, on the RTL back end

    @property
    def figures(self) -> dict[str, Any]:
        return {**totals(self.cost), **self.measured}

    def to_json(self) -> dict[str, Any]:
        head = {"input": self.input, "detections": [vars(found) for found in self.detections], "tiles": self.tiles}
        return {**head, **self.figures, "layers": layers(self.cost)}


@dataclass(eq=False)
class Summary:
    """Running totals, whose size does not depend on the number of frames."""

    target: Target
    backend: str = "sim"
    on_host: tuple[str, ...] = ()  # the work that is in none of the figures
    count: int = 0
    tiles: int = 0
    detections: int = 0
    first_frames: list[Frame] = field(default_factory=list)
    cost: Cost = field(init=False)

    def add(self, frame: Frame) -> None:
        self.cost = self.cost + frame.cost if self.count else frame.cost
        self.count += 1
        self.tiles += frame.tiles
        self.detections += len(frame.detections)
        if len(self.first_frames) < ROWS_KEPT:
            self.first_frames.append(frame)

    @property
    def setting(self) -> dict[str, Any]:
        """What the figures hold for."""
        return {
            "version": 1,
            "backend": self.backend,
            "target": self.target.model_dump(),
            "energy_table": self.cost.prices.model_dump(),
            "on_host": self.on_host,
        }

    @property
    def mean(self) -> dict[str, Any]:
        """The mean frame, with the keys of a frame's `figures`."""
        return _figures(self.cost, lambda column: column.sum().item() / self.count, _overall_rate(self.cost))

    @property
    def mean_layers(self) -> list[dict[str, Any]]:
        return layers(self.cost, self.count)


def totals(cost: Cost) -> dict[str, Any]:
    return _figures(cost, lambda column: column.sum().item(), _overall_rate(cost))


def layers(cost: Cost, frames: int = 1) -> list[dict[str, Any]]:
    """A dictionary for each layer, with its name and the keys of `totals`."""
    rates = (cost.counts.spikes / np.maximum(cost.counts.steps, 1)).tolist()
    columns = _figures(cost, lambda column: (column / frames if frames > 1 else column).tolist(), rates)
    return _rows({"name": cost.counts.names, **columns})


def _figures(cost: Cost, reduce: Callable[[np.ndarray], Any], firing_rate: Any) -> dict[str, Any]:
    return {
        **{name: reduce(getattr(cost.counts, name)) for name in (*COUNTS, *BUFFERS, "neurons", "spikes")},
        "firing_rate": firing_rate,
        "cycles_by_use": {use: reduce(getattr(cost.counts, f"{use}_cycles")) for use in CYCLE_USES},
        "energy_mj": {name: reduce(column) for name, column in cost.energy_mj.items()},
        "energy_parts_mj": {name: reduce(column) for name, column in cost.components_mj.items()},
    }


def _overall_rate(cost: Cost) -> float:
    return float(cost.counts.spikes.sum() / max(cost.counts.steps.sum(), 1))


def _rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    lists = [_rows(column) if isinstance(column, dict) else column for column in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*lists, strict=True)]
