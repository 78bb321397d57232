"""What the verbs promise about files: outputs are whole or untouched, inputs are safe, and one bad image costs one."""

import json
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import spikedet
from spikedet.report.video import video_stream
from spikedet.runtime import evaluation
from spikedet.spec.program_file import load_program, save_program
from spikedet.support.files import SCRATCH_PREFIX
from tests.sw.data.test_load import coco

EARLIER = b"earlier"
WRITERS = [
    "compile MODEL -o out/m.spk",
    "compile MODEL -o out/m.spk --integer-onnx out/i.onnx --image out/m.bin --json out/c.json",
    "inspect PROGRAM --json out/i.json",
    "run PROGRAM val --json out/r.json --outputs out/r.npz --report out/r.html --csv out/r.csv --pictures out",
    "eval PROGRAM val --json out/e.json --report out/e.html --csv out/e.csv",
    "energy MODEL val --json out/e.json --csv out/e.csv --latex out/e.tex",
    "explore MODEL val --lanes 32 --sram-kib 68 --bandwidth 8 --windows 4 -o out/t.toml --json out/x.json",
    "verilog neuron -o out/n.v",
]
TAIL = '<ir_version: 8, opset_import: ["": 17]> g (float[1,1,4,6] logits) => (float[1,1,4,6] y) { y = Add(logits, b) }'
STOPPING_DECODER = """
import itertools, os
import numpy as np
frames = itertools.count()
def decode(outputs):
    if next(frames) == 3:
        os.kill(os.getpid(), {signal})
    return np.zeros((0, 4)), np.zeros((0, 1))
"""


@pytest.fixture
def typed(command, model, program, folder, monkeypatch):
    monkeypatch.setenv("SPIKEDET_CACHE", str(folder / "cache"))
    paths = {"MODEL": model, "PROGRAM": program}
    return lambda words, status=0: command(*(paths.get(word, word) for word in words.split()), status=status)


@contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("words", WRITERS)
def test_a_full_disk_leaves_each_output_as_it_was_or_whole(typed, words):
    typed(words)
    whole = contents("out")
    for size in {len(content) - 1 for content in whole.values()}:
        for path in whole:
            path.write_bytes(whole[path] + EARLIER)
        with disk_full_at(size):
            assert "File too large" in typed(words, status=2)
        after = contents("out")
        assert after.keys() == whole.keys()
        assert all(after[path] in (whole[path] + EARLIER, whole[path]) for path in whole)


