"""Pricing the simulator's counts. The counts are exact; every energy is a model, as good as its table."""

import dataclasses
import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from spikedet.sim.price_terms import (
    BUFFERS,
    DENSE_INT8_TERMS,
    FITTED_TERMS,
    LEAKAGE_TERMS,
    PE_TERMS,
    PERIPHERY_TERMS,
    SPARSE_INT8_TERMS,
    Part,
    Term,
)
from spikedet.spec.counts import Counts
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_settings
from spikedet.support.validation import describe

MJ_PER_PJ = 1e-9
ACCESS_BYTES = 8  # memory is priced per 64 bits
DEFAULT_PRICES = Path(__file__).with_name("prices.toml")
LOGIC_TERMS = PE_TERMS | PERIPHERY_TERMS
LOGIC_PARTS = get_args(Part)
COLUMNS = [field.name for field in dataclasses.fields(Counts) if field.name != "names"]
HOROWITZ = "Horowitz, ISSCC 2014, 45 nm, as commonly tabulated"


class Price(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pj: float = Field(ge=0, strict=True)
    source: str


def _entry(pj: float, meaning: str, source: str = HOROWITZ) -> Price:
    return Field(Price(pj=pj, source=source), description=meaning)


def _fitted_entries() -> dict[str, Any]:
    """A new term is free until the default prices have been made again."""
    fitted = tomllib.loads(DEFAULT_PRICES.read_text(encoding="utf-8"))
    return {
        name: (Price, _entry(meaning=term.meaning, **fitted.get(name, {"pj": 0, "source": "not fitted"})))
        for name, term in FITTED_TERMS.items()
    }


if TYPE_CHECKING:
    FittedPrices = BaseModel
else:
    FittedPrices = create_model("FittedPrices", **_fitted_entries())


class Prices(FittedPrices):
    """The energy table: a price for each of FITTED_TERMS, and these published ones."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    paper_accumulate: Price = _entry(0.9, "An accumulate in the paper's protocol (fp32)", "SpikeDet paper, Appendix F")
    paper_mac: Price = _entry(4.6, "A MAC in the paper's protocol (fp32)", "SpikeDet paper, Appendix F")
    sram_8k: Price = _entry(10, "64 bits of an 8 KB SRAM")
    sram_32k: Price = _entry(20, "64 bits of a 32 KB SRAM")
    sram_1m: Price = _entry(100, "64 bits of a 1 MB SRAM")
    dram: Price = _entry(1300, "64 bits of DRAM", f"{HOROWITZ}; the low end of 1,300 to 2,600")

    def sram_pj_per_byte(self, bank_bytes: float) -> float:
        """A power law between the tabulated sizes and beyond the largest; never below the smallest."""
        if bank_bytes <= 2**15:
            low, high, way = self.sram_8k.pj, self.sram_32k.pj, max(0, math.log(bank_bytes / 2**13, 4))
        else:
            low, high, way = self.sram_32k.pj, self.sram_1m.pj, math.log(bank_bytes / 2**15, 32)
        # No power law passes through a price of zero, so a straight line stands in for it.
        return (low * (high / low) ** way if low and high else max(0, low + (high - low) * way)) / ACCESS_BYTES

    def of_terms(self, terms: Mapping[str, Term], counts: Counts, target: Target) -> dict[str, np.ndarray]:
        """Each term's pJ in each layer."""
        return {name: term.amount(counts, target) * getattr(self, name).pj for name, term in terms.items()}

    def to_toml(self, names: Iterable[str] | None = None) -> str:
        prices = {name: getattr(self, name) for name in names or type(self).model_fields}
        return "".join(
            f"{name} = {{ pj = {price.pj!r}, source = {json.dumps(price.source, ensure_ascii=False)} }}\n"
            for name, price in prices.items()
        )


def load_prices(table: Prices | Path | str | None) -> Prices:
    """The built-in table, with the entries that a TOML file replaces."""
    if table is None or isinstance(table, Prices):
        return table or Prices()
    example = '`dram = 640` or `dram = { pj = 640, source = "our data sheet" }`'
    entries = read_settings(Path(table), "an energy table", example)
    given = {key: entry if isinstance(entry, dict) else {"pj": entry} for key, entry in entries.items()}
    if unknown := sorted(given.keys() - Prices.model_fields.keys()):
        raise SpikedetError(f"{table}: unknown entry {unknown[0]!r}. Use one of: {', '.join(Prices.model_fields)}.")
    try:
        return Prices.model_validate({key: {"source": Path(table).name, **entry} for key, entry in given.items()})
    except ValidationError as error:
        raise SpikedetError(f"{table}: {describe(error)}. Write lines like {example}.") from error


@dataclass(frozen=True, eq=False)
class Cost:
    """Counts with their prices. Every array has one entry for each layer."""

    counts: Counts
    target: Target
    prices: Prices

    def __add__(self, other: Self) -> Self:
        sums = {name: getattr(self.counts, name) + getattr(other.counts, name) for name in COLUMNS}
        return type(self)(Counts(self.counts.names, **sums), self.target, self.prices)

    @cached_property
    def _logic_pj(self) -> dict[str, np.ndarray]:
        return self.prices.of_terms(LOGIC_TERMS, self.counts, self.target)

    @cached_property
    def components_mj(self) -> dict[str, np.ndarray]:
        """The parts of the `total` energy."""
        counts, prices = self.counts, self.prices
        picojoules: dict[str, Any] = dict.fromkeys(LOGIC_PARTS, 0)
        for name, term in LOGIC_TERMS.items():
            picojoules[term.part] = picojoules[term.part] + self._logic_pj[name]
        for name, buffer in BUFFERS.items():
            picojoules[name] = getattr(counts, buffer.column) * prices.sram_pj_per_byte(buffer.ram_bytes(self.target))
        picojoules["dram"] = counts.dram_bytes * (prices.dram.pj / ACCESS_BYTES)
        return {name: column * MJ_PER_PJ for name, column in picojoules.items()}

    @property
    def logic_mj(self) -> np.ndarray:
        """The part of `total` that `spikedet power` measures: all the core's cells but its RAMs."""
        return np.sum([self.components_mj[part] for part in LOGIC_PARTS], axis=0)

    @cached_property
    def energy_mj(self) -> dict[str, np.ndarray]:
        counts, target, prices, parts = self.counts, self.target, self.prices, self.components_mj
        # A dense array is as square as it can be, and each weight that it reads serves a whole side of it.
        weight_reuse = 2 ** ((target.lanes.bit_length() - 1) // 2)
        computing = counts.cycles - counts.memory_cycles
        sparse_cycles = computing * np.minimum(counts.nonzero_macs / np.maximum(counts.ac_ops, 1), 1)
        return {
            "paper": counts.paper_ops * (prices.paper_accumulate.pj * MJ_PER_PJ),
            "paper_ann": counts.dense_macs * (prices.paper_mac.pj * MJ_PER_PJ),
            "arithmetic": parts["adders"] + parts["neurons"],
            "total": np.sum(list(parts.values()), axis=0),
            "dense_int8_total": self._int8_mj(
                DENSE_INT8_TERMS, counts.dense_macs / target.lanes, counts.dense_macs / weight_reuse
            ),
            "sparse_int8_total": self._int8_mj(SPARSE_INT8_TERMS, sparse_cycles, counts.nonzero_macs),
            "static": sum(prices.of_terms(LEAKAGE_TERMS, counts, target).values()) * np.float64(MJ_PER_PJ),
        }

    def _int8_mj(self, array: Mapping[str, Term], cycles: np.ndarray, weight_bytes: np.ndarray) -> np.ndarray:
        """This core with an int8 array in place of its PE, which computes for `cycles` and reads `weight_bytes`."""
        counts, target, prices, parts = self.counts, self.target, self.prices, self.components_mj
        # A layer with no MACs, such as a resize, takes as long as it does here.
        cycles = np.where(counts.dense_macs > 0, cycles, counts.cycles - counts.memory_cycles)
        none = np.zeros_like(counts.cycles)
        theirs = replace(counts, useful_cycles=cycles, narrow_cycles=none, imbalance_cycles=none, firing_cycles=none)
        logic = prices.of_terms({**array, **PERIPHERY_TERMS}, theirs, target)
        weights = weight_bytes * prices.sram_pj_per_byte(BUFFERS["weight_buffer"].ram_bytes(target))
        return (sum(logic.values()) + weights) * MJ_PER_PJ + parts["spike_buffer"] + parts["sum_buffer"] + parts["dram"]
