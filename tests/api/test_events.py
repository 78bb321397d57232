"""The verbs on recordings, with a detector that puts a box on each 8×8 cell full of brighter events."""

import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import spikedet
from spikedet.events import EventInput
from spikedet.spec.events import Synapses
from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.sw.events.labels import BOX_RECORD
from tests.api.conftest import CONSTANTS, GRAPH, HEAD
from tests.sw.events.test_formats import dat

HEADER = b"% Width 48\n% Height 32\n\x00\x08"


def cell(time, left):
    """Two events on each pixel."""
    return [(time, left + x, 8 + y, 1) for x in range(8) for y in range(8)] * 2


def saved(path, events):
    model = parser.parse_model(GRAPH.replace("[1,1,32,48]", "[1,2,32,48]"))
    stem = np.concatenate([0 * CONSTANTS["stem_weights"], CONSTANTS["stem_weights"] / 2], axis=1)
    constants = CONSTANTS | {"stem_weights": stem}
    model.graph.initializer.extend(numpy_helper.from_array(v.astype(np.float32), k) for k, v in constants.items())
    preprocessing = Preprocessing(resize="native", pad_value=0, divisor=1)
    host = Host(preprocessing=preprocessing, head=HEAD, names=("cell",), events=events)
    onnx.helper.set_model_props(model, {METADATA_KEY: host.to_json()})
    onnx.save(model, path)
    spikedet.compile(path, path.with_suffix(".spk"), integer_onnx=path.with_suffix(".integer.onnx"))


@pytest.fixture
def events(tmp_path, monkeypatch):
    """counts.spk and sda.spk, and a dataset whose cell moves, vanishes for a window and returns."""
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "counts.onnx", EventInput(window_us=40_000, slices=1))
    kernel = np.zeros((6, 4, 3, 3))
    kernel[5, 1, 1, 1] = 1  # the candidate is the count itself, and the gates are shut
    synapses = Synapses(kernel=kernel.ravel().tolist(), bias=[-30] * 4 + [0] * 2)
    saved(tmp_path / "sda.onnx", EventInput(front_end="sda", window_us=40_000, slices=4, synapses=(synapses,)))
    (tmp_path / "val").mkdir()
    (tmp_path / "val/a_td.dat").write_bytes(dat(cell(1, 0) + cell(75_000, 8) + cell(160_000, 32), HEADER))
    boxes = [(80_000, 8, 8, 8, 8, 0, 0, 1), (160_000, 32, 8, 8, 8, 0, 0, 1)]
    np.save("val/a_bbox.npy", np.array(boxes, BOX_RECORD))
    return tmp_path


def test_inspect(events, command):
    assert "384 events" in command("inspect", "val/a_td.dat", "--json", "a.json")
    facts = json.loads((events / "a.json").read_text())
    assert [facts[key] for key in ("events", "width", "height", "duration_us")] == [384, 48, 32, 159_999]


@pytest.mark.parametrize("name", ["counts", "sda"])
def test_run_gives_detections_and_energy_over_time(events, command, name):
    printed = command("run", f"{name}.spk", "val", "--json", "a.json", "--report", "a.html", "--outputs", "a.npz")
    frames = json.loads((events / "a.json").read_text())["frames"]
    assert [(frame["time_us"], frame["events"]) for frame in frames] == [
        (40_000, 128),
        (80_000, 128),
        (120_000, 0),
        (160_000, 128),
    ]
    boxes = [[found["box"] for found in frame["detections"]] for frame in frames]
    assert boxes == [[[0, 8, 8, 16]], [[8, 8, 16, 16]], [], [[32, 8, 40, 16]]]
    assert frames[2]["energy_mj"]["total"] < frames[1]["energy_mj"]["total"]
    # 128 events and then 64 spikes each reach 54 synapses; 4 steps have 4 MACs on each pixel.
    picojoules = (128 + 64) * 54 * 0.9 + 4 * 4 * 48 * 32 * 4.6 if name == "sda" else 0
    assert frames[1]["front_end_cost"]["energy_mj"] == pytest.approx(picojoules * 1e-9)
    assert ("Front end, sda" in printed) == (name == "sda")
    assert 'id="timeline"' in (events / "a.html").read_text()

    frame = np.zeros((1, 2, 32, 48), np.float32)
    frame[0, 1, 8:16, 8:16] = 2
    (logits,) = onnxruntime.InferenceSession(f"{name}.integer.onnx").run(["logits"], {"pixels": frame})
    assert (np.load("a.npz")["logits"][1] == logits[0]).all()
    np.save("frame.npy", frame)
    assert spikedet.run(f"{name}.spk", "frame.npy").frames[0].detections[0].box == (8, 8, 16, 16)


