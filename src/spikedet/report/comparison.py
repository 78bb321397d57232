"""Models side by side in accuracy, cycles and energy, as a table and as plots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group

from spikedet.report import html
from spikedet.report.formatting import digits, si
from spikedet.report.plots import Axis
from spikedet.report.results import Summary
from spikedet.report.terminal import table
from spikedet.support.display import Displayed, Tables
from spikedet.sw.tasks.scores import Scored, Scores

METHOD = (
    "Costs are means for one input of the validation split. Cycles are counted by the simulator, at an assumed clock, "
    "and energy is modelled. The int8 figure is the same network on the better of a dense and a zero-skipping array."
)


@dataclass(frozen=True, eq=False)
class Entry(Scored):
    name: str
    scores: Scores
    weights: int | None = None
    summary: Summary | None = None
    refusal: str = ""  # A model that does not compile has only its float scores, and this reason.

    @property
    def costs(self) -> dict[str, Any]:
        if self.summary is None:
            return {}
        mean = self.summary.mean
        int8 = min(mj for name, mj in mean["energy_mj"].items() if name.endswith("_int8_total"))
        figures = {key: mean[key] for key in ("cycles", "ac_ops", "dense_macs", "dram_bytes", "energy_mj")}
        return figures | {"fps": self.summary.target.clock_mhz * 1e6 / mean["cycles"], "best_int8_mj": int8}

    def to_json(self) -> dict[str, Any]:
        rest = {"target": self.summary.target.model_dump()} if self.summary else {"refusal": self.refusal}
        return {"model": self.name, **self.scores.figures, "weights": self.weights, **self.costs, **rest}


COSTS: dict[str, Callable[[Entry], str]] = {
    "Weights": lambda entry: si(entry.weights or 0),
    "Cycles": lambda entry: si(entry.costs["cycles"]),
    "Per second": lambda entry: digits(entry.costs["fps"]),
    "Total mJ": lambda entry: digits(entry.costs["energy_mj"]["total"]),
    "int8 mJ": lambda entry: digits(entry.costs["best_int8_mj"]),
    "Paper mJ": lambda entry: digits(entry.costs["energy_mj"]["paper"]),
}
PLOTS: dict[str, Callable[[Entry], Sequence[float]]] = {
    "Total energy, mJ": lambda entry: (entry.costs["energy_mj"]["total"], entry.costs["best_int8_mj"]),
    "Cycles, millions": lambda entry: (entry.costs["cycles"] / 1e6,),
    "Weights, millions": lambda entry: ((entry.weights or 0) / 1e6,),
    "Energy by the paper's protocol, mJ": lambda entry: (entry.costs["energy_mj"]["paper"],),
}


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    models: Sequence[Entry]
    images: int

    @property
    def headings(self) -> list[str]:
        return ["Model", *self.models[0].scores.points, *COSTS]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [each.name, *each.scores.points.values(), *(cell(each) if each.summary else "–" for cell in COSTS.values())]
            for each in self.models
        ]

    def to_json(self) -> dict[str, Any]:
        return {"version": 1, "images": self.images, "models": [entry.to_json() for entry in self.models]}

    def _line(self) -> str:
        return f"{len(self.models)} model{'s' * (len(self.models) != 1)} on {self.images:,} validation inputs"

    def _tables(self) -> Tables:
        return {"models": lambda: (entry.to_json() for entry in self.models)}

    def render(self) -> Group:
        return table(self._line(), self.headings, self.rows)

    def to_html(self) -> str:
        costed = [entry for entry in self.models if entry.summary]
        plots = [_plot(costed, name, values) for name, values in PLOTS.items()] if costed else []
        title = f"{len(self.models)} models compared"
        return html.render("comparison.html", title=title, result=self, costed=costed, plots=plots, method=METHOD)


def _plot(entries: Sequence[Entry], name: str, values: Callable[[Entry], Sequence[float]]) -> dict[str, Any]:
    """A model's first value is on our core. Its second, if it has one, is on an int8 array."""
    x, each = Axis.across(name, [0, *(value for entry in entries for value in values(entry))]), len(values(entries[0]))
    y = Axis.up(entries[0].scores.goal_name, [100 * entry.scores.accuracy for entry in entries])
    return {"x": x, "y": y, "places": [x.places[1 + each * n :][:each] for n in range(len(entries))]}