def test_a_full_disk_leaves_no_part_of_a_dataset(folder):
    with disk_full_at(100), pytest.raises(spikedet.SpikedetError, match="Cannot write events"):
        spikedet.simulate_events("val", "events")
    assert {path.name for path in folder.iterdir()} == {"val", "frames.npy"}


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.gif"])
def test_a_full_disk_keeps_the_earlier_video(tmp_path, name):
    def record():
        with video_stream(tmp_path / name, 40) as add:
            for picture in np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8):
                add(picture)

    record()
    before = contents(tmp_path)
    with disk_full_at(len(before[tmp_path / name]) * 3 // 4), pytest.raises(spikedet.SpikedetError, match="make room"):
        record()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
def test_a_signal_halfway_keeps_the_earlier_outputs(program, folder, stop):
    def heed_signals():  # which a test run in the background inherits as ignored
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    Path("stop.py").write_text(STOPPING_DECODER.format(signal=int(stop)))
    for name in ("r.json", "r.npz"):
        Path(name).write_bytes(EARLIER)
    before = contents(folder)
    words = ["run", program, "frames.npy", "--json", "r.json", "--outputs", "r.npz", "--decoder", "stop.py"]
    ended = subprocess.run([sys.executable, "-m", "spikedet", *words], capture_output=True, preexec_fn=heed_signals)
    assert (ended.returncode, ended.stderr) == (-stop if stop == signal.SIGKILL else 128 + stop, b"")
    if stop == signal.SIGKILL:
        for left in folder.glob(f"{SCRATCH_PREFIX}*"):
            left.unlink()
    assert contents(folder) == before


def test_an_output_keeps_its_link_and_its_privacy(typed, folder):
    Path("kept.json").touch(0o600)
    Path("link.json").symlink_to("kept.json")
    typed("inspect PROGRAM --json link.json")
    assert "layers" in json.loads(Path("kept.json").read_text())
    assert Path("kept.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "words",
    [
        "compile split.onnx -o weights.bin",
        "compile split.onnx -o m.spk --image weights.bin",
        "compile MODEL -o val/a.png --calibrate val",
        "run PROGRAM val --json twin.png",
        "run PROGRAM val --decoder own.py:decode --json own.py",
        "eval PROGRAM val --csv val/a.txt",
        "eval PROGRAM coco --json coco/a.json",
        "energy MODEL coco --json coco/a.json",
        "explore MODEL val --windows 4 -o val/b.txt",
        "train val -o . --json model.onnx",
    ],
)
def test_no_output_replaces_a_file_behind_an_input(typed, model, folder, words):
    onnx.save(onnx.load(model), "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    Path("twin.png").hardlink_to("val/a.png")
    Path("own.py").write_text("decode = print")
    Path("coco").mkdir()
    Path("coco/a.png").write_bytes(Path("val/a.png").read_bytes())
    Path("coco/a.json").write_text(coco(name="a.png", size=(48, 32)))
    before = contents(folder)
    assert re.search("also an input|would write", typed(words, status=2))
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("words", "status", "key"),
    [
        ("run PROGRAM val", 2, "skipped"),
        ("eval PROGRAM val", 2, "skipped"),
        ("eval MODEL val", 2, "skipped"),
        ("energy MODEL val", 2, "skipped"),
        ("explore MODEL val --lanes 32 --sram-kib 68 --bandwidth 8 --windows 4", 0, "unreadable"),
        ("compile BARE -o m.spk --calibrate val", 0, None),
    ],
)
def test_unreadable_images_are_named_and_change_nothing_else(typed, bare_model, monkeypatch, words, status, key):
    monkeypatch.setattr(evaluation, "PART_SAMPLES", 1)
    words = words.replace("BARE", str(bare_model))
    typed(f"{words} --json clean.json")
    damaged = {"0_cut.png": Path("val/a.png").read_bytes()[:60], "a_empty.png": b""}
    for name, content in (damaged | {"c_cut.png": damaged["0_cut.png"]}).items():
        Path("val", name).write_bytes(content)
        Path("val", name).with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2")
    printed = typed(f"{words} --json damaged.json", status)
    clean, result = (json.loads(Path(name).read_text()) for name in ("clean.json", "damaged.json"))
    assert all(name in printed for name in damaged)
    if key:
        assert {Path(path).name for path in result.pop(key)} == {*damaged, "c_cut.png"}
        assert clean.pop(key) == {}
    assert result == clean


def with_external_bias(model, location, holder):
    """The model with its last bias in another file, as an initialiser or where onnx's own loader looks less."""
    model = onnx.load(model)
    bias = model.graph.initializer.pop()
    onnx.external_data_helper.set_external_data(bias, location)
    bias.ClearField("raw_data")
    if holder == "initialiser":
        model.graph.initializer.append(bias)
    elif holder == "sparse":
        indices = onnx.numpy_helper.from_array(np.array([0]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(bias, indices, [1]))
    else:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [bias.name], value=bias))
    return model.SerializeToString()


@pytest.mark.parametrize("holder", ["initialiser", "constant", "sparse"])
@pytest.mark.parametrize(
    "verb", ["compile m/a.onnx -o a.spk", "eval m/a.onnx val", "energy m/a.onnx val", "explore m/a.onnx val"]
)
def test_external_data_cannot_leave_the_models_folder(typed, model, folder, verb, holder):
    Path("m").mkdir()
    np.float32([-5]).tofile("bias.bin")
    Path("m/link.bin").symlink_to("../bias.bin")
    Path("m/up").symlink_to("..")
    for location in ("bias.bin", "../bias.bin", str(folder / "bias.bin"), "link.bin", "up/bias.bin"):
        Path("m/a.onnx").write_bytes(with_external_bias(model, location, holder))
        assert "external data" in typed(verb, status=2).lower()


def test_a_programs_tail_reads_no_file(typed, program, folder):
    np.float32([-5]).tofile("bias.bin")
    tail = onnx.parser.parse_model(TAIL)
    tail.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([0]), "b"))
    onnx.save(tail, "tail.onnx")
    opened = load_program(program)
    network = replace(opened.network, tail=with_external_bias("tail.onnx", "bias.bin", "initialiser"))
    save_program(replace(opened, network=network, host=""), "tail.spk")
    assert "does not load" in typed("run tail.spk frames.npy", status=2)


def test_a_command_that_overtakes_another_in_the_same_cache_changes_no_result(typed, program, monkeypatch):
    monkeypatch.setattr(evaluation, "PART_SAMPLES", 1)
    Path("val/c.png").write_bytes(Path("val/b.png").read_bytes())
    alone, between = spikedet.eval(program, "val").to_json(), []

    def progress(task, done, total):
        if done == 2:
            between.append(spikedet.eval(program, "val").to_json())

    assert spikedet.eval(program, "val", progress=progress).to_json() == alone == between[-1]