@pytest.mark.parametrize("suffix", [".gif", ".mp4", ".avi"])
def test_video(events, command, suffix):
    command("run", "counts.spk", "val/a_td.dat", "--video", f"a{suffix}", "--step-ms", 20)
    video = cv2.VideoCapture(f"a{suffix}")
    pictures = [video.read()[1] for _ in range(8)]
    assert pictures[-1] is None
    assert [picture.max() > 100 for picture in pictures[:-1]] == [True, False, True, True, False, False, True]


def test_recordings_scored_in_parts_meet_the_same_noise_and_can_be_explored(events, monkeypatch):
    monkeypatch.setenv("SPIKEDET_CACHE", str(events / "cache"))
    for name in ("a_td.dat", "a_bbox.npy"):
        (events / "val" / f"b{name}").write_bytes((events / "val" / name).read_bytes())
    whole = spikedet.eval("sda.spk", ".", noise="random", noise_level=20).to_json()
    monkeypatch.setattr("spikedet.runtime.evaluation.PART_SAMPLES", 1)
    assert spikedet.eval("sda.spk", ".", noise="random", noise_level=20).to_json() == whole
    (point,) = spikedet.explore("sda.onnx", ".", lanes=[128], sram_kib=[400], bandwidth=[8], windows=[4]).points
    assert (point.map50, point.cycles) == (1, spikedet.eval("sda.spk", ".").summary.mean["cycles"])


def test_eval_compile_and_energy(events, command):
    assert spikedet.eval("sda.onnx", ".").map50 == spikedet.eval("sda.spk", ".", slicing={"slices": 8}).map50 == 1
    assert spikedet.eval("counts.spk", ".", slicing={"window_ms": 2}).summary.found == 1  # of the two
    assert "2 windows of events, with random noise" in command(
        "eval", "sda.spk", ".", "--noise", "random", "--json", "a.json"
    )
    scored = json.loads((events / "a.json").read_text())
    assert (scored["protocol"], scored["simulated"]) == ("none", False)
    assert scored["front_end_cost"]["accumulates"] >= 256 * 54
    command("compile", "sda.onnx", "-o", "b.spk", "--calibrate", "val")
    assert spikedet.eval("b.spk", ".").map50 == 1
    paper = spikedet.eval("counts.spk", ".").summary.mean["energy_mj"]["paper"]
    assert spikedet.energy("counts.onnx", ".").to_json()["energy_mj"]["paper"] == pytest.approx(paper)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run counts.spk val --slices 3", "change the window"),
        ("run counts.spk val --window-ms 0", "window_us"),
        ("run counts.spk val --window-ms nan", "window_us"),
        ("run counts.spk val --step-ms 0", "step"),
        ("run counts.spk val --resize stretch", "never resized"),
        ("run counts.spk val --video a.mkv", ".gif"),
        ("run counts.spk val val --video a.gif", "one recording"),
        ("run counts.spk val --pictures found", "--video"),
        ("run counts.spk counts.onnx", "not an event recording"),
        ("eval counts.spk . --protocol gen1", "--protocol none"),
        ("eval counts.spk . --noise random --noise-level 1e9", "noise level"),
        ("run IMAGES val/a_td.dat", "takes images"),
        ("eval IMAGES .", "takes images"),
    ],
)
def test_mistakes(events, command, program, words, message):
    before = set(events.iterdir())
    assert message in command(*(program if word == "IMAGES" else word for word in words.split()), status=2)
    assert set(events.iterdir()) == before


def test_simulated_events_are_called_so(folder, command):
    (folder / "train").mkdir()
    for file in (folder / "val").glob("a.*"):
        (folder / "train" / file.name).write_bytes(file.read_bytes())
    for output in ("one", "two"):
        command("simulate-events", ".", "-o", folder.parent / output, "--duration-ms", 40)
    one, two = (folder.parent / output / "val/000000_a_td.dat" for output in ("one", "two"))
    assert one.read_bytes() == two.read_bytes()
    assert "not an empty folder" in command("simulate-events", ".", "-o", folder.parent / "one", status=2)
    saved(folder / "counts.onnx", EventInput(window_us=40_000, slices=1))
    assert "simulated" in command("inspect", one)
    assert "simulated" in command("run", "counts.spk", one)
    assert "2 windows of simulated events" in command("eval", "counts.onnx", folder.parent / "one")


def test_the_example_draws_the_gates(events, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "sda.onnx", "val/a_td.dat", "gates.png"])
    runpy.run_path(Path(__file__).parents[2] / "examples/event_gates.py")
    picture = cv2.imread("gates.png")
    assert picture.shape == (3 * 32, 4 * 48, 3)
    assert picture[32 + 28, 0].max() < 10  # the gates are shut


def test_compile_does_not_call_a_recordings_frames_pixels(events, command):
    assert "Input: 8-bit values from the event front end." in command("compile", "counts.onnx", "-o", "again.spk")
