import dataclasses
import tomllib

import numpy as np
import pytest

from spikedet.hw.core import Core
from spikedet.hw.digest import circuit_digest
from spikedet.sim.energy import COLUMNS, DEFAULT_PRICES, Cost, Price, Prices, load_prices
from spikedet.sim.price_terms import FITTED_TERMS
from spikedet.spec.counts import Counts
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError

TARGET = Target(lanes=128, columns=32, sram_kib=1024, weight_buffer_bytes=2**19, spike_buffer_bytes=2**16)


def picojoules(prices, **counted):
    """With only the given ones of the fitted prices. Energies of zero are left out."""
    table = Prices(**{name: Price(pj=prices.get(name, 0), source="a test") for name in FITTED_TERMS})
    columns = {field.name: np.array([counted.get(field.name, 0)]) for field in dataclasses.fields(Counts)}
    cost = Cost(Counts(**columns | {"names": ("layer",)}), TARGET, table)
    return {name: column.item() * 1e9 for name, column in cost.energy_mj.items() if column.item()}


def on_all(pj):
    return dict.fromkeys(["total", "dense_int8_total", "sparse_int8_total"], pj)


@pytest.mark.parametrize(
    ("count", "prices", "expected"),
    [
        ("paper_ops", {}, {"paper": 0.9}),
        ("ac_ops", {"accumulate": 2}, {"arithmetic": 2, "total": 2}),
        ("neurons", {"neuron_update": 2}, {"arithmetic": 2, **on_all(2)}),
        ("weight_buffer_bytes", {}, {"total": 2.5}),  # Its RAMs hold 32 KB each.
        ("spike_buffer_bytes", {}, on_all(1.25)),
        ("dram_bytes", {}, on_all(162.5)),
        ("memory_cycles", {"cycle": 3, "pe_cycle": 2}, on_all(3) | {"total": 5}),
        ("memory_cycles", {"leakage": 100, "lane_leakage": 1}, {"static": 2.28}),
    ],
)
def test_the_price_of_one_of_each(count, prices, expected):
    assert picojoules(prices, **{count: 1}) == pytest.approx(expected)


def test_an_int8_array_pays_for_its_own_macs_weights_and_cycles():
    prices = {"cycle": 7, "dense_mac": 0.3, "dense_nonzero_mac": 0.2, "sparse_scan": 0.01, "sparse_mac": 0.5}
    cycles = {"useful_cycles": 10, "imbalance_cycles": 30, "memory_cycles": 5}
    energies = picojoules(prices, dense_macs=12_800, nonzero_macs=960, ac_ops=1280, **cycles)
    assert energies["total"] == pytest.approx(45 * 7)
    assert energies["dense_int8_total"] == pytest.approx(12_800 * (0.3 + 2.5 / 8) + 960 * 0.2 + (100 + 5) * 7)
    assert energies["sparse_int8_total"] == pytest.approx(12_800 * 0.01 + 960 * (0.5 + 2.5) + (30 + 5) * 7)


def test_the_default_prices_are_those_of_this_circuit():
    text, remedy = DEFAULT_PRICES.read_text(), "Make the prices again, with benchmarks/fit_prices.py."
    assert circuit_digest(Core(Target())) in text, f"The circuit has changed. {remedy}"
    assert tomllib.loads(text).keys() == FITTED_TERMS.keys(), f"The terms have changed. {remedy}"


def test_every_price_may_be_zero(tmp_path):
    (tmp_path / "t.toml").write_text("".join(f"{name} = 0\n" for name in Prices.model_fields))
    counts = Counts(("layer",), **{name: np.array([3]) for name in COLUMNS})
    assert not np.any(list(Cost(counts, TARGET, load_prices(tmp_path / "t.toml")).energy_mj.values()))


def test_a_written_table_reads_the_same(tmp_path):
    prices = Prices(dram=Price(pj=1e-7, source='a "data"\\sheet\nof ours, 2 µm'))
    (tmp_path / "t.toml").write_text(prices.to_toml(), encoding="utf-8")
    assert load_prices(tmp_path / "t.toml") == prices


@pytest.mark.parametrize(("bank", "pj"), [(64, 10), (2**13, 10), (2**14, 200**0.5), (2**15, 20), (2**20, 100)])
def test_sram_is_priced_by_its_bank(bank, pj):
    assert 8 * Prices().sram_pj_per_byte(bank) == pytest.approx(pj)


def test_a_table_replaces_only_its_own_entries(tmp_path):
    (tmp_path / "t.toml").write_bytes(b'\xef\xbb\xbfDRAM = 640\r\n[accumulate]\r\npj = 0.03\r\nsource = "ours"')
    prices = load_prices(tmp_path / "t.toml")
    assert dict(prices.dram) == {"pj": 640, "source": "t.toml"}
    assert dict(prices.accumulate) == {"pj": 0.03, "source": "ours"}
    assert prices.sram_8k == Prices().sram_8k


@pytest.mark.parametrize("text", ["drum = 1", "dram = -1", "dram = nan", "dram = 1,3", "dram = true", "dram=1\nDram=2"])
def test_a_wrong_table_is_refused(tmp_path, text):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(SpikedetError, match=r"t\.toml"):
        load_prices(tmp_path / "t.toml")
