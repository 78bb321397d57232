"""A detector small enough to work out by hand: it puts a box on every bright 8×8 cell."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import spikedet
from spikedet.cli import main
from spikedet.spec.host import METADATA_KEY, Head, Host, Level, Preprocessing

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
cells (float[1,1,32,48] pixels) => (float[1,8,4,6] sides, float[1,1,4,6] logits)
<float half = {0.5}, float zero = {0}, float top = {15}> {
    [stem] sums = Conv<strides=[8,8]>(pixels, stem_weights)
    raised = Add(sums, half)
    floored = Floor(raised)
    spikes = Clip(floored, zero, top)
    [box] sides = Conv(spikes, box_weights)
    ["<b>=score[/b]"] logits = Conv(spikes, score_weights, score_bias)
}
"""
CONSTANTS = {
    "stem_weights": np.full((1, 1, 8, 8), 7 / 64),  # a white cell fires 7, which is three spikes
    "box_weights": np.ones((8, 1, 1, 1)),  # two equal bins: half a cell to each side
    "score_weights": np.ones((1, 1, 1, 1)),
    "score_bias": np.array([-5.0]),
}
HEAD = Head(levels=(Level(stride=8, boxes="sides", scores="logits"),), bins=2)


@pytest.fixture(scope="session")
def bare_model(tmp_path_factory):
    model = parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(v.astype(np.float32), k) for k, v in CONSTANTS.items())
    path = tmp_path_factory.mktemp("cells") / "bare.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="session")
def model(bare_model):
    model = onnx.load(bare_model)
    host = Host(preprocessing=Preprocessing(resize="native", pad_value=0, overlap=0.5), head=HEAD, names=("<i>ship",))
    onnx.helper.set_model_props(model, {METADATA_KEY: host.to_json()})
    onnx.save(model, bare_model.with_name("cells.onnx"))
    return bare_model.with_name("cells.onnx")


@pytest.fixture(scope="session")
def program(model):
    spikedet.compile(model, model.with_suffix(".spk"))
    return model.with_suffix(".spk")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with `val/` as a dataset: a.png fills one tile and b.png takes three."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "val").mkdir()
    for name, width, left in (("a", 48, 16), ("b", 96, 56)):
        image = np.zeros((32, width), np.uint8)
        image[8:16, left : left + 8] = 255
        cv2.imwrite(f"val/{name}.png", image)
        (tmp_path / f"val/{name}.txt").write_text(f"0 {(left + 4) / width} {12 / 32} {8 / width} {8 / 32}")
    np.save("frames.npy", np.random.default_rng(0).integers(0, 256, (5, 1, 32, 48)).astype(np.float32) / 255)
    return tmp_path


@pytest.fixture
def command(capsys):
    """Run the command line, check its exit status, and give what it printed."""

    def run(*words, status=0):
        try:
            main(list(map(str, words)))
            ended = 0
        except SystemExit as end:
            ended = end.code
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed.out + printed.err

    return run
