import pytest

from spikedet.hw.area import estimate_area
from spikedet.spec.target import Target

# LUTs, flip-flops and block RAMs from `spikedet synth core`, on targets that the fit leaves out.
YOSYS = {
    Target(): (18_816, 18_559, 136),
    Target(lanes=64, sram_kib=68, dram_bytes_per_cycle=32): (14_773, 14_890, 52),
}


@pytest.mark.parametrize(("target", "counted"), YOSYS.items())
def test_the_model_is_within_15_percent_of_yosys(target, counted):
    area = estimate_area(target)
    assert area[:3] == pytest.approx(counted, rel=0.15)
    assert area.checked


@pytest.mark.parametrize("keys", [{"lanes": 512}, {"sram_kib": 2000}, {"lanes": 256, "sram_kib": 34}])
def test_it_says_where_it_was_not_checked(keys):
    assert not estimate_area(Target(**keys)).checked
