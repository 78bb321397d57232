"""The paper's energy for any model, from the work of its layers on real inputs and without compiling it.

A layer whose input is spikes costs its MACs × the spikes of an input × the price of an accumulate. Any other layer
costs its MACs × the price of a MAC, in each time step that gives it a new input. The ANN costs one pass.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from spikedet.sim.energy import MJ_PER_PJ, Prices
from spikedet.spec.work import Coding, LayerWork
from spikedet.support.display import Displayed, Tables


@dataclass(frozen=True)
class LayerEstimate:
    name: str
    input: Literal["spikes", "pixels", "real"]  # Pixels are charged as spikes, and real values as MACs.
    dense_macs: int  # of one pass
    spikes_per_input: float | None  # over all time steps
    ac_ops: float
    mac_ops: int
    energy_mj: dict[str, float]


@dataclass(frozen=True, repr=False)
class Estimate(Displayed):
    """The figures are for the mean frame."""

    coding: Coding
    frames: int
    stem: str  # This says how the layers that read the input were charged.
    layers: list[LayerEstimate]
    prices: Prices
    skipped: Mapping[str, str] = field(default_factory=dict)  # Each image that could not be read, and why.
    steps: int = 1

    def _line(self) -> str:
        energy = self.to_json()["energy_mj"]
        return f"{energy['paper']:.3g} mJ a frame by the paper's protocol, and {energy['paper_ann']:.3g} mJ as an ANN"

    def _tables(self) -> Tables:
        return {"layers": lambda: map(vars, self.layers)}

    def to_json(self) -> dict[str, Any]:
        counts = {key: sum(getattr(layer, key) for layer in self.layers) for key in ("dense_macs", "ac_ops", "mac_ops")}
        return {
            "version": 1,
            "coding": self.coding,
            "frames": self.frames,
            "steps": self.steps,
            "stem": self.stem,
            **counts,
            "energy_mj": {key: sum(layer.energy_mj[key] for layer in self.layers) for key in ("paper", "paper_ann")},
            "energy_table": self.prices.model_dump(include={"paper_accumulate", "paper_mac"}),
            "layers": [vars(layer) for layer in self.layers],
            "skipped": self.skipped,
        }


def price_layers(layers: Iterable[LayerWork], prices: Prices) -> list[LayerEstimate]:
    estimates = []
    for layer in layers:
        rate, macs = layer.spikes_per_input, layer.macs
        accumulates, multiplications = (0.0, macs * layer.passes) if rate is None else (macs * rate, 0)
        paper = accumulates * prices.paper_accumulate.pj + multiplications * prices.paper_mac.pj
        energy = {"paper": paper * MJ_PER_PJ, "paper_ann": macs * prices.paper_mac.pj * MJ_PER_PJ}
        kind: Any = "real" if rate is None else "pixels" if layer.stem else "spikes"
        estimates.append(LayerEstimate(layer.name, kind, macs, rate, accumulates, multiplications, energy))
    return estimates


def describe_stem(layers: Iterable[LayerEstimate], coding: Coding) -> str:
    spiking = any(layer.input == "pixels" for layer in layers)
    return f"as accumulates, of the input's values in {coding} code" if spiking else "as MACs"
