"""Each rewrite does its job and keeps the outputs. Every test here fails if its rewrite is taken out of the list."""

from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler import lower as lowering
from spikedet.compiler import passes
from spikedet.compiler.quantise import network as quantising
from spikedet.compiler.quantise.weights import round_keeping_sum
from spikedet.compiler.verify import VerificationError
from tests.onnx_graphs import Sketch, decibels, pixels, run_float, run_integer

CASES = {}


def case(build):
    """Register a graph under the name of the pass that it needs, with a check of what that pass makes of it."""
    CASES[build.__name__] = build
    return build


def switch_off(name, monkeypatch):
    def without(graph, rewrites):
        passes.run_passes(graph, [each for each in rewrites if passes.pass_name(each) != name])

    monkeypatch.setattr(lowering, "run_passes", without)


def layers_of(lowered):
    return lowered.network.layers


@case
def fuse_activations(sketch):
    sketch.finish(sketch.neuron(sketch.op("Mul", sketch.op("Relu", sketch.conv(sketch.input, 4)), 0.5)))
    return lambda lowered: len(layers_of(lowered)) == 1


@case
def fire_before_pooling(sketch):
    sketch.finish(sketch.neuron(sketch.op("MaxPool", sketch.conv(sketch.input, 4), kernel_shape=[2, 2]), 3))
    return lambda lowered: [(each.maximum, each.output.ceiling) for each in layers_of(lowered)] == [(0, 3), (1, 3)]


@case
def merge_twins(sketch):
    membrane = sketch.conv(sketch.input, 4)
    spikes = [sketch.op("Floor", sketch.clip(membrane, 0, 7)) for _ in range(2)]
    sketch.finish(*(sketch.conv(each, 3) for each in spikes))
    return lambda lowered: sum(tensor.ceiling == 7 for tensor in lowered.network.tensors) == 1


@case
def find_conversion(sketch):
    sketch.finish(
        sketch.conv(
            sketch.op("Relu", sketch.op("Conv", sketch.input, np.ones((2, 3, 1, 1)) * [[[1]], [[0]], [[0]]])), 3
        )
    )
    return lambda lowered: lowered.report.converted


@case
def compare_wide_values(sketch):
    sketch.finish(sketch.op("MaxPool", sketch.conv(sketch.input, 4), kernel_shape=[2, 2]))
    return lambda lowered: not any(layer.maximum for layer in layers_of(lowered))


@case
def order_channels(sketch):
    spikes = sketch.neuron(sketch.conv(sketch.input, 8))
    sketch.finish(*(sketch.conv(sketch.op("Gather", spikes, np.arange(first, 8, 2), axis=1), 3) for first in (0, 1)))
    return lambda lowered: [layer.terms[0].channels for layer in layers_of(lowered)[1:]] == [4, 4]


@case
def make_links_regular(sketch):
    sketch.finish(sketch.conv(sketch.op("Gather", sketch.input, np.array([2, 0]), axis=1), 3))
    return lambda lowered: layers_of(lowered)[0].terms[0].channels == 3


def test_every_structural_pass_has_a_case():
    assert set(map(passes.pass_name, passes.STRUCTURAL_PASSES)) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_a_pass_does_its_job_and_keeps_the_outputs(name, tmp_path, monkeypatch):
    sketch = Sketch(pixels((3, 6, 6)))
    is_done = CASES[name](sketch)
    lowered = sketch.lower(tmp_path)
    assert is_done(lowered)
    for expected, actual in zip(run_float(sketch), run_integer(lowered, sketch.frames), strict=True):
        np.testing.assert_array_equal(actual, expected)
    switch_off(name, monkeypatch)
    try:
        assert not is_done(sketch.lower(tmp_path))
    except VerificationError:
        assert name in ("compare_wide_values", "make_links_regular")  # The core cannot run the graph without these.


def unseen_decibels(sketch, folder, **options):
    lowered = sketch.lower(folder, frames=lambda shape: sketch.frames[:-8, None], **options)
    return decibels(run_float(sketch, sketch.frames[-8:])[0], run_integer(lowered, sketch.frames[-8:])[0])


def test_a_channel_with_a_huge_range_gets_a_tensor_of_its_own(tmp_path, monkeypatch):
    sketch = Sketch(pixels((3, 8, 8), 24) / 255, exact=False)
    gains = np.where(np.arange(16) == 5, 30.0, 1.0).reshape(-1, 1, 1)
    uneven = sketch.op("Relu", sketch.op("Mul", sketch.conv(sketch.input, 16), gains))
    sketch.finish(sketch.conv(uneven, 8, 1))
    split = unseen_decibels(sketch, tmp_path, window=4)
    switch_off("set_outliers_apart", monkeypatch)
    assert split > max(unseen_decibels(sketch, tmp_path, window=4) + 8, 28)


