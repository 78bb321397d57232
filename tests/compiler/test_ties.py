"""Ties go to the even side wherever the graph says so. onnxruntime gives the right values."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from spikedet.compiler.schedule import schedule
from spikedet.sim.simulator import Simulator
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.onnx_graphs import Sketch, pixels, run_float, run_integer


def lower_exactly(sketch, folder):
    lowered = sketch.lower(folder)
    simulator = Simulator(Program(lowered.network, Target(), schedule(lowered.network, Target())))
    simulated = [simulator.run({"frame": frame}).outputs[sketch.outputs[0].name][0] for frame in sketch.frames]
    np.testing.assert_array_equal(simulated, run_float(sketch)[0])
    np.testing.assert_array_equal(run_integer(lowered, sketch.frames)[0], simulated)
    return lowered


def quantised(sketch, x, scale, zero):
    return sketch.op("DequantizeLinear", sketch.op("QuantizeLinear", x, scale, zero), scale, zero)


def pooled(sketch, kernel):
    return sketch.op("AveragePool", sketch.input, kernel_shape=kernel)


SUMS = {
    "a mean of four": lambda s: pooled(s, [2, 2]),
    "a mean of six": lambda s: pooled(s, [2, 3]),
    "a convolution": lambda s: s.conv(s.input, 4, spread=8),
    "a maximum": lambda s: s.op("MaxPool", s.conv(s.input, 4, spread=8), kernel_shape=[2, 2]),
    "an upsampling": lambda s: s.resize(s.input, 2, mode="linear"),
    "a product": lambda s: s.op("Mul", s.conv(s.input, 3, spread=16), s.neuron(s.conv(s.input, 3), 3)),
    "integers and a half": lambda s: s.op("Add", s.neuron(s.conv(s.input, 3)), 0.5),
}
ROUNDINGS = {
    "unbounded": lambda s, x: s.op("Round", x),
    "clipped after": lambda s, x: s.clip(s.op("Add", s.op("Round", x), 1.0), -2, 9),
    "clipped at halves before": lambda s, x: s.op("Round", s.clip(x, 0.5, 8.5)),
    "an odd zero point": lambda s, x: quantised(s, x, np.float32(1), np.int8(-3)),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("total", SUMS)
def test_ties_go_to_even(total, rounding, tmp_path):
    sketch = Sketch(pixels((3, 6, 6)) // 16)
    x = SUMS[total](sketch)
    assert (x.sample % 1 == 0.5).any()
    lower_exactly(sketch.finish(sketch.conv(ROUNDINGS[rounding](sketch, x), 2)), tmp_path)


def test_sums_too_wide_to_store_are_computed_twice_and_counted_once(tmp_path):
    sketch = Sketch(pixels((3, 16, 16)))
    total = sketch.op("Conv", sketch.input, np.reshape([100.5, 100, 3 / 128], (1, 3, 1, 1)), pads=[1] * 4)
    layers = lower_exactly(sketch.finish(sketch.op("Round", total)), tmp_path).network.layers
    assert len(layers) == 2
    assert sum(term.synaptic for layer in layers for term in layer.terms) == 1


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(3), np.int8(-127)])
def test_the_host_takes_an_inputs_ties_to_even(zero, tmp_path):
    sketch = Sketch(pixels((3, 6, 6)) / 4 - 8)
    network = lower_exactly(sketch.finish(sketch.conv(quantised(sketch, sketch.input, 0.5, zero), 2)), tmp_path).network
    assert len(network.layers) == 1


def test_a_sum_that_cannot_tie_needs_no_more_layers(tmp_path):
    sketch = Sketch(pixels((3, 6, 6)))
    assert len(lower_exactly(sketch.finish(sketch.op("Round", pooled(sketch, [3, 3]))), tmp_path).network.layers) == 1


def test_a_silent_input_leaves_a_bias_of_a_half_to_round_to_even(tmp_path):
    sketch = Sketch(pixels((3, 6, 6)), exact=False)
    total = sketch.op("Conv", sketch.input, sketch.random.normal(0, 0.02, (4, 3, 1, 1)), [0.5, 1.5, 2.5, 3.5])
    lowered = sketch.finish(sketch.clip(sketch.op("Round", total), 0, 15)).lower(tmp_path)
    assert run_integer(lowered, 0 * sketch.frames[:1])[0][0, :, 0, 0].tolist() == [0, 2, 2, 4]


@pytest.mark.parametrize(("kind", "low", "high"), [(TensorProto.INT2, -2, 1), (TensorProto.UINT4, 0, 15)])
def test_a_quantiser_has_the_range_of_its_type(kind, low, high, tmp_path):
    sketch = Sketch(pixels((3, 6, 6)) - 128, opset=25)
    sketch.finish(sketch.op("Identity", sketch.op("Mul", pooled(sketch, [2, 2]), 1.0)))
    one = sketch.constant(4.0).name
    sketch.nodes[-2:] = [
        helper.make_node("QuantizeLinear", ["n0_0", one], ["q"], output_dtype=kind),
        helper.make_node("DequantizeLinear", ["q", one], ["n2_0"]),
    ]
    (actual,) = run_integer(sketch.lower(tmp_path), sketch.frames)
    np.testing.assert_array_equal(actual, run_float(sketch)[0])
    assert (actual.min(), actual.max()) == (4 * low, 4 * high)
