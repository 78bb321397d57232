"""Classifiers and segmenters that others made, through every verb. Each is small enough to work out by hand."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import spikedet

# Each colour of each 2×2 cell fires 0 to 15. A class's logit is the spikes of its own colour.
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
colours (float[1,3,8,8] pixels) => (float[{shape}] logits)
<float half = {{0.5}}, float zero = {{0}}, float top = {{15}}> {{
    sums = Conv<strides=[2,2]>(pixels, stem)
    raised = Add(sums, half)
    floored = Floor(raised)
    spikes = Clip(floored, zero, top)
    {head}
}}
"""
NAMES = ("a red", "b green", "c blue")


def save_model(name, shape, head, kernel):
    model = parser.parse_model(GRAPH.format(shape=shape, head=head))
    eye = np.eye(3, dtype=np.float32)[:, :, None, None]
    constants = {"stem": eye * np.full((2, 2), 15 / 4, np.float32), "last": eye * np.ones(kernel, np.float32)}
    model.graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in constants.items())
    onnx.save(model, name)
    return spikedet.compile(name, Path(name).with_suffix(".spk"), preprocessing={"resize": "native"}).program


def paint(path, classes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, 255 * np.eye(3, dtype=np.uint8)[classes][..., ::-1])


@pytest.fixture
def classifier(tmp_path, monkeypatch):
    """Of four images, a green one lies in the red folder."""
    monkeypatch.chdir(tmp_path)
    for number, (folder, colour) in enumerate([(0, 0), (0, 1), (1, 1), (2, 2)]):
        paint(f"set/val/{NAMES[folder]}/{number}.png", np.full((8, 8), colour))
    return save_model("m.onnx", "1,3", "whole = Conv(spikes, last) logits = Flatten(whole)", (4, 4))


@pytest.fixture
def segmenter(tmp_path, monkeypatch):
    """The image is red on the left and green on the right. Its mask ignores a row, and calls a quarter blue."""
    monkeypatch.chdir(tmp_path)
    mask = np.tile(np.repeat(np.uint8([0, 1]), 4), (8, 1))
    paint("set/val/images/a.png", mask)
    mask[0], mask[4:, 4:] = 255, 2
    Path("set/val/masks").mkdir()
    cv2.imwrite("set/val/masks/a.png", mask)
    Path("set/classes.txt").write_text("\n".join(NAMES))
    return save_model("m.onnx", "1,3,4,4", "logits = Conv(spikes, last)", (1, 1))


@pytest.mark.parametrize("model", ["m.onnx", "m.spk"])
def test_one_vector_is_scored_as_a_classifier_on_class_folders(command, classifier, model):
    assert "top-1 75.0" in command("eval", model, "set", "--json", "out.json", "--report", "r.html")
    scored = json.loads(Path("out.json").read_text())
    assert (scored["top1"], scored["top5"], scored["images"]) == (0.75, 1, 4)
    rows = [(row["name"], row["samples"], row["top1"], row["precision"]) for row in scored["classes"]]
    assert rows == [("a red", 2, 0.5, 1), ("b green", 1, 1, 0.5), ("c blue", 1, 1, 1)]
    assert {"truth": "a red", "predicted": "b green", "count": 1} in scored["confusion"]
    assert [row["input"] for row in scored["worst"]] == ["1.png"]
    assert "1.png: a red taken for b green" in Path("r.html").read_text()


def test_a_classifier_gives_labels_and_sums_its_tiles(command, classifier):
    wide = np.tile(np.repeat([0, 2, 2], 8), (8, 1))
    paint("wide.png", wide)
    (frame,) = spikedet.run(classifier, "wide.png", names=NAMES, pictures="drawn").frames
    assert ([each.label for each in frame.labels], frame.detections) == (["c blue", "a red", "b green"], ())
    assert Path("drawn/wide_labels.png").exists()
    assert "wide.png: 2, at 1.00" in command("run", "m.spk", "wide.png", "--report", "r.html")
    # Fitted to the frame and cropped, only the middle is left.
    paint("wide.png", np.tile(np.repeat([0, 1, 0], 8), (8, 1)))
    assert spikedet.run(classifier, "wide.png", preprocessing={"resize": "crop"}).frames[0].label == "1"


@pytest.mark.parametrize("model", ["m.onnx", "m.spk"])
def test_a_segmenter_is_scored_on_masks(command, segmenter, model):
    command("eval", model, "set", "--json", "out.json", "--report", "r.html")
    scored = json.loads(Path("out.json").read_text())
    assert [(row["name"], row["iou"]) for row in scored["classes"]] == [*zip(NAMES, (1, 12 / 28, 0), strict=True)]
    assert (scored["miou"], scored["pixel_accuracy"]) == pytest.approx(((1 + 12 / 28) / 3, 40 / 56))


def test_a_segmenter_gives_masks_of_the_images_size_whatever_its_tiles(command, segmenter):
    classes = np.where(np.arange(20) < 10, 0, np.where(np.arange(14)[:, None] < 6, 1, 2))
    paint("scene.png", classes)
    command("run", "m.spk", "scene.png", "--task", "segment", "--overlap", "0.5", "--masks", "out", "--pictures", "out")
    np.testing.assert_array_equal(cv2.imread("out/scene_mask.png", cv2.IMREAD_UNCHANGED), classes)
    assert cv2.imread("out/scene_segments.png").shape == (14, 20, 3)


@pytest.mark.parametrize(("option", "name"), [("--masks", "a_mask.png"), ("--pictures", "a_segments.png")])
def test_only_a_picture_that_run_drew_is_replaced(command, segmenter, option, name):
    words = "run", "m.spk", "set/val/images", "--task", "segment", option, "out"
    command(*words)
    command(*words)
    Path("out", name).write_bytes(labels := Path("set/val/masks/a.png").read_bytes())
    assert "holds something else" in command(*words, status=2)
    assert Path("out", name).read_bytes() == labels


def test_run_says_which_verb_takes_the_options_of_compiling(command, classifier):
    assert "Give such options to `spikedet compile`" in command("run", "m.onnx", "set", status=2)


def test_every_task_can_be_explored_and_compared(classifier):
    small = {"lanes": [32], "sram_kib": [68], "bandwidth": [8], "windows": [4], "preprocessing": {"resize": "native"}}
    assert spikedet.explore("m.onnx", "set", report="x.html", **small).chosen.top1 == 0.75
    assert [entry.top1 for entry in spikedet.compare(["m.spk", classifier], "set").models] == [0.75, 0.75]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run m.spk set/val/images --task classify", "one vector"),
        ("run m.spk set/val/images --masks out", "Only a segmenter"),
        ("eval m.spk set --coco-results c.json", "holds detections"),
    ],
)
def test_a_model_of_another_task_is_explained(command, segmenter, words, cause):
    assert cause in command(*words.split(), status=2)
