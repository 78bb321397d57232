"""Every verb takes the same inputs, and means the same by them."""

import inspect
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import spikedet
from spikedet.runtime import compilation

BOX = (16, 8, 24, 16)


@pytest.fixture
def dataset(folder):
    """Its splits have one, two and three images, and a stray image lies beside them."""
    for count, split in enumerate(("train", "val", "test"), 1):
        Path("set", split).mkdir(parents=True)
        for number in range(count):
            for suffix in (".png", ".txt"):
                shutil.copy(f"val/a{suffix}", f"set/{split}/{split}{number}{suffix}")
    shutil.copy("val/b.png", "set/figure.png")
    Path("set/data.yaml").write_text("train: train\nval: val\ntest: test\nnames: ['<i>ship']")


@pytest.mark.parametrize("data", ["set", "set/data.yaml"])
def test_a_datasets_folder_and_its_file_mean_the_same(model, bare_model, program, dataset, data, monkeypatch):
    calibrated, frames_of = [], compilation.frames_of
    monkeypatch.setattr(
        compilation, "frames_of", lambda inputs, shape: calibrated.append(inputs) or frames_of(inputs, shape)
    )
    spikedet.compile(bare_model, calibrate=data)
    assert {Path(source.name).name for inputs in calibrated for source in inputs.sources} == {"train0.png"}
    assert spikedet.eval(program, data).images == spikedet.energy(model, data).frames == 2
    assert len(spikedet.run(program, data).frames) == 6


@pytest.mark.parametrize(
    "form",
    [
        lambda grey: grey,
        lambda grey: np.dstack([grey] * 3),
        lambda grey: [grey],
        lambda grey: Image.fromarray(grey).convert("P"),
        lambda grey: torch.from_numpy(grey)[None],
        lambda grey: torch.from_numpy(grey)[None, None].bfloat16().requires_grad_() / 255,
        lambda grey: torch.utils.data.DataLoader([(grey[None] / np.float32(255), 7)]),
    ],
)
def test_data_in_memory_gives_what_its_file_gives(model, program, folder, form):
    data = form(cv2.imread("val/a.png", cv2.IMREAD_GRAYSCALE))
    (frame,) = spikedet.run(program, data).frames
    assert [found.box for found in frame.detections] == [BOX]
    assert frame.figures == spikedet.run(program, "val/a.png").frames[0].figures
    assert spikedet.energy(model, data).to_json() == spikedet.energy(model, "val/a.png").to_json()


@pytest.mark.parametrize(("data", "cause"), [(7, "type int"), (np.zeros((4, 4), int), "uint8"), ([], "Give images")])
def test_other_data_is_explained(program, data, cause):
    with pytest.raises(spikedet.SpikedetError, match=cause):
        spikedet.run(program, data)


def test_a_model_runs_as_its_program(model, program, folder):
    assert spikedet.run(model, "val").summary.mean == spikedet.run(program, "val").summary.mean


def test_a_video_gives_a_frame_for_each_picture(command, program, folder):
    writer = cv2.VideoWriter("in.avi", cv2.VideoWriter.fourcc(*"FFV1"), 5, (48, 32))
    for number in range(30):
        writer.write(np.roll(cv2.imread("val/a.png"), 8 * (number % 2), axis=1))
    writer.release()
    frames = spikedet.run(program, "in.avi", video="out.mp4").frames
    assert [frame.detections[0].box for frame in frames] == [BOX, (24, 8, 32, 16)] * 15
    assert cv2.VideoCapture("out.mp4").get(cv2.CAP_PROP_FPS) == 5
    whole = Path("in.avi").read_bytes()
    Path("in.avi").write_bytes(whole[: whole.index(b"movi") + 600])
    assert "cut off" in command("run", program, "in.avi", status=2)


def test_what_compile_returns_is_a_model(model, program, folder):
    compiled = spikedet.compile(model, target={"lanes": 32})
    assert spikedet.run(compiled, "val").summary.target.lanes == 32
    assert spikedet.eval(compiled, "val").map50 == 1
    rows = spikedet.compare({"small": compiled, "usual": program}, "val").records()
    assert [(row["model"], row["target.lanes"]) for row in rows] == [("small", 32), ("usual", 128)]


def test_the_shipped_model_goes_by_its_name(folder):
    assert spikedet.eval("ships", "val").records()[0]["name"] == "ship"


def test_outputs_that_are_not_decoded_do_not_pass_for_no_detections(bare_model, folder, caplog):
    result = spikedet.run(bare_model, "val/a.png", preprocessing={"resize": "native"})
    assert "not decoded" in repr(result) and "--decoder" in caplog.text
    assert result.outputs()["logits"][0, 0, 1, 1:3].tolist() == [-5, 7 - 5]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: spikedet.run(Image.new("L", (8, 8)), model), "of the type Image"),
        (lambda model: spikedet.compile(torch.nn.ReLU), "the class ReLU"),
        (lambda model: spikedet.energy({}, "val"), "of the type dict"),
        (lambda model: spikedet.compile(model, size=64), "a height and a width"),
        (lambda model: spikedet.compile(model, target={"lane": 32}), "lanes"),
        (lambda model: spikedet.compile(model, json=True), "the name of a file"),
        (lambda model: spikedet.eval(model, (np.zeros((1, 1, 32, 48)), [0])), "Only a classifier"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_explained(model, call, cause):
    with pytest.raises(spikedet.SpikedetError, match=cause):
        call(model)


@pytest.mark.parametrize(("key", "hint"), [("conf", "confidence"), ("resize", "preprocessing"), ("target", "compile")])
def test_an_unknown_option_brings_a_hint(program, key, hint):
    with pytest.raises(TypeError, match=hint):
        spikedet.run(program, "val", **{key: 1})


def test_options_show_in_the_signature_and_others_are_refused(program):
    assert inspect.signature(spikedet.eval).parameters["noise_level"].default == 1
    with pytest.raises(TypeError, match="noise"):
        spikedet.run(program, "val", noise="random")
