import json
from pathlib import Path

import pytest

from spikedet.hw.area import estimate_area
from spikedet.hw.core import Core
from spikedet.hw.digest import circuit_digest
from spikedet.spec.target import Target

# What Yosys counted on the targets that the fit leaves out. benchmarks/area_model.py writes the file.
RECORDS = json.loads(Path(__file__).with_name("area_counts.json").read_text())


@pytest.mark.parametrize("record", RECORDS)
def test_the_model_is_within_15_percent_of_yosys(record):
    area = estimate_area(Target(**record["target"]))
    assert {name: getattr(area, name) for name in record["counts"]} == pytest.approx(record["counts"], rel=0.15)
    assert area.checked


@pytest.mark.parametrize("record", RECORDS)
def test_yosys_counted_the_present_circuit(record):
    digest = circuit_digest(Core(Target(**record["target"])))
    assert digest == record["circuit"], "The circuit has changed. Run benchmarks/area_model.py."


@pytest.mark.parametrize("keys", [{"lanes": 512}, {"sram_kib": 2000}, {"lanes": 256, "sram_kib": 34}])
def test_it_says_where_it_was_not_checked(keys):
    assert not estimate_area(Target(**keys)).checked