def test_a_tiny_gate_on_a_huge_channel_is_split_in_two(tmp_path, monkeypatch):
    frames, opened = pixels((4, 6, 6), 40) / 255, (np.arange(40) % 7 == 0).reshape(-1, 1, 1)
    frames[:, 0] *= ~opened
    frames[:, 1] *= opened  # A few frames open the gate wide.
    sketch = Sketch(frames, exact=False)
    x = sketch.op("Relu", sketch.op("Conv", sketch.input, np.reshape([100.0, 0, 0.5, 0.5] * 4, (4, 4, 1, 1))))
    means = sketch.op("GlobalAveragePool", sketch.input)
    gate = sketch.clip(sketch.op("Conv", means, np.reshape([0, 2, 0.03, 0] * 4, (4, 4, 1, 1))), 0, 1)
    sketch.finish(sketch.conv(sketch.op("Mul", x, gate), 4, 1))
    split = unseen_decibels(sketch, tmp_path)
    switch_off("split_coarse_gates", monkeypatch)
    assert split > unseen_decibels(sketch, tmp_path) + 8


def test_calibrated_weights_are_rounded_by_gptq(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    frames = np.einsum("nkhw,kc->nchw", random.integers(0, 30, (24, 4, 8, 8)), random.integers(0, 3, (4, 64)))
    sketch = Sketch(frames, exact=False)
    sketch.finish(sketch.conv(sketch.input, 8, 1))
    compensated = unseen_decibels(sketch, tmp_path)
    monkeypatch.setattr(quantising, "gptq_rounding", lambda *_: round_keeping_sum)
    assert compensated > unseen_decibels(sketch, tmp_path) + 6


def read_a_missing_channel(node):
    node.relink(lambda link: [replace(link, inputs=link.inputs + 1)])


def read_itself(node):
    node.relink(lambda link: [replace(link, source=node)])


def leave_out_a_row(node):
    node.pieces = (replace(node.pieces[0], ys=node.pieces[0].ys[1:]),)


def cross_the_bounds(node):
    node.low = node.high + 1


@pytest.mark.parametrize("damage", [read_a_missing_channel, read_itself, leave_out_a_row, cross_the_bounds])
def test_the_verifier_names_the_pass_that_broke_the_graph(damage, tmp_path, monkeypatch):
    def careless_pass(graph):
        damage(graph.outputs[0].node)

    monkeypatch.setattr(lowering, "STRUCTURAL_PASSES", (*passes.STRUCTURAL_PASSES, careless_pass))
    sketch = Sketch(pixels((3, 6, 6)))
    with pytest.raises(VerificationError, match="After careless_pass, node 'n0'"):
        sketch.finish(sketch.neuron(sketch.conv(sketch.input, 4))).lower(tmp_path)


def test_the_integer_network_is_verified(tmp_path, monkeypatch):
    def overflowing(network, *_):
        return replace(network, layers=tuple(replace(layer, bias=layer.bias + 2**31) for layer in network.layers))

    monkeypatch.setattr(lowering, "balance", overflowing)
    sketch = Sketch(pixels((3, 6, 6)))
    with pytest.raises(VerificationError, match="After balancing, the arithmetic of layer 'n0'"):
        sketch.finish(sketch.conv(sketch.input, 4)).lower(tmp_path)


def test_the_graph_prints(tmp_path):
    sketch = Sketch(pixels((3, 8, 8)))
    spikes = sketch.neuron(sketch.op("Conv", sketch.input, np.ones((4, 3, 3, 3)) / 512, strides=[2, 2], pads=[1] * 4))
    sketch.finish(sketch.op("MaxPool", spikes, kernel_shape=[2, 2]))
    assert str(sketch.lower(tmp_path).graph).splitlines() == [
        "%0 'frame' 3×8×8 = input",
        "%1 'n0' 4×4×4 = clip(floor(sum), 0, 15)",
        "    %0[0:3] kernel=3×3 stride=2×2 origin=-1×-1 from 'n0'",
        "    bias 0.5",
        "%2 'n4' 4×3×3 = clip(max, 0, 15)",
        "    %1[0:4] kernel=2×2 times 1",
        "output 'n4_0' 1×4×3×3 = %2",
    ]
