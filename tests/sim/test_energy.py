import dataclasses

import numpy as np
import pytest

from spikedet.sim.energy import Cost, Prices, load_prices
from spikedet.spec.counts import Counts
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError


def picojoules(**counted):
    columns = {field.name: np.array([counted.get(field.name, 0)]) for field in dataclasses.fields(Counts)}
    target = Target(lanes=128, columns=32, sram_kib=1024, weight_buffer_bytes=2**19, spike_buffer_bytes=2**16)
    cost = Cost(Counts(**columns | {"names": ("layer",)}), target, Prices())
    return [column.item() * 1e9 for column in cost.energy_mj.values()]


@pytest.mark.parametrize(
    ("count", "expected"),  # paper, paper_ann, arithmetic, total, dense_int8_total
    [
        ("paper_ops", [0.9, 0, 0, 0, 0]),
        ("dense_macs", [0, 4.6, 0, 0, 0.45625]),
        ("ac_ops", [0, 0, 0.1, 0.1, 0]),
        ("neuron_updates", [0, 0, 0.1, 0.1, 0]),
        ("weight_buffer_bytes", [0, 0, 0, 2.5, 0]),  # sixteen RAMs of 32 KB
        ("spike_buffer_bytes", [0, 0, 0, 1.25, 1.25]),
        ("dram_bytes", [0, 0, 0, 162.5, 162.5]),
    ],
)
def test_the_price_of_one_of_each(count, expected):
    assert picojoules(**{count: 1}) == pytest.approx(expected)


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
