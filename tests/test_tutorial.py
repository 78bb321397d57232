"""Runs the commands of docs/tutorial.md as they are written, and checks what the page says of them."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


def test_the_tutorial_goes_from_a_dataset_to_verilog(tmp_path):
    pytest.importorskip("torch")
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    ended = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    folder = tmp_path / "tutorial"
    model, program, run, rtl, front = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("model", "program", "run", "rtl", "front")
    )

    assert model["map50"] > 0.8
    assert all(program[key] == pytest.approx(model[key], abs=0.01) for key in ("map50", "map50_95"))

    _, x, y, _, _ = 64 * np.loadtxt(folder / "data/labels/val/000.txt")
    (on_rtl,), simulated = rtl["frames"], run["frames"][0]
    surest = simulated["detections"][0]
    assert surest["label"] == "disc"
    assert np.reshape(surest["box"], (2, 2)).mean(axis=0) == pytest.approx([x, y], abs=6)
    assert (rtl["backend"], on_rtl) == ("rtl", simulated)
    assert len(list((folder / "found").iterdir())) == len(run["frames"]) == 16
    assert 'id="layers"' in (folder / "report.html").read_text("utf-8")

    lanes = min(point["target"]["lanes"] for point in front["points"] if point["fps"] >= 300)
    assert tomllib.loads((folder / "target.toml").read_text())["lanes"] == lanes
    core, header = ((folder / name).read_text("utf-8") for name in ("core.v", "chosen.h"))
    assert "module spikedet_core" in core and f"lanes = {lanes}\n" in core
    stated = re.search(r"(?<!REGISTER)_SIGNATURE (\d+)u", header)[1]
    assert int(re.search(r"SIGNATURE reads (\w+)", core)[1], 16) == int(stated)
