"""An output replaces only its own kind, whatever the file is called and whichever door the call came through."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import spikedet
from spikedet.report.video import video_stream
from spikedet.support import guard
from tests.api.test_files import contents
from tests.sw.data.test_load import coco

EVENTS = {name: np.arange(9, dtype=np.float32) for name in "txyp"}
PRECIOUS = {
    "photo": lambda path, model: shutil.copy("val/a.png", path),
    "model": lambda path, model: path.write_bytes(onnx.load(model).SerializeToString()),
    "arrays": lambda path, model: np.savez(path.open("wb"), **EVENTS),
    "recording": lambda path, model: path.write_bytes(bytes([3, 4, 128, 0, 9]) * 40),
}
CALLS = {
    "a.json": lambda model, program, path: spikedet.run(program, "val", json=path),
    "a.npz": lambda model, program, path: spikedet.run(program, "val", outputs=path),
    "a.html": lambda model, program, path: spikedet.eval(program, "val", report=path),
    "a.csv": lambda model, program, path: spikedet.energy(model, "val", csv=path),
    "a.tex": lambda model, program, path: spikedet.energy(model, "val", latex=path),
    "a.spk": lambda model, program, path: spikedet.compile(model, path),
    "a.bin": lambda model, program, path: spikedet.compile(model, image=path),
    "a.onnx": lambda model, program, path: spikedet.compile(model, integer_onnx=path),
    "a.v": lambda model, program, path: spikedet.verilog("neuron", path),
}


def assert_refused(call, folder):
    before = contents(folder)
    with pytest.raises(spikedet.SpikedetError, match="holds something else"):
        call()
    assert contents(folder) == before


@pytest.mark.parametrize("name", CALLS)
def test_an_output_replaces_its_own_kind_under_any_name_and_nothing_else(model, bare_model, program, folder, name):
    for path in (Path(name), Path("unusual.name")):
        for make in PRECIOUS.values():
            make(path, bare_model)
            assert_refused(lambda path=path: CALLS[name](model, program, path), folder)
        path.unlink()
    CALLS[name](model, program, path)
    CALLS[name](model, program, path)


@pytest.mark.parametrize(
    ("name", "call", "text"),
    [
        ("labels.json", "a.json", coco()),
        ("labelme.json", "a.json", json.dumps({"shapes": [{"label": "ship", "points": [[1, 2], [3, 4]]}]})),
        ("labels.txt", "a.json", "0 0.5 0.5 0.2 0.2"),
        ("data.yaml", "a.csv", "val: images"),
        ("boxes.csv", "a.csv", "image,xmin,ymin,xmax,ymax\na.png,1,2,3,4"),
        ("events.csv", "a.csv", "10,3,4,1\n12,3,5,0"),
        ("paper.tex", "a.tex", r"\documentclass{article}"),
        ("index.html", "a.html", "<HTML>My page</HTML>"),
        ("top.v", "a.v", "module top; endmodule"),
    ],
)
def test_text_that_people_wrote_is_kept(model, program, folder, name, call, text):
    Path(name).write_text(text)
    assert_refused(lambda: CALLS[call](model, program, name), folder)


def test_results_are_known_as_ours_however_many_detections_come_first(program, folder, monkeypatch):
    cv2.imwrite("sea.png", np.full((96, 96), 255, np.uint8))
    spikedet.run(program, "sea.png", json="a.json")
    monkeypatch.setattr(guard, "HEAD_BYTES", 4096)
    assert Path("a.json").read_text().index("dense_macs") > guard.HEAD_BYTES
    spikedet.run(program, "val/a.png", json="a.json")
    assert len(json.loads(Path("a.json").read_text())["frames"][0]["detections"]) == 1


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".gif"])
def test_only_a_video_of_ours_is_replaced_and_it_still_plays(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with video_stream(path, 40) as add:
        for level in (0, 100, 200):
            add(np.full((32, 32, 3), level, np.uint8))
    guard.Guard([(path, guard.VIDEO)])
    assert sum(iter(cv2.VideoCapture(str(path)).grab, False)) == 3
    path.write_bytes(path.read_bytes().replace(guard.MARK, bytes(len(guard.MARK))))
    assert_refused(lambda: guard.Guard([(path, guard.VIDEO)]), tmp_path)


def test_outputs_are_replaced_together_or_not_at_all(program, folder, monkeypatch):
    files = {"json": "r.json", "outputs": "r.npz", "csv": "r.csv", "report": "r.html", "pictures": "found"}
    spikedet.run(program, "val", **files)
    before = contents(folder)

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("spikedet.report.page.Page.write", interrupted)  # The page is the last to be written.
    with pytest.raises(KeyboardInterrupt):
        spikedet.run(program, "val/a.png", confidence=0.99, **files)
    assert contents(folder) == before


def test_the_demo_keeps_a_model_that_was_trained_into_its_folder(model, folder):
    Path("demo").mkdir()
    Path("demo/.spikedet-demo").write_text("An earlier demo was here.")
    shutil.copy(model, "demo/model.onnx")
    with pytest.raises(spikedet.SpikedetError, match=r"model\.onnx is not from an earlier demo"):
        spikedet.demo()
    assert Path("demo/model.onnx").read_bytes() == model.read_bytes()
