import base64
import json
import re
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest

import spikedet
from spikedet.runtime.sweep import Costing
from spikedet.spec.target import load_target

SMALL = {"lanes": [16, 64], "sram_kib": [8], "bandwidth": [1, 8]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEDET_CACHE", str(tmp_path / "cache"))


def test_compile_and_eval_reproduce_the_chosen_point(command, model, folder):
    words = "--lanes 16,64 --sram-kib 8 17 --bandwidth 1 32 --goal fps -o t.toml --json out.json --report out.html"
    printed = command("explore", model, "val", *words.split())
    result = json.loads((folder / "out.json").read_text())
    chosen, points = result["chosen"], result["points"]
    assert {point["window"] for point in points} == {4, 3, 2}
    assert len(points) == 3 * 6 and len(result["skipped"]) == 2 and "a bus of 32 bytes" in printed
    assert chosen["fps"] == max(point["fps"] for point in points if point["map50_95"] >= 0.995)
    assert load_target(folder / "t.toml").model_dump() == chosen["target"]

    command(*re.search("Next: spikedet (.*)", printed)[1].split())
    measured = spikedet.eval("model.spk", "val").to_json()
    for key in ("map50", "map50_95", "cycles", "ac_ops", "dram_bytes", "energy_mj"):
        assert chosen[key] == pytest.approx(measured[key])

    page = (folder / "out.html").read_text()
    assert page.count("<svg") == 4 and page.count("</circle>") == 4 * len(points)
    assert page.count(' beaten"') == 4 * sum(not point["pareto"] for point in points)
    assert all(link.startswith("data:") for link in re.findall(r'(?:href|src)="([^"]*)', page))
    offered = base64.b64decode(re.search('application/toml;base64,([^"]*)', page)[1])
    assert tomllib.loads(offered.decode()) == tomllib.loads((folder / "t.toml").read_text())


def test_a_sample_of_tiles_is_scaled_to_whole_images(model, program, folder):
    result = spikedet.explore(model, "val", lanes=[128], sram_kib=[400], bandwidth=[8], windows=[8, 6], frames=1)
    (point,) = result.points
    assert (result.images, result.tiles, result.costed_tiles, point.window) == (2, 4, 1, 4)
    third_tile = cv2.imread("val/b.png", cv2.IMREAD_GRAYSCALE)[:, 24:72]
    np.save("tile.npy", third_tile[None, None].astype(np.float32) / 255)
    assert point.ac_ops == 2 * spikedet.run(program, "tile.npy").summary.mean["ac_ops"]


def test_limits_that_no_point_meets_leave_the_report_but_no_target(command, model, folder):
    words = "--lanes 16 --sram-kib 8 --bandwidth 8 --windows 4 --max-luts 10 -o t.toml --report out.html"
    assert "--max-luts 10 (the best point has" in command("explore", model, "val", *words.split(), status=2)
    assert "No point meets" in (folder / "out.html").read_text()
    assert not (folder / "t.toml").exists()


def test_an_interrupted_sweep_resumes_and_other_inputs_start_afresh(model, folder, monkeypatch):
    costed, cost = [], Costing.cost
    monkeypatch.setattr(Costing, "cost", lambda self, task: costed.append(task) or cost(self, task))

    def sweep(**options):
        costed.clear()
        return spikedet.explore(model, "val", **SMALL | {"windows": [4], "workers": 1} | options), len(costed)

    def interrupt(task, done, total):
        if task == "Sweeping" and done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(progress=interrupt)
    resumed, count = sweep()
    assert count == 1
    assert sweep(latency=[32, 100])[1] == sweep(windows=[2])[1] == sweep(frames=1)[1] == 4

    (folder / "val/a.txt").write_text("0 0.9 0.9 0.1 0.1")
    relabelled, count = sweep()
    assert count == 0 and relabelled.chosen.map50 < resumed.chosen.map50 == 1
    cv2.imwrite("val/a.png", np.full((32, 48), 255, np.uint8))
    assert sweep()[0].points[0].ac_ops > resumed.points[0].ac_ops


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--lanes 48", "power of two"),
        ("--lanes many", "whole numbers"),
        ("--lanes 16 --bandwidth 64", "None of those"),
        ("--windows 9", "2 to 8"),
        ("--frames 0", "at least 1"),
        ("--min-fps nan", "--min-fps"),
        ("--workers 0", "--workers"),
        ("--workers 2 --cluster ADDRESS", "not both"),
        ("-o a --json a", "another output"),
    ],
)
def test_mistakes(command, model, folder, words, cause):
    assert cause in command("explore", model, "val", *words.split(), status=2)


def test_the_next_command_repeats_what_compiling_needs(command, bare_model, folder):
    Path("decoder.py").write_text("import numpy\ndef decode(outputs): return numpy.zeros((0, 4)), numpy.zeros((0, 1))")
    repeated = "--calibrate frames.npy --size 32 48 --resize stretch --mean 0 --black -3.0 --task detect"
    words = f"--lanes 16 --sram-kib 8 --bandwidth 8 --windows 4 -o t.toml --decoder decoder.py:decode {repeated}"
    following = re.search("Next: spikedet (.*)", command("explore", bare_model, "val", *words.split()))[1]
    assert following.endswith(f"--target t.toml --window 4 {repeated}")
    assert "Wrote model.spk" in command(*following.split())
