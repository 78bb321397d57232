import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


def test_region_counts_respect_the_theorem(run_example):
    rows = [list(map(int, row)) for row in run_example("region_counts.py")[1:]]
    # LIF's boundaries are the fractions in (0, 1] with denominators up to T: the Farey sequence, OEIS A005728.
    assert [row[1] for row in rows] == [2, 3, 5, 7, 13, 23, 33]
    for window, lif, lif_bound, streaming, te_bound, whole in rows:
        assert lif <= lif_bound and lif <= streaming <= te_bound and whole == 2**window


def test_a_stepped_variant_of_the_papers_claims_trains(run_example, data, tmp_path):
    rows = run_example("paper_claims.py", data, "-o", tmp_path, "--only", "lif-4", "--epochs", 1, "--seeds", 1)
    assert rows[-1][0] == "lif-4" and 0 <= float(rows[-1][1]) <= 100
    assert (tmp_path / "lif-4-0" / "model.onnx").exists()


def test_a_new_block_costs_the_same_in_the_simulator_and_on_the_rtl(run_example, data, tmp_path):
    image = data.parent / "images" / "val" / "0.png"
    simulated, on_rtl = run_example("own_block.py", data, image, "-o", tmp_path, "--epochs", 1)
    assert (simulated[0], on_rtl[0]) == ("sim:", "rtl:")
    assert simulated[1:] == on_rtl[1:] and int(simulated[5]) > 0
