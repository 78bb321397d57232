import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import spikedet


def test_agrees_with_the_simulator(model, program, folder):
    estimate = spikedet.energy(model, "val/a.png").to_json()
    (frame,) = spikedet.run(program, "val/a.png").frames
    assert estimate["dense_macs"] == frame.figures["dense_macs"]
    assert estimate["energy_mj"]["paper"] == pytest.approx(frame.figures["energy_mj"]["paper"])


def test_unary_coding_counts_values_and_charges_the_stem_as_macs(command, model, folder):
    printed = command("energy", model, "val/a.png", "--coding", "unary", "--json", "e.json", "--latex", "e.tex")
    assert "The stem is charged as MACs" in " ".join(printed.split())
    result = json.loads(Path("e.json").read_text())
    assert result["energy_mj"]["paper"] == pytest.approx((4.6 * 24 * 64 + 0.9 * 7 * 9) * 1e-9)
    assert r"\textless{}b\textgreater{}=score{[}.b] & spikes" in Path("e.tex").read_text()


def test_a_dataset_gives_the_mean_of_its_tiles(model, folder):
    estimate = spikedet.energy(model, "val")
    assert (estimate.frames, estimate.layers[0].ac_ops) == (4, pytest.approx(64 * 8 * 3 / 4))


def test_follows_spikes_through_scales_and_concatenations_and_charges_the_rest_as_macs(folder):
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        mixed (float[1,2] x) => (float[1,3] y) <float zero = {0}, float four = {4}, float third = {0.3333}> {
            clipped = Clip(x, zero, four)
            rounded = Round(clipped)
            a = Div(rounded, four)
            b = Mul(third, rounded)
            joined = Concat<axis=1>(a, b)
            hidden = MatMul(joined, first)
            smooth = Sigmoid(hidden)
            y = Gemm<transB=1>(smooth, second)
        }""")
    for name, shape in (("first", (4, 5)), ("second", (3, 5))):
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
    onnx.save(model, "mixed.onnx")
    np.save("x.npy", np.array([[2.8, 9.0]], np.float32))  # fires 3 and 4
    for coding, spikes in (("binary", 2 + 1), ("unary", 3 + 4)):
        layers = spikedet.energy("mixed.onnx", "x.npy", coding=coding).layers
        assert [(layer.ac_ops, layer.mac_ops) for layer in layers] == [(2 * spikes * 5, 0), (0, 15)]


@pytest.mark.parametrize(
    "neuron",
    [
        "n = Round(x)  scaled = Div(n, eight)  spikes = Clip(scaled, zero, half)",
        "n = Round(x)  a = Mul(half, n)  b = Div(a, four)  c = Relu(b)  spikes = Min(c, half)",
        "c = Clip(x, zero, four)  n = Round(c)  error = Sub(n, c)  spikes = Add(c, error)",
    ],
)
def test_finds_neurons_that_clip_after_scaling_or_pass_gradients_straight_through(neuron, folder):
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        one (float[1,3] x) => (float[1,1] y)
        <float zero = {{0}}, float half = {{0.5}}, float four = {{4}}, float eight = {{8}},
         float[3,1] w = {{1, 1, 1}}> {{
            {neuron}
            y = MatMul(spikes, w)
        }}""")
    onnx.save(model, "one.onnx")
    np.save("x.npy", np.array([[-2.0, 2.8, 9.0]], np.float32))  # fires 0, 3 and 4
    (layer,) = spikedet.energy("one.onnx", "x.npy", coding="unary").layers
    assert (layer.ac_ops, layer.mac_ops) == (pytest.approx(3 + 4), 0)


def test_takes_a_pytorch_module(folder):
    torch = pytest.importorskip("torch")
    from spikedet.nn import TELIF

    first = torch.nn.Conv2d(1, 1, 1, bias=False)
    torch.nn.init.constant_(first.weight, 5)
    module = torch.nn.Sequential(first, TELIF(4), torch.nn.Conv2d(1, 3, 1))
    assert spikedet.energy(module, "val/a.png", size=(32, 48)).layers[1].ac_ops == pytest.approx(64 * 2 * 3)


def test_counts_sums_of_spikes_and_finds_spikes_by_value_behind_a_node_that_does_not_compile(folder):
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        two (float[1,3] x) => (float[1,1] y, float[1,1] z)
        <float one = {1}, float two = {2}, float[3,1] w = {1, 1, 1}> {
            low = Greater(x, one)  high = Greater(x, two)  a = Cast<to=1>(low)  b = Cast<to=1>(high)
            sum = Add(a, b)  y = MatMul(sum, w)
            wave = Sin(x)  signs = Sign(wave)  rectified = Relu(signs)  both = Mul(rectified, a)  z = Gemm(both, w)
        }""")
    onnx.save(model, "two.onnx")
    np.save("x.npy", np.array([[0.5, 1.5, 4.0]], np.float32))
    assert [layer.ac_ops for layer in spikedet.energy("two.onnx", "x.npy", coding="unary").layers] == [3, 1]


def test_agrees_with_the_simulator_on_a_quantised_model(folder):
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        qdq (float[1,3] x) => (float[1,1] y)
        <float scale = {0.0371}, int8 zero = {-100}, float[3,3] v = {1, 2, 3, -4, 5, 6, 7, 8, -9},
         float[3,1] w = {1, 2, 3}> {
            q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)  hidden = MatMul(d, v)
            r = QuantizeLinear(hidden, scale, zero)  e = DequantizeLinear(r, scale, zero)  y = MatMul(e, w)
        }""")
    onnx.save(model, "qdq.onnx")
    np.save("x.npy", np.random.default_rng(0).random((1, 3), np.float32))
    (frame,) = spikedet.run(spikedet.compile("qdq.onnx").program, "x.npy").frames
    estimate = spikedet.energy("qdq.onnx", "x.npy").to_json()
    assert estimate["energy_mj"]["paper"] == pytest.approx(frame.figures["energy_mj"]["paper"])
