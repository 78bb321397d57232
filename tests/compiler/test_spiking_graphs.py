"""Hand-written TE-LIF graphs. With weights that int8 holds, the integer model must equal onnxruntime's float result."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from spikedet.compiler.lower import lower
from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from tests.onnx_graphs import Sketch, decibels, pixels, run_float, run_integer
from tests.random_graphs import spiking_sketch


def lower_exactly(sketch, folder, frames=None, **options):
    lowered = sketch.lower(folder, **options)
    frames = sketch.frames if frames is None else frames
    for expected, actual in zip(run_float(sketch, frames), run_integer(lowered, frames), strict=True):
        np.testing.assert_array_equal(actual, expected)
    return lowered


@settings(max_examples=30)
@given(seed=strategies.integers(0, 10_000))
def test_random_graphs_equal_onnxruntime(seed, tmp_path_factory):
    sketch = spiking_sketch(seed, blocks=3)
    network = lower_exactly(sketch, tmp_path_factory.mktemp("graph")).network
    assert sum(layer.dense_macs for layer in network.layers) == sketch.dense_macs
    assert max(layer.accumulator_bits() for layer in network.layers) <= 32


@pytest.mark.parametrize("side", [3, 7, 10, 20])
def test_a_mean_over_any_number_of_positions_fires_as_whole_numbers_do(side, tmp_path):
    count = side * side
    totals = np.arange(4 * count).reshape(4, count, 1)  # every remainder, exact halves among them
    frames = ((totals + np.arange(count)) // count).reshape(4, count, side, side)
    sketch = Sketch(frames)
    lowered = sketch.finish(sketch.neuron(sketch.op("GlobalAveragePool", sketch.input))).lower(tmp_path)
    (actual,) = run_integer(lowered, sketch.frames)
    np.testing.assert_array_equal(actual.ravel(), (2 * totals.ravel() + count) // (2 * count))


def test_pixels_over_255_are_told_from_the_frames_or_the_stated_preprocessing(tmp_path):
    sketch = Sketch(pixels((3, 8, 8)) / 255)
    sketch.finish(sketch.neuron(sketch.conv(sketch.op("Mul", sketch.input, 255.0), 5)))
    lower_exactly(sketch, tmp_path)
    stated = lower(sketch.save(tmp_path), host=Host(preprocessing=Preprocessing()))
    np.testing.assert_array_equal(run_integer(stated, sketch.frames)[0], run_float(sketch)[0])
    with pytest.raises(SpikedetError, match="--calibrate"):
        lower(sketch.save(tmp_path))


def test_a_neuron_on_the_input_is_the_input_port(tmp_path):
    sketch = Sketch(np.random.default_rng(0).normal(0, 1, (4, 3, 6, 6)))
    sketch.finish(sketch.conv(sketch.neuron(sketch.op("Mul", sketch.input, 4.0), 7), 4))
    network = lower_exactly(sketch, tmp_path).network
    assert [tensor.ceiling for tensor in network.tensors[:1]] == [7]
    assert len(network.layers) == 1


def test_each_channel_of_a_normalised_input_is_padded_with_its_own_zero(tmp_path):
    sketch = Sketch(pixels((3, 7, 6)))
    centred = sketch.op("Sub", sketch.input, np.reshape([103.5, 116.25, 123.75], (3, 1, 1)))
    lower_exactly(sketch.finish(sketch.conv(centred, 4, 5, strides=[2, 1])), tmp_path)


def test_membranes_do_not_saturate_on_inputs_unlike_the_calibration(tmp_path):
    sketch = Sketch(pixels((2, 6, 6)) // 64)
    membrane = sketch.conv(sketch.input, 6)
    sketch.finish(sketch.op("Add", membrane, sketch.conv(sketch.neuron(membrane, 255), 6)), membrane)
    lower_exactly(sketch, tmp_path, np.float32(255) * (pixels((2, 6, 6), seed=1) > 100))


def test_float_weights_lose_only_their_rounding(tmp_path):
    sketch = Sketch(pixels((3, 12, 12), 8) / 255, exact=False)
    membrane = sketch.conv(sketch.input, 8, spread=20)
    shortcut = sketch.op("Mul", membrane, sketch.random.uniform(0.5, 1.5, (8, 1, 1)))
    sketch.finish(sketch.op("Add", shortcut, sketch.conv(sketch.neuron(membrane, 255), 8)))
    assert decibels(run_float(sketch)[0], run_integer(sketch.lower(tmp_path), sketch.frames)[0]) > 40


def test_a_membrane_whose_range_lies_far_from_zero_does_not_saturate(tmp_path):
    sketch = Sketch(pixels((3, 6, 6)) / 255, exact=False)
    levels = np.reshape([-300.0, -40.0, 40.0, 300.0], (4, 1, 1))
    sketch.finish(sketch.op("Add", sketch.conv(sketch.input, 4, spread=1), levels))
    np.testing.assert_allclose(run_integer(sketch.lower(tmp_path), sketch.frames)[0], run_float(sketch)[0], atol=0.05)


def test_splits_concatenations_and_shortcuts_need_no_layer_of_their_own(tmp_path):
    sketch = Sketch(pixels((3, 8, 8)))
    first, second = sketch.op("Split", sketch.neuron(sketch.conv(sketch.input, 8)), axis=1, outputs=2)
    third = sketch.neuron(sketch.op("Add", sketch.conv(second, 4), second))
    sketch.finish(sketch.conv(sketch.op("Concat", first, second, third, axis=1), 5))
    assert [len(layer.terms) for layer in lower_exactly(sketch, tmp_path).network.layers] == [1, 2, 2]


def test_a_neuron_after_a_pool_fires_before_it(tmp_path):
    sketch = Sketch(pixels((3, 8, 8)))
    sketch.finish(sketch.neuron(sketch.op("MaxPool", sketch.conv(sketch.input, 4), kernel_shape=[2, 2]), 3))
    layers = lower_exactly(sketch, tmp_path).network.layers
    assert [(layer.maximum, layer.output.ceiling) for layer in layers] == [(False, 3), (True, 3)]


def test_a_ceiling_is_no_higher_than_the_weights_allow(tmp_path):
    sketch = Sketch(pixels((1, 4, 4)))
    spikes = sketch.neuron(sketch.op("Conv", sketch.input, np.full((1, 1, 1, 1), 1 / 64)), 255)
    assert lower_exactly(sketch.finish(spikes), tmp_path).network.layers[0].output.ceiling == 4


def test_a_huge_bias_takes_no_accumulator_bits(tmp_path):
    sketch = Sketch(pixels((1, 4, 4)))
    sketch.finish(sketch.neuron(sketch.op("Conv", sketch.input, np.full((3, 1, 1, 1), 1 / 32), [-1e20, 0.25, 1e20])))
    lower_exactly(sketch, tmp_path, accumulator_bits=16)


@pytest.fixture
def wide_layer():
    sketch = Sketch(pixels((64, 6, 6)), exact=False)
    return sketch.finish(sketch.neuron(sketch.conv(sketch.input, 4, spread=60), 255))


def test_a_narrow_accumulator_coarsens_the_weights_and_says_so(wide_layer, tmp_path):
    lowered = wide_layer.lower(tmp_path, accumulator_bits=20)
    assert lowered.network.layers[0].accumulator_bits() <= 20
    assert 4 <= lowered.report.weight_bits["n0"] < 8
    assert any("coarsened" in line and "n0" in line for line in lowered.report.lines())
    assert decibels(run_float(wide_layer)[0], run_integer(lowered, wide_layer.frames)[0]) > 15


def test_too_narrow_an_accumulator_is_refused(wide_layer, tmp_path):
    with pytest.raises(SpikedetError, match=r"'n0'.*accumulator bits.*this target has 16"):
        wide_layer.lower(tmp_path, accumulator_bits=16)


@pytest.mark.parametrize("bits", [16, 17])
def test_an_input_too_wide_to_be_narrowed_is_refused_with_a_width_that_serves(bits, tmp_path):
    sketch = Sketch(np.random.default_rng(0).normal(size=(4, 2, 6, 6)), exact=False)
    sketch.finish(sketch.neuron(sketch.conv(sketch.input, 3, 1)))
    with pytest.raises(SpikedetError, match="needs 18 accumulator bits"):
        sketch.lower(tmp_path, accumulator_bits=bits, accept_loss=True)
    lowered = sketch.lower(tmp_path, accumulator_bits=18)
    assert decibels(run_float(sketch)[0], run_integer(lowered, sketch.frames)[0]) > 15


def test_a_gated_membrane_gives_up_bits_before_the_weights_do(tmp_path):
    sketch = Sketch(pixels((3, 6, 6), 8), exact=False)
    query, value = (sketch.neuron(sketch.conv(sketch.input, 32, spread=spread), 255) for spread in (40, 4))
    mixed = sketch.conv(sketch.neuron(sketch.op("GlobalAveragePool", query), 255), 32, 1, spread=0.25)
    gated = sketch.op("Mul", sketch.op("Add", mixed, sketch.conv(query, 32, group=32)), value)
    lowered = sketch.finish(sketch.neuron(gated, 255)).lower(tmp_path, accumulator_bits=26)
    assert max(layer.accumulator_bits() for layer in lowered.network.layers) <= 26
    assert lowered.report.narrowed_bits
    assert decibels(run_float(sketch)[0], run_integer(lowered, sketch.frames)[0]) > 20
