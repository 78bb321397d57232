"""Results as researchers meet them at a prompt and in a notebook."""

import inspect
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import spikedet


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("ship" in each.get("text/html", "") for each in shown)
    assert any("image/png" in each for each in shown)


def test_results_are_short_and_give_their_tables(model, program, folder):
    small = {"lanes": [32], "sram_kib": [68], "bandwidth": [8], "windows": [4]}
    results = [spikedet.compile(model), spikedet.inspect(program), spikedet.run(program, "val")]
    results += [spikedet.eval(program, "val"), spikedet.compare([program], "val")]
    results += [spikedet.explore(model, "val", **small)]
    for result in results:
        assert len(repr(result)) < 160
        assert "<table>" in result._repr_html_()
        assert "<b>=score" not in result._repr_html_() and "<i>ship" not in result._repr_html_()
        assert len(result.dataframe()) == len(result.records()) > 0
    assert len(repr(results[0].program)) < 160
    assert [row["box"] for row in results[2].records("detections")] == [(16, 8, 24, 16), (56, 8, 64, 16)]
    assert results[2].dataframe("layers")["cycles"].sum() == results[2].summary.mean["cycles"]


def test_a_run_gives_any_frames_picture_and_spike_map(program, folder):
    Path("val/a0.png").write_bytes(b"damaged")
    result = spikedet.run(program, ["frames.npy", "val"])
    assert result.picture(6).size == (96, 32)
    expected = np.zeros((4, 6, 1), int)
    expected[1, 1] = 7  # The third tile of b.png starts at column 48, so its white cell is the second.
    np.testing.assert_array_equal(result.spike_map("stem", frame=6, tile=2), expected)
    for call, cause in [(lambda: result.spike_map("stme"), "stem"), (result.picture, "ready frame")]:
        with pytest.raises(spikedet.SpikedetError, match=cause):
            call()


@pytest.mark.parametrize("verb", sorted(set(spikedet.__all__) - {"SpikedetError", "train"}))
def test_every_parameter_has_a_name(verb):
    kinds = {parameter.kind for parameter in inspect.signature(getattr(spikedet, verb)).parameters.values()}
    assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_the_package_lists_its_own_names_and_no_imports():
    assert {name for name in dir(spikedet) if not name.startswith("_")} == {*spikedet.__all__, "events", "nn"}
