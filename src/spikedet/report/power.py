"""What `power` measured on the gates, as JSON and for a terminal."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.console import Group
from rich.text import Text

from spikedet.report.formatting import digits, share
from spikedet.report.terminal import table
from spikedet.sim.energy import MJ_PER_PJ, Cost, Prices
from spikedet.sim.power.gates import Activity, GateLevelCore, Measurement
from spikedet.sim.power.switching import KINDS
from spikedet.support.display import Displayed, Tables
from spikedet.support.text import printable

LEFT_OUT = ("wires and their buffers", "the clock tree", "glitches", "the RAMs' area and leakage")
STANDARD_ERRORS = 1.96  # for 95% confidence


@dataclass(eq=False, repr=False)
class Power(Displayed):
    """Running totals. Its figures are for the mean frame, which is all the tiles of one input."""

    core: GateLevelCore
    prices: Prices
    frames: int = 0
    tiles: int = 0
    samples: int = 0
    fitted: Prices | None = None  # The new table, if one was asked for.
    skipped: dict[str, str] = field(default_factory=dict)
    activity: Activity = field(init=False)
    _cost: Cost = field(init=False)
    _by_cell: Any = 0
    _variance: float = 0

    def add(self, tile: Measurement) -> None:
        cost = Cost(tile.counts, self.core.target, self.prices)
        self._cost = self._cost + cost if self.tiles else cost
        self.activity = self.activity + tile.activity if self.tiles else tile.activity
        self._by_cell = self._by_cell + tile.by_cell
        self._variance += tile.variance
        self.samples += tile.samples
        self.tiles += 1

    def _mean(self, amounts: np.ndarray) -> float:
        return float(amounts.sum()) / self.frames

    @property
    def logic_mj(self) -> float:
        """The dynamic energy of all the core's cells but its RAMs."""
        return self._mean(self._by_cell) * MJ_PER_PJ

    @property
    def modelled_logic_mj(self) -> float:
        return self._mean(self._cost.logic_mj)

    @property
    def pe_pj_per_accumulate(self) -> float | None:
        accumulates = int(self._cost.counts.ac_ops.sum())
        pe_pj = float(self.core.meter.by_unit(self._by_cell)[self.core.in_pe].sum())
        return pe_pj / accumulates if accumulates else None

    @property
    def leakage_mw(self) -> float:
        return float(self.core.meter.leakage_mw.sum())

    @property
    def area_um2(self) -> float:
        return float(self.core.meter.area_um2.sum())

    def _line(self) -> str:
        library, gating = self.core.netlist.library, "with" if self.core.clock_gating else "without"
        frames = "A frame" if self.frames == 1 else f"The mean of {self.frames:,} frames"
        return (
            f"{frames} takes {digits(self.logic_mj)} mJ in the core's gates, in {printable(library.name)} at"
            f" {library.volts:g} V, {gating} clock gating."
        )

    def _tables(self) -> Tables:
        return {"units": lambda: self.to_json()["units"]}

    def to_json(self) -> dict[str, Any]:
        core, meter, counts = self.core, self.core.meter, self._cost.counts
        energies = meter.by_unit(self._by_cell) * MJ_PER_PJ / self.frames
        sizes = map(meter.by_unit, (meter.is_flip_flop, meter.area_um2, meter.leakage_mw))
        units = [
            {
                "name": name or "top",
                "logic_mj": sum(kinds),
                "by_kind_mj": dict(zip(KINDS, kinds, strict=True)),
                "flip_flops": int(flip_flops),
                "area_um2": float(area),
                "leakage_mw": float(leakage),
            }
            for name, kinds, flip_flops, area, leakage in zip(meter.units, energies.tolist(), *sizes, strict=True)
        ]
        memories_mj = self._mean(self._cost.energy_mj["total"]) - self.modelled_logic_mj
        return {
            "version": 1,
            "logic_mj": self.logic_mj,
            "logic_error_mj": STANDARD_ERRORS * self._variance**0.5 * MJ_PER_PJ / self.frames,
            "modelled_logic_mj": self.modelled_logic_mj,
            "total_mj": self.logic_mj + memories_mj,
            "pe_pj_per_accumulate": self.pe_pj_per_accumulate,
            "leakage_mw": self.leakage_mw,
            "area_um2": self.area_um2,
            "by_kind_mj": dict(zip(KINDS, energies.sum(axis=0).tolist(), strict=True)),
            "units": units,
            "cycles": self._mean(counts.cycles),
            "ac_ops": self._mean(counts.ac_ops),
            "frames": self.frames,
            "tiles": self.tiles,
            "sampled_cycles": self.samples,
            "library": core.netlist.library.name,
            "volts": core.netlist.library.volts,
            "clock_gating": core.clock_gating,
            "left_out": LEFT_OUT,
            "target": core.target.model_dump(),
            "energy_table": self.prices.model_dump(),
            "skipped": self.skipped,
        }


def render(power: Power) -> Group:
    figures = power.to_json()
    logic, each = figures["logic_mj"], figures["pe_pj_per_accumulate"]
    whole: dict[str, Any] = figures | {
        "name": "all",
        "flip_flops": sum(unit["flip_flops"] for unit in figures["units"]),
    }
    units = (
        [
            unit["name"],
            *(f"{mj * 1e3:,.2f}" for mj in unit["by_kind_mj"].values()),
            share(unit["logic_mj"], logic),
            f"{unit['flip_flops']:,}",
            f"{unit['area_um2']:,.0f}",
        ]
        for unit in (*figures["units"], whole)
    )
    headers = ["Unit", *(f"{kind.capitalize()} µJ" for kind in KINDS), "Share", "Flip-flops", "µm²"]
    rows = [
        ["Gates", f"{digits(logic)} mJ", f"± {figures['logic_error_mj']:.2g} mJ from sampling, at 95% confidence"],
        ["Modelled", f"{digits(figures['modelled_logic_mj'])} mJ", "the same from counts and the price table in force"],
        ["Total", f"{digits(figures['total_mj'])} mJ", "the gates, with the RAMs and DRAM at that table's prices"],
        ["The PE", "–" if each is None else f"{digits(each)} pJ", "for each accumulate, without its RAMs"],
        ["Leakage", f"{digits(figures['leakage_mw'])} mW", "in none of the energies above"],
    ]
    return Group(
        Text(power._line(), "bold"),
        table("By unit, each without those inside it", headers, units),
        table("In all", [""] * 3, rows, (0, 2)),
        Text(f"\nThe gates did just what the Verilog did in all {power.samples:,} sampled cycles."),
        Text(f"Left out: {'; '.join(LEFT_OUT)}. Timing is not checked."),
    )
