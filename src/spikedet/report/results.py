"""The results of a run, and their form in JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikedet.report.formatting import CYCLE_USES
from spikedet.sim.energy import MJ_PER_PJ, Cost
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.spec.target import Target
from spikedet.sw.sources.source import EventSpan
from spikedet.sw.tasks.task import Prediction

COUNTS = ("cycles", "ac_ops", "dense_macs", "dram_bytes")
PLAIN = (*COUNTS, "spike_buffer_bytes", "weight_buffer_bytes", "sum_buffer_bytes", "neurons", "spikes")
USE_COLUMNS = tuple(f"{use}_cycles" for use in CYCLE_USES)
ROWS_KEPT = 20  # frames that a terminal lists one by one


@dataclass(frozen=True, eq=False)
class Frame:
    """The result for one item. The cost of a scene that was cut into tiles is that of all of them.

    The prediction's own attributes, such as `detections`, can be read from the frame.
    """

    input: str
    found: int
    cost: Cost
    tiles: int = 1
    measured: Mapping[str, int] = field(default_factory=dict)  # The hardware's own counters, on the RTL or a board.
    span: EventSpan | None = None
    prediction: Prediction | None = None  # It is not kept of the items that `eval` scores in parts.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.prediction, name):
            raise AttributeError(f"A frame of this task has no {name!r}.")
        return getattr(self.prediction, name)

    def __repr__(self) -> str:
        return f"<Frame {self.input!r}: {self.found if self.prediction is None else self.prediction.caption}>"

    @property
    def figures(self) -> dict[str, Any]:
        return {**Figures(self.cost).whole(), **self.measured}

    @property
    def event_figures(self) -> dict[str, Any]:
        """Where in a recording it comes from, and what its front end cost on the host, at the paper's prices."""
        if self.span is None:
            return {}
        figures, prices = dict(vars(self.span)), self.cost.prices
        work = figures.pop("work")
        macs = work["recurrent_macs"] + work["mask_macs"]
        picojoules = work["accumulates"] * prices.paper_accumulate.pj + macs * prices.paper_mac.pj
        return figures | {"front_end_cost": {**work, "energy_mj": picojoules * MJ_PER_PJ}}

    def to_json(self) -> dict[str, Any]:
        predicted = {} if self.prediction is None else self.prediction.to_json()
        head, figures = (
            {"input": self.input, **predicted, "tiles": self.tiles, **self.event_figures},
            Figures(self.cost),
        )
        return {**head, **figures.whole(), **self.measured, "layers": figures.layers()}


@dataclass(eq=False, repr=False)
class Summary:
    """Running totals, whose size does not depend on the number of frames."""

    target: Target
    backend: str = "sim"
    on_host: tuple[str, ...] = ()  # the work that is in none of the figures
    findings: str = "findings"  # The task's word for what it finds.
    advice: str = ""  # This is given where the outputs could not be decoded.
    count: int = 0
    tiles: int = 0
    found: int = 0
    first_frames: list[Frame] = field(default_factory=list)
    spans: int = 0  # This many frames come from recordings.
    simulated: bool = False
    front_end: str = ""
    front_end_sums: Counter[str] = field(default_factory=Counter)
    cost: Cost = field(init=False)
    port: str | None = None  # of the board, if that is the back end
    measured: Counter[str] = field(default_factory=Counter)

    def __repr__(self) -> str:
        return f"<Summary of {self.count:,} frame{'s' * (self.count != 1)}: see .mean and .mean_layers>"

    @property
    def outcome(self) -> str:
        things = self.findings.removesuffix("s") if self.found == 1 else self.findings
        return "outputs not decoded" if self.advice else f"{self.found:,} {things}"

    def add(self, frame: Frame) -> None:
        self.measured.update(frame.measured)
        self.cost = self.cost + frame.cost if self.count else frame.cost
        self.count += 1
        self.tiles += frame.tiles
        self.found += frame.found
        if frame.span:
            self.spans += 1
            self.simulated |= frame.span.simulated
            self.front_end = frame.span.front_end
            self.front_end_sums.update(frame.event_figures["front_end_cost"])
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
        host = {name: total / self.spans for name, total in self.front_end_sums.items()}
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
        trains |= not counts.steps @ trains  # A network may have nothing else.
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
