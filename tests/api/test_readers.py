"""The options that settle an unclear file reach its reader, and scenes and drawings behave as images do."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

import spikedet
from spikedet.runtime.evaluation import validate
from spikedet.spec.events import EventInput
from spikedet.spec.host import Host, Preprocessing
from spikedet.sw.data.images import scene
from spikedet.sw.events.datasets import load_recordings
from spikedet.sw.events.recording import Stated
from spikedet.sw.training.plan import make_plan


def boxes_in(file):
    return [found["box"] for found in json.loads(Path(file).read_text())["frames"][0]["detections"]]


def test_bands_and_scale_are_chosen(program, folder, command):
    decibels = np.where(cv2.imread("val/a.png", 0), 60, 30).astype(np.float32)
    tifffile.imwrite("a.tif", np.stack([0 * decibels, decibels]), photometric="minisblack", planarconfig="separate")
    command("run", program, "a.tif", "--bands", 2, "--pixel-scale", "decibels", "--json", "a.json")
    assert boxes_in("a.json") == [[16, 8, 24, 16]]
    assert "one band, or three" in command("run", program, "a.tif", "--bands", "1,2", status=2)


@pytest.mark.parametrize("resize", ["native", "letterbox"])
def test_a_scene_that_is_not_held_gives_the_same_results(program, folder, command, monkeypatch, resize):
    image = cv2.imread("val/a.png", 0).repeat(4, 0).repeat(4, 1)
    tifffile.imwrite("a.tif", image * np.uint16(8), tile=(16, 16), compression="zlib")
    for name, held_pixels in (("whole", scene.HELD_PIXELS), ("parts", 0)):
        monkeypatch.setattr(scene, "HELD_PIXELS", held_pixels)
        command("run", program, "a.tif", "--resize", resize, "--json", f"{name}.json", "--pictures", name)
    assert boxes_in("whole.json") == boxes_in("parts.json") != []
    assert Path("whole/a_detections.png").read_bytes() == Path("parts/a_detections.png").read_bytes()


def test_eval_says_what_it_found_and_drawings_are_not_among_it(program, folder, command):
    spikedet.run(program, "val", pictures="val/pictures")
    assert "val has 2 images, 2 boxes and 0 backgrounds" in command("eval", program, "val")


def test_classes_meet_by_position_only_when_asked(program, folder, command):
    Path("val/classes.txt").write_text("vessel\nbuoy")
    assert "--classes-by-position" in command("eval", program, "val", status=2)
    assert "mAP50 100.0" in command("eval", program, "val", "--classes-by-position")


@pytest.mark.parametrize("words", ["demo val/a.tif -o out", "simulate-events . -o out --duration-ms 10"])
def test_every_verb_that_asks_for_a_pixel_scale_takes_one(folder, command, monkeypatch, words):
    monkeypatch.setattr("spikedet.api.demo.verilog", lambda *arguments, **keywords: None)
    Path("val/a.png").unlink()
    tifffile.imwrite("val/a.tif", np.linspace(-20, 60, 32 * 48, dtype=np.float32).reshape(32, 48))
    Path("val/b.png").unlink()
    Path("val/b.txt").unlink()
    shutil.copytree("val", "train")
    assert "--pixel-scale" in command(*words.split(), status=2)
    command(*words.split(), "--pixel-scale", "decibels")


def test_validation_reads_recordings_as_training_was_told_to(folder):
    for name in ("a", "b"):
        Path("set/val", name).mkdir(parents=True)
        np.savez(f"set/val/{name}/0.npz", t=[0, 250], x=[0, 3], y=[0, 3], p=[0, 1])
    dataset, frames = load_recordings("set", ["val"], task=None, stated=Stated("ms")), []
    host = Host(preprocessing=Preprocessing(resize="native"), events=EventInput(window_us=100_000, slices=1))
    validate(lambda frame: frames.append(frame) or {"logits": np.ones((1, 2))}, (2, 4, 4), host, dataset)
    assert len(frames) == 1 + 2 * 3  # One frame finds the outputs' shapes.


def test_a_recordings_unit_and_size_are_stated(folder, command):
    np.save("a.npy", np.array([[5, 1, 1, 1], [45, 2, 2, 0]]))
    printed = command("inspect", "a.npy", "--time-unit", "ms", "--sensor-size", 346, 260)
    assert "346×260" in printed and "40,000 µs" in printed


def test_training_reads_images_as_stated_and_stores_that(folder):
    for name in "ab":
        decibels = np.where(cv2.imread(f"val/{name}.png", 0), 60, 30).astype(np.float32)
        decibels[0] = -20
        tifffile.imwrite(f"val/{name}.tif", decibels)
        Path(f"val/{name}.png").unlink()
    with pytest.raises(spikedet.SpikedetError, match="--pixel-scale"):
        make_plan("val", "p", "laptop", None, None, {}, print, "cpu")
    plan = make_plan("val", "p", "laptop", None, None, {"intensity": {"scale": "decibels"}}, print, "cpu")
    assert plan.description.host.preprocessing.intensity.scale == "decibels"
