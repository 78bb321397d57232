import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

from spikedet.sw.data.synthetic import sar_scene
from spikedet.sw.tasks.detection.boxes import iou

EXAMPLES = Path(__file__).parents[2] / "examples"
WITHOUT_PYTORCH = "import sys; sys.modules['torch'] = None; from spikedet.cli import main; main()"


def test_the_demo_finds_the_ships_that_it_drew_without_pytorch(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT_PYTORCH, "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    folder = tmp_path / "demo"
    assert "synthetic" in ended.stdout
    assert "scene is synthetic" in (folder / "report.html").read_text()
    assert "module spikedet_core" in (folder / "core.v").read_text()
    assert all((folder / name).stat().st_size for name in ("model.onnx", "model.spk", "detections.png"))
    (frame,) = json.loads((folder / "result.json").read_text())["frames"]
    ships = sar_scene()[1]
    overlaps = iou(ships, np.array([found["box"] for found in frame["detections"]]))
    assert overlaps.shape == (len(ships), len(ships))
    assert overlaps.max(axis=1).min() > 0.5


def test_the_demo_never_replaces_someones_model(command, folder):
    Path("model.onnx").write_text("trained for a week")
    assert "model.onnx" in command("demo", "-o", ".", status=2)
    assert Path("model.onnx").read_text() == "trained for a week"


def test_the_example_that_compares_targets(model, folder, capsys):
    runpy.run_path(EXAMPLES / "compare_targets.py")["main"](model, "val/a.png")
    assert capsys.readouterr().out.count("lanes: 1 found") == 3


def test_the_example_that_converts_fastestdet(shared_data, tmp_path, capsys):
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        for image in sorted((shared_data / f"coco/images/{split}2017").iterdir())[:8]:
            (tmp_path / split / image.name).symlink_to(image)
            (tmp_path / split / f"{image.stem}.txt").symlink_to(
                shared_data / f"coco/labels/{split}2017/{image.stem}.txt"
            )
    runpy.run_path(EXAMPLES / "fastestdet.py")["main"](
        shared_data / "onnx/FastestDet.onnx", tmp_path / "train", tmp_path
    )
    words = capsys.readouterr().out.split()
    assert min(float(words[1]), float(words[4])) > 20
