"""Pricing the simulator's counts. The counts are exact; every energy is a model, as good as its table."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spikedet.spec.counts import Counts
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_settings
from spikedet.support.validation import describe

MJ_PER_PJ = 1e-9
ACCESS_BYTES = 8  # memory is priced per 64 bits
DENSE_SRAM_BYTES_PER_MAC = 1 / 8  # a 16×16 array reads 16 weights and 16 inputs for 256 MACs
COLUMNS = [field.name for field in dataclasses.fields(Counts) if field.name != "names"]
HOROWITZ = "Horowitz, ISSCC 2014, 45 nm, as commonly tabulated"


class Price(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pj: float = Field(gt=0, strict=True)
    source: str


def _entry(pj: float, meaning: str, source: str = HOROWITZ) -> Price:
    return Field(Price(pj=pj, source=source), description=meaning)


class Prices(BaseModel):
    """The energy table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    paper_accumulate: Price = _entry(0.9, "An accumulate in the paper's protocol (fp32)", "SpikeDet paper, Appendix F")
    paper_mac: Price = _entry(4.6, "A MAC in the paper's protocol (fp32)", "SpikeDet paper, Appendix F")
    accumulate: Price = _entry(0.1, "An addition in the array (int32)")
    neuron_update: Price = _entry(0.1, "An addition in the neuron bank (int32)")
    dense_mac: Price = _entry(0.3, "An int8 multiplication and an int32 addition")
    sram_8k: Price = _entry(10, "64 bits of an 8 KB SRAM")
    sram_32k: Price = _entry(20, "64 bits of a 32 KB SRAM")
    sram_1m: Price = _entry(100, "64 bits of a 1 MB SRAM")
    dram: Price = _entry(1300, "64 bits of DRAM", f"{HOROWITZ}; the low end of 1,300 to 2,600")

    def sram_pj_per_byte(self, bank_bytes: float) -> float:
        """A power law between the tabulated sizes and beyond the largest; never below the smallest."""
        if bank_bytes <= 2**15:
            pj = self.sram_8k.pj * (self.sram_32k.pj / self.sram_8k.pj) ** max(0, math.log(bank_bytes / 2**13, 4))
        else:
            pj = self.sram_32k.pj * (self.sram_1m.pj / self.sram_32k.pj) ** math.log(bank_bytes / 2**15, 32)
        return pj / ACCESS_BYTES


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
    def components_mj(self) -> dict[str, np.ndarray]:
        """The parts of the `total` energy. A buffer is priced by the size of one of its banks."""
        counts, target, prices = self.counts, self.target, self.prices
        per_byte = prices.sram_pj_per_byte
        picojoules = {
            "adders": counts.ac_ops * prices.accumulate.pj,
            "neurons": counts.neuron_updates * prices.neuron_update.pj,
            "weight_buffer": counts.weight_buffer_bytes * per_byte(target.weight_ram_bytes),
            "spike_buffer": counts.spike_buffer_bytes * per_byte(target.spike_bank_bytes / target.word_bytes),
            "queues": counts.queue_bytes * per_byte(1),
            "sum_buffer": counts.sum_buffer_bytes * per_byte(target.sum_buffer_bytes / target.neurons),
            "dram": counts.dram_bytes * (prices.dram.pj / ACCESS_BYTES),
        }
        return {name: column * MJ_PER_PJ for name, column in picojoules.items()}

    @cached_property
    def energy_mj(self) -> dict[str, np.ndarray]:
        counts, prices, parts = self.counts, self.prices, self.components_mj
        arithmetic = parts["adders"] + parts["neurons"]
        # The dense array pays for its own operands, so it is not charged our reads of a weight for every spike.
        shared = parts["spike_buffer"] + parts["sum_buffer"] + parts["dram"]
        dense_mac_pj = prices.dense_mac.pj + DENSE_SRAM_BYTES_PER_MAC * prices.sram_8k.pj / ACCESS_BYTES
        return {
            "paper": counts.paper_ops * (prices.paper_accumulate.pj * MJ_PER_PJ),
            "paper_ann": counts.dense_macs * (prices.paper_mac.pj * MJ_PER_PJ),
            "arithmetic": arithmetic,
            "total": arithmetic + parts["weight_buffer"] + parts["queues"] + shared,
            "dense_int8_total": counts.dense_macs * (dense_mac_pj * MJ_PER_PJ) + shared,
        }
