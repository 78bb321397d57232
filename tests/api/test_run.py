import base64
import csv
import io
import json
import re
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

import spikedet
from spikedet.report.formatting import si

DENSE_MACS = 4 * 6 * (64 + 8 + 1)
DECODER = "import numpy as np\ndef decode(outputs): return np.array([[1, 2, 3, 4]]), np.array([[0.1, 0.9]])"


def read(name):
    return json.loads(Path(name).read_text())


def test_json_holds_what_was_worked_out_by_hand(command, program, folder):
    command("run", program, "val/a.png", "--json", "out.json")
    result = read("out.json")
    (frame,) = result["frames"]
    assert result["target"]["lanes"] == 128
    score = pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)
    assert frame["detections"] == [{"box": [16, 8, 24, 16], "score": score, "label": "<i>ship"}]
    accumulates = 64 * 8 + 3 * (8 + 1)  # 64 white pixels of 8 spikes each; then 3 spikes into 9 outputs
    assert (frame["dense_macs"], frame["ac_ops"]) == (DENSE_MACS, accumulates)
    assert frame["energy_mj"]["paper"] == pytest.approx(0.9e-9 * accumulates)
    assert frame["energy_mj"]["paper_ann"] == pytest.approx(4.6e-9 * DENSE_MACS)
    assert frame["cycles"] == sum(frame["cycles_by_use"].values()) == sum(layer["cycles"] for layer in frame["layers"])


def test_a_large_image_is_tiled_and_its_cost_totalled(program, folder):
    (frame,) = spikedet.run(program, "val/b.png").frames
    assert [found.box for found in frame.detections] == [(56, 8, 64, 16)]
    assert (frame.tiles, frame.figures["dense_macs"]) == (3, 3 * DENSE_MACS)


def test_outputs_equal_onnxruntime_on_the_integer_model(command, bare_model, folder):
    command("compile", bare_model, "-o", "m.spk", "--calibrate", "frames.npy", "--integer-onnx", "int.onnx")
    command("run", "m.spk", "frames.npy", "--outputs", "out.npz", "--json", "out.json")
    session = onnxruntime.InferenceSession("int.onnx")
    with np.load("out.npz") as saved:
        for name in ("sides", "logits"):
            expected = np.concatenate([session.run([name], {"pixels": x[None]})[0] for x in np.load("frames.npy")])
            np.testing.assert_array_equal(saved[name], expected, strict=True)
    assert [frame["detections"] for frame in read("out.json")["frames"]] == [[]] * 5


def test_an_unreadable_image_is_named_and_the_others_are_kept(command, program, folder):
    (folder / "val/aa.jpg").write_text("not an image")
    assert "aa.jpg" in command("run", program, "val", "--json", "out.json", "--pictures", "found", status=2)
    assert [frame["input"] for frame in read("out.json")["frames"]] == ["val/a.png", "val/b.png"]
    assert np.ptp(cv2.imread("found/b_detections.png")[16, 60]) > 0  # colour, on the box's lower side


def test_a_failed_run_leaves_earlier_files_alone(command, program, folder):
    frames = np.load("frames.npy")
    frames[3, 0, 0, 0] = np.nan
    np.save("frames.npy", frames)
    Path("out.json").write_text("earlier")
    before = set(folder.iterdir())
    assert "Frame 3" in command("run", program, "frames.npy", "--json", "out.json", "--outputs", "o.npz", status=2)
    assert (Path("out.json").read_text(), set(folder.iterdir())) == ("earlier", before)


def test_reports_keep_names_as_text_and_need_no_network(command, program, folder):
    Path("val/a.png").rename("val/=<img src=x>[red].png")
    printed = command("run", program, "val", "--report", "r.html", "--csv", "layers.csv", "--json", "out.json")
    assert "[red].png" in printed
    page = Path("r.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert all(part in page for part in ('id="activity"', 'id="spread"', "Horowitz"))
    embedded = base64.b64decode(re.search(r'"layers.csv" href="[^,]*,([^"]*)', page)[1])
    assert embedded == Path("layers.csv").read_bytes()
    cycles = sum(float(row["cycles"]) for row in csv.DictReader(io.StringIO(embedded.decode())))
    assert cycles == pytest.approx(np.mean([frame["cycles"] for frame in read("out.json")["frames"]]))


def test_a_report_of_many_frames_keeps_evenly_spread_rows(program, folder, monkeypatch):
    monkeypatch.setattr("spikedet.report.page.MOST_ROWS", 4)
    frames = np.zeros((11, 1, 32, 48), np.float32)
    frames[5] = 1  # the busiest is one that is dropped
    np.save("x.npy", frames)
    busiest = spikedet.run(program, "x.npy", report="r.html").frames[5].figures["ac_ops"]
    page = Path("r.html").read_text()
    rows = base64.b64decode(re.search(r'"frames.csv" href="[^,]*,([^"]*)', page)[1]).decode()
    assert [row["input"] for row in csv.DictReader(io.StringIO(rows))] == ["x.npy[0]", "x.npy[4]", "x.npy[8]"]
    assert "one frame in 4" in page
    assert f"<span>{si(busiest)}</span>" in page


def test_stated_preprocessing_and_names_travel_but_the_decoder_does_not(command, bare_model, folder):
    Path("names.txt").write_text("\ufeffbuoy\r\nship\r\n")
    Path("mine.py").write_text(DECODER)
    command("compile", bare_model, "-o", "m.spk", "--calibrate", "val", "--resize", "stretch", "--names", "names.txt")
    command("run", "m.spk", "val/b.png", "--decoder", "mine.py:decode", "--json", "out.json")
    assert read("out.json")["frames"][0]["detections"] == [{"box": [2, 2, 6, 4], "score": 0.9, "label": "ship"}]
    assert spikedet.run("m.spk", "val/b.png").frames[0].detections == []


def test_images_are_refused_where_their_scaling_is_unknown(bare_model, folder):
    np.save("frames.npy", np.load("frames.npy") * 4 - 2)
    program = spikedet.compile(bare_model, calibrate="frames.npy").program
    with pytest.raises(spikedet.SpikedetError, match="--mean"):
        spikedet.run(program, "val/a.png")


def test_eval_scores_the_model_and_its_program_alike(command, model, program, folder):
    for scored in (model, program):
        assert "mAP50 100.0, mAP50:95 100.0" in command("eval", scored, "val", "--json", "out.json")
    frames = spikedet.run(program, "val").frames
    for key in ("cycles", "ac_ops", "dense_macs", "dram_bytes"):
        assert read("out.json")[key] == np.mean([frame.figures[key] for frame in frames])


def test_inspect_lists_the_program(command, program, folder):
    assert "stem" in command("inspect", program, "--json", "out.json")
    assert read("out.json")["dense_macs"] == DENSE_MACS
