"""Every compile is measured on frames that calibration has not seen, and a poor one is refined or refused."""

import numpy as np
import pytest

from spikedet.compiler.evaluate import evaluate
from spikedet.compiler.lower import lower
from spikedet.compiler.sensitivity import gradients
from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from tests.onnx_graphs import Sketch, decibels, pixels, run_float, run_integer
from tests.random_graphs import relu_sketch

PIXELS = Host(preprocessing=Preprocessing())


def with_a_nearly_silent_channel(gain):
    """The second layer's weights on a channel that hardly fires are `gain` times the others."""
    sketch = Sketch(pixels((3, 12, 12), 8) / 255, exact=False)
    first = sketch.conv(sketch.input, 8, spread=4)
    resting = np.where(np.arange(8) == 0, -first.sample[0, 0].max() - 1, 2).reshape(-1, 1, 1)
    weights = sketch.random.normal(0, 0.1, (8, 8, 3, 3))
    weights[:, 0] *= gain
    second = sketch.op("Conv", sketch.neuron(sketch.op("Add", first, resting)), weights, np.full(8, 4.0))
    culprit = sketch.nodes[-1].name
    return sketch.finish(sketch.conv(sketch.neuron(second), 4)), culprit


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_poor_layer_of_a_spiking_network_gets_more_precision(calibrated, tmp_path):
    sketch, culprit = with_a_nearly_silent_channel(300)
    lowered = sketch.lower(tmp_path, host=PIXELS, **{} if calibrated else {"frames": None})
    assert culprit in lowered.report.refined_layers
    assert decibels(run_float(sketch)[0], run_integer(lowered, sketch.frames)[0]) > 33


def test_what_stays_poor_is_refused_unless_the_loss_is_accepted(tmp_path):
    sketch, culprit = with_a_nearly_silent_channel(1e7)
    with pytest.raises(SpikedetError, match=f"dB in '{culprit}'.*--accept-loss"):
        sketch.lower(tmp_path)
    assert sketch.lower(tmp_path, accept_loss=True).report.layer_snr_db[culprit] < 15


def test_flipped_spikes_fake_no_fault(tmp_path):
    sketch = Sketch(pixels((3, 8, 8), 8) / 255, exact=False)
    x = sketch.input
    for _ in range(12):
        x = sketch.neuron(sketch.conv(x, 16), 1)
    report = lower(sketch.finish(x).save(tmp_path), host=PIXELS).report
    assert max(report.output_snr_db.values()) < 15 < 30 < min(report.layer_snr_db.values())
    assert not report.refined_layers


def test_an_exact_network_is_measured_as_exact_without_any_frames(tmp_path):
    sketch = Sketch(pixels((3, 8, 8)))
    sketch.finish(sketch.conv(sketch.neuron(sketch.conv(sketch.input, 4)), 2))
    report = lower(sketch.save(tmp_path), host=Host(preprocessing=Preprocessing(divisor=1))).report
    assert "The outputs match the float model's on noise." in report.lines()
    assert not report.layer_snr_db


def relu_network(frames):
    sketch = Sketch(frames, exact=False)
    return sketch.finish(sketch.conv(sketch.op("Relu", sketch.conv(sketch.input, 8)), 4))


def test_a_conversion_is_measured_on_frames_that_it_has_not_seen(tmp_path):
    frames = pixels((3, 8, 8), 4) // 32
    frames[2] *= 32  # This one is held out, and far brighter. Its copy must not stand in for it in calibration.
    with pytest.raises(SpikedetError, match=r"kept out of calibration.*--accept-loss"):
        relu_network(frames[[0, 1, 2, 3, 2]]).lower(tmp_path)


def test_one_frame_cannot_both_calibrate_and_check(tmp_path):
    sketch = relu_network(pixels((3, 8, 8), 1))
    with pytest.raises(SpikedetError, match="leaves none to check"):
        sketch.lower(tmp_path)
    assert sketch.lower(tmp_path, accept_loss=True).report.calibration_frames == 1


def test_a_bounded_factor_is_the_gate_so_that_the_other_can_be_refined(tmp_path):
    sketch = Sketch(pixels((3, 8, 8), 16) / 255, exact=False)
    x = sketch.op("Relu", sketch.conv(sketch.input, 8))
    excitation = sketch.op("HardSigmoid", sketch.conv(sketch.op("GlobalAveragePool", x), 8, 1))
    lowered = sketch.finish(sketch.conv(sketch.op("Mul", x, excitation), 4)).lower(tmp_path)
    assert {node.product.source.sources[0].size for node in lowered.graph.nodes() if node.product} == {(1, 1)}
    assert decibels(run_float(sketch)[0], run_integer(lowered, sketch.frames)[0]) > 35


@pytest.mark.parametrize("seed", range(6))
def test_gradients_agree_with_finite_differences(seed, tmp_path):
    sketch = relu_sketch(seed, blocks=3)
    graph, frame = sketch.lower(tmp_path, accept_loss=True).graph, sketch.frames[0]
    direction = np.random.default_rng(0).normal(size=frame.shape).astype(np.float32)

    def values(step):
        return {node: known[node] for node, _, known in evaluate(graph, frame + step * direction)}

    class Ones:
        def integers(self, low, high, shape):
            return np.ones(shape)

    step = 3e-4 * frame.std()
    before, after = values(-step), values(step)
    change = sum(((after[o.node] - before[o.node]).sum(axis=(1, 2), dtype=float) * o.gain).sum() for o in graph.outputs)
    gradient = dict(gradients(graph, values(0), Ones()))[graph.input]
    assert (gradient * direction).sum() == pytest.approx(
        change / (2 * step), abs=0.03 * float(np.linalg.norm(gradient))
    )
