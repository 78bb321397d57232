"""ReLU networks, and graphs that are quantised already."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given, settings, strategies
from onnx import helper
from onnxruntime import quantization

from spikedet.compiler import onnx_run
from spikedet.compiler.lower import lower
from spikedet.compiler.quantise.statistics import in_blocks
from spikedet.compiler.quantise.weights import gptq_rounding, round_keeping_sum
from spikedet.compiler.read.clean import clean
from spikedet.support.errors import SpikedetError
from tests.onnx_graphs import Sketch, decibels, pixels, run, run_float, run_integer
from tests.random_graphs import relu_sketch


@settings(max_examples=10)
@given(seed=strategies.integers(0, 10_000))
def test_random_graphs_stay_close_to_onnxruntime(seed, tmp_path_factory):
    sketch = relu_sketch(seed, blocks=2)
    lowered = sketch.lower(tmp_path_factory.mktemp("graph"))
    unseen = sketch.frames[-4:]
    for expected, actual in zip(run_float(sketch, unseen), run_integer(lowered, unseen), strict=True):
        assert decibels(expected, actual) > 22


@pytest.fixture
def network():
    sketch = Sketch(pixels((3, 12, 12), 16) / 255, exact=False)
    x = sketch.op("Relu", sketch.conv(sketch.input, 8))
    x = sketch.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = sketch.op("Relu", sketch.op("Add", x, sketch.conv(sketch.conv(x, 8, group=8), 8, 1)))
    x = sketch.op("Concat", x, sketch.op("LeakyRelu", sketch.conv(x, 4), alpha=0.1), axis=1)
    return sketch.finish(sketch.conv(x, 6))


def test_a_maximum_after_leaky_relu_adds_no_error(tmp_path):
    sketch = Sketch(pixels((3, 9, 9), 8) / 255, exact=False)
    leaky = sketch.op("LeakyRelu", sketch.conv(sketch.input, 4), alpha=0.1)
    pooled = sketch.op("MaxPool", leaky, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    lowered = sketch.finish(leaky, pooled, sketch.conv(pooled, 4)).lower(tmp_path)
    before, after, sums = run_integer(lowered, sketch.frames)
    padded = np.pad(before, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
    np.testing.assert_array_equal(after, windows.max(axis=(4, 5)))
    assert decibels(run_float(sketch)[2], sums) > 38


def test_a_relu_network_needs_calibration(network, tmp_path):
    with pytest.raises(SpikedetError, match=r"ReLU.*--calibrate"):
        lower(network.save(tmp_path))


def test_a_shorter_window_trades_accuracy_and_the_report_shows_it(network, tmp_path):
    ratios = {}
    for window, windows in ((4, {4, 5}), (8, {8, 11})):  # of ReLUs and of signed tensors
        lowered = network.lower(tmp_path, window=window)
        read = [term.source for layer in lowered.network.layers[1:] for term in layer.terms if term.synaptic]
        assert {tensor.window for tensor in read} == windows
        frames = network.frames[2::4]  # These are held out.
        ratios[window] = decibels(run_float(network, frames)[0], run_integer(lowered, frames)[0])
        assert list(lowered.report.output_snr_db.values()) == [pytest.approx(ratios[window], abs=0.1)]
    assert ratios[8] > 33
    assert 10 < ratios[4] < ratios[8] - 12


def test_the_report_blames_the_layer_whose_rounding_matters(tmp_path):
    sketch = Sketch(pixels((3, 10, 10), 8) / 255, exact=False)
    x = sketch.op("Relu", sketch.conv(sketch.input, 8))
    lifted = sketch.op("Relu", sketch.op("Add", sketch.conv(x, 8), 200.0))  # a small signal on a large level
    culprit = sketch.nodes[-3].name
    sketch.finish(sketch.conv(sketch.op("Sub", lifted, 200.0), 4, 1))
    coarse, fine = (sketch.lower(tmp_path, window=window).report for window in (7, 8))
    assert min(coarse.layer_snr_db, key=coarse.layer_snr_db.get) == culprit
    assert culprit in fine.refined_layers and not coarse.refined_layers
    assert fine.layer_snr_db[culprit] > coarse.layer_snr_db[culprit] + 10  # one more step alone would give 6


def test_compensating_rounding_beats_the_nearest_on_correlated_inputs():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4000, 30)) @ random.normal(size=(30, 400)) + 0.1 * random.normal(size=(4000, 400))
    blocks = in_blocks(inputs[None])
    weights = random.uniform(-100, 100, (16, 400))
    rounded = gptq_rounding(blocks.swapaxes(2, 3) @ blocks / len(inputs), len(inputs))(weights)
    assert np.array_equal(rounded, np.rint(rounded))
    assert np.std(inputs @ (weights - rounded).T) < 0.6 * np.std(inputs @ (weights - np.rint(weights)).T)


def test_rounding_without_calibration_keeps_each_sum():
    weights = np.random.default_rng(0).uniform(-100, 100, (50, 27))
    rounded = round_keeping_sum(weights)
    assert np.abs((weights - rounded).sum(axis=1)).max() <= 0.5
    assert np.abs(weights - rounded).max() < 0.8


@pytest.mark.parametrize("signed", [False, True])
def test_a_qdq_graph_needs_no_calibration(network, signed, tmp_path):
    class Frames(quantization.CalibrationDataReader):
        waiting = iter([{"frame": frame[None]} for frame in network.frames])

        def get_next(self):
            return next(self.waiting, None)

    kind = quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8
    path = tmp_path / "qdq.onnx"
    quantization.quantize_static(network.save(tmp_path), path, Frames(), per_channel=signed, activation_type=kind)
    lowered = lower(path)
    assert not lowered.report.converted and not lowered.network.tail
    (expected,) = run(onnx_run.session(onnx.load(path)), network.frames)
    assert decibels(expected, run_integer(lowered, network.frames)[0]) > 32


@pytest.mark.parametrize(
    ("signed", "narrow", "low", "high"), [(1, 0, -8, 7), (1, 1, -7, 7), (0, 0, 0, 15), (0, 1, 0, 14)]
)
def test_qonnx_quant_follows_its_definition(signed, narrow, low, high, tmp_path):
    sketch = Sketch(np.random.default_rng(0).normal(0, 2, (4, 2, 5, 5)))
    model = sketch.finish(sketch.op("Conv", sketch.op("Identity", sketch.input), np.eye(2).reshape(2, 2, 1, 1))).model()
    constants = [sketch.constant(value).name for value in (0.25, 0.0, 4.0)]
    model.graph.initializer.extend(sketch.constants[-3:])
    attributes = {"signed": signed, "narrow": narrow, "domain": "qonnx.custom_op.general"}
    model.graph.node[0].CopyFrom(helper.make_node("Quant", ["frame", *constants], ["n0_0"], **attributes))
    model.opset_import.append(helper.make_opsetid(attributes["domain"], 1))
    onnx.save(model, tmp_path / "quant.onnx")
    (actual,) = run_integer(lower(tmp_path / "quant.onnx"), sketch.frames)
    np.testing.assert_array_equal(actual, np.clip(np.rint(sketch.frames * 4), low, high) / 4)


def test_the_espcn_export_matches_its_own_reference(shared_data):
    path = shared_data / "onnx/espcn_qonnx.onnx"
    frames = onnx.numpy_helper.to_array(onnx.load_tensor(shared_data / "onnx/espcn_input.pb"))
    (expected,) = run(onnx_run.session(ir.to_proto(clean(onnx.load(path), None)[0])), frames)
    assert decibels(expected, run_integer(lower(path), frames)[0]) >= 35
