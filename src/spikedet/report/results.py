"""The results of a run, and their form in JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikedet.report.formatting import CYCLE_USES
from spikedet.sim.energy import Cost
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.spec.target import Target

COUNTS = ("cycles", "ac_ops", "dense_macs", "dram_bytes")
PLAIN = (*COUNTS, "spike_buffer_bytes", "weight_buffer_bytes", "sum_buffer_bytes", "neurons", "spikes")
USE_COLUMNS = tuple(f"{use}_cycles" for use in CYCLE_USES)
ROWS_KEPT = 20  # frames that a terminal lists one by one


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the original image's pixels
    score: float
    label: str


@dataclass(frozen=True)
class EventWindow:
    """Where in a recording a frame comes from, and what its front end cost on the host."""

    time_us: int  # the window's end, on the recording's own clock
    events: int
    simulated: bool
    front_end: str
    front_end_cost: Mapping[str, float]  # accumulates, recurrent_macs, mask_macs and energy_mj


@dataclass(frozen=True, eq=False)
class Frame:
    """One input. The cost of a scene that was cut into tiles is that of all of them."""

    input: str
    detections: list[Detection]
    cost: Cost
    tiles: int = 1
    measured: Mapping[str, int] = field(default_factory=dict)  # the hardware's own counters, on the RTL or a board
    window: EventWindow | None = None

    @property
    def figures(self) -> dict[str, Any]:
        return {**Figures(self.cost).whole(), **self.measured}

    def to_json(self) -> dict[str, Any]:
        head = {"input": self.input, "detections": [vars(found) for found in self.detections], "tiles": self.tiles}
        head |= vars(self.window) if self.window else {}
        figures = Figures(self.cost)
        return {**head, **figures.whole(), **self.measured, "layers": figures.layers()}


@dataclass(eq=False)
class Summary:
    """Running totals, whose size does not depend on the number of frames."""

    target: Target
    backend: str = "sim"
    on_host: tuple[str, ...] = ()  # the work that is in none of the figures
    decodes: bool = True  # whether the outputs became boxes
    count: int = 0
    tiles: int = 0
    detections: int = 0
    first_frames: list[Frame] = field(default_factory=list)
    windows: int = 0  # frames that come from recordings
    simulated: bool = False
    front_end: str = ""
    front_end_sums: Counter[str] = field(default_factory=Counter)
    cost: Cost = field(init=False)
    port: str | None = None  # of the board, if that is the back end
    measured: Counter[str] = field(default_factory=Counter)

    def add(self, frame: Frame) -> None:
        self.measured.update(frame.measured)
        self.cost = self.cost + frame.cost if self.count else frame.cost
        self.count += 1
        self.tiles += frame.tiles
        self.detections += len(frame.detections)
        if frame.window:
            self.windows += 1
            self.simulated |= frame.window.simulated
            self.front_end = frame.window.front_end
            self.front_end_sums.update(frame.window.front_end_cost)
        if len(self.first_frames) < ROWS_KEPT:
            self.first_frames.append(frame)

    @property
    def setting(self) -> dict[str, Any]:
        """What the figures hold for."""
        return {
            "version": 1,
            "backend": self.backend,
            **({"port": self.port} if self.port else {}),
            "target": self.target.model_dump(),
            "energy_table": self.cost.prices.model_dump(),
            "on_host": self.on_host,
        }

    @property
    def mean(self) -> dict[str, Any]:
        """The mean frame, with the keys of a frame's `figures`."""
        host = {name: total / self.windows for name, total in self.front_end_sums.items()}
        return Figures(self.cost, self.count).whole() | ({"front_end_cost": host} if host else {})

    @property
    def mean_layers(self) -> list[dict[str, Any]]:
        return Figures(self.cost, self.count).layers()


class Figures:
    """A cost as two matrices, of counts and of energies, with a row for each layer. Means are over `frames`."""

    def __init__(self, cost: Cost, frames: int = 1) -> None:
        self.cost = cost
        counted = np.array([getattr(cost.counts, name) for name in (*PLAIN, *USE_COLUMNS)]).T
        self.counted = counted / frames if frames > 1 else counted
        self.modelled = np.array([*cost.energy_mj.values(), *cost.components_mj.values()]).T / frames

    def whole(self) -> dict[str, Any]:
        counts = self.cost.counts
        # Half the bits of a membrane value, such as the head's outputs, are set; but it is not a spike train.
        trains = counts.steps <= MAX_WINDOW * counts.neurons
        rate = int(counts.spikes @ trains) / max(int(counts.steps @ trains), 1)
        return self._named(self.counted.sum(axis=0).tolist(), self.modelled.sum(axis=0).tolist(), rate)

    def layers(self) -> list[dict[str, Any]]:
        counts = self.cost.counts
        rates = (counts.spikes / np.maximum(counts.steps, 1)).tolist()
        rows = zip(counts.names, self.counted.tolist(), self.modelled.tolist(), rates, strict=True)
        return [{"name": name, **self._named(*row)} for name, *row in rows]

    def _named(self, counted: list[float], modelled: list[float], firing_rate: float) -> dict[str, Any]:
        energies, parts = self.cost.energy_mj, self.cost.components_mj
        return {
            **dict(zip(PLAIN, counted, strict=False)),
            "firing_rate": firing_rate,
            "cycles_by_use": dict(zip(CYCLE_USES, counted[len(PLAIN) :], strict=True)),
            "energy_mj": dict(zip(energies, modelled, strict=False)),
            "energy_parts_mj": dict(zip(parts, modelled[len(energies) :], strict=True)),
        }
