"""NIR graphs against a float stepping of NIR's equations, and against the NIR paper's results."""

import itertools
import json

import numpy as np
import onnxruntime
import pytest

import spikedet
from spikedet.report.video import video_stream
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.labels import BOX_RECORD

nir, h5py = pytest.importorskip("nir"), pytest.importorskip("h5py")
pytest.importorskip("torch")
from tests.nir_graphs import step_graph  # noqa: E402

DT = 2.0**-10


def weights(*shape, seed=0):
    return np.random.default_rng(seed).integers(-6, 8, shape) / 8


def neuron(kind, shape, **changed):
    keys = {"r": 2, "tau": 2 * DT, "tau_mem": 2 * DT, "tau_syn": 2 * DT, "w_in": 2, "v_leak": 0.125, "v_threshold": 1}
    keys |= {"v_reset": -0.25} | ({"r": 1 / DT} if kind in (nir.I, nir.IF) else {}) | changed
    return kind(**{key: np.full(shape, value, float) for key, value in keys.items() if key in kind.__annotations__})


def chain(input_shape, *nodes, loops=()):
    named = {"input": nir.Input(np.array(input_shape)), **{f"n{i}": node for i, node in enumerate(nodes)}}
    named["output"] = nir.Output(np.array([1]))
    edges, order = list(zip(named, list(named)[1:], strict=False)), list(named)
    for source, node, sink in loops:
        named[f"{source}to{sink}"] = node
        edges += [(source, f"{source}to{sink}"), (f"{source}to{sink}", sink)]
        order.insert(order.index(sink), f"{source}to{sink}")
    return nir.NIRGraph(named, edges, type_check=False), order


def convolutional():
    pair = np.array([2, 2])
    return chain(
        (2, 6, 8),
        nir.Conv2d((6, 8), weights(4, 2, 3, 3), stride=1, padding=1, dilation=1, groups=1, bias=weights(4)),
        neuron(nir.IF, (4, 6, 8)),
        nir.SumPool2d(pair, pair, 0 * pair),
        nir.Conv2d((3, 4), weights(4, 2, 2, 2), stride=1, padding=0, dilation=1, groups=2, bias=weights(4)),
        neuron(nir.LIF, (4, 2, 3)),
        nir.AvgPool2d(pair, pair // 2, 0 * pair),
        nir.Flatten(np.array([4, 1, 2]), 0),
        nir.Affine(weights(3, 8), weights(3)),
        neuron(nir.LI, 3),
    )


def recurrent():
    first, second = nir.Linear(weights(6, 5)), nir.Affine(weights(4, 6, seed=1), weights(4))
    loops = [("n1", nir.Affine(-weights(6, 6, seed=2), weights(6)), "n1"), ("n3", nir.Linear(-weights(6, 4)), "n1")]
    nodes = (first, neuron(nir.CubaLIF, 6), second, neuron(nir.LIF, 4), nir.Scale(weights(4)), neuron(nir.I, 4))
    return chain((5,), *nodes, loops=loops)


def spikes_for(graph, steps, rate=0.3, seed=3):
    shape = graph.nodes["input"].input_type["input"]
    return (np.random.default_rng(seed).random((steps, *shape)) < rate).astype(np.float32)


def compiled(graph, tmp_path, **keys):
    nir.write(tmp_path / "graph.nir", graph)
    return spikedet.compile(tmp_path / "graph.nir", tmp_path / "graph.spk", **{"dt": DT} | keys).program


def outputs(runner, frames):
    return np.concatenate([runner.run({"input": frame}).outputs["output"] for frame in frames])


@pytest.mark.parametrize("make", [convolutional, recurrent])
def test_the_simulator_the_rtl_and_the_integer_model_all_carry_the_state(make, tmp_path):
    graph, order = make()
    frames, program = spikes_for(graph, 9), compiled(graph, tmp_path, integer_onnx=tmp_path / "integer.onnx")
    expected = step_graph(graph, order, frames, DT)
    assert len(np.unique(expected)) > 9
    actual = outputs(Simulator(program), frames)
    np.testing.assert_allclose(actual, expected, atol=2e-3)
    np.testing.assert_equal(outputs(RtlSimulator(program, quick=True), frames[:3]), actual[:3])

    session = onnxruntime.InferenceSession(tmp_path / "integer.onnx")
    first, *state = session.run(None, {"input": frames[:4]})
    given = dict(zip((before for before, _ in program.network.states), state, strict=True))
    np.testing.assert_equal(np.concatenate([first, session.run(None, {"input": frames[4:], **given})[0]]), actual)


def test_each_input_starts_afresh_and_keeps_its_state_from_frame_to_frame(tmp_path):
    graph, _ = recurrent()
    frames, program = spikes_for(graph, 6), compiled(graph, tmp_path)
    np.save(tmp_path / "frames.npy", frames > 0)
    spikedet.run(tmp_path / "graph.spk", [tmp_path / "frames.npy", frames > 0], outputs=tmp_path / "outputs.npz")
    stored = np.load(tmp_path / "outputs.npz")
    assert list(stored) == ["output"]
    np.testing.assert_equal(stored["output"], np.tile(outputs(Simulator(program), frames), (2, 1)))


@pytest.mark.parametrize("step_ms", [1, 2.5])
def test_every_event_of_a_recording_is_counted_once(step_ms, tmp_path):
    total = nir.Linear(np.ones((1, 2 * 4 * 4)))
    compiled(chain((2, 4, 4), nir.Flatten(np.array([2, 4, 4]), 0), total)[0], tmp_path)
    rng = np.random.default_rng(0)
    events = np.stack([np.sort(rng.integers(0, 11_300, 500)), *rng.integers(0, [[4], [4], [2]], (3, 500))], axis=1)
    np.save(tmp_path / "events.npy", events)
    keys = {"step_ms": step_ms, "time_unit": "us", "outputs": tmp_path / "outputs.npz"}
    spikedet.run(tmp_path / "graph.spk", tmp_path / "events.npy", **keys)
    assert np.load(tmp_path / "outputs.npz")["output"].sum() == 500


@pytest.mark.parametrize("steps", [3.3, 47, 900])
def test_a_leak_keeps_its_time_constant(steps, tmp_path):
    graph, order = chain((1,), nir.Linear(np.array([[0.7]])), neuron(nir.LI, 1, tau=steps * DT, v_leak=0))
    frames = np.repeat(np.float32([[100], [0]]), 300, axis=0)
    expected = step_graph(graph, order, frames, DT)
    np.testing.assert_allclose(
        outputs(Simulator(compiled(graph, tmp_path)), frames), expected, atol=expected.max() / 500
    )


def test_real_inputs_need_calibration(tmp_path):
    graph, order = recurrent()
    frames = spikes_for(graph, 6) * 0.75 - 0.25
    with pytest.raises(SpikedetError, match="--calibrate"):
        outputs(Simulator(compiled(graph, tmp_path)), frames)
    program = compiled(graph, tmp_path, calibrate=frames)
    np.testing.assert_allclose(outputs(Simulator(program), frames), step_graph(graph, order, frames, DT), atol=2e-3)


def test_a_state_that_is_too_coarse_is_measured_and_refused(tmp_path):
    """With room for 255 spikes on each of 400 inputs, one step of the integrator is more than a weight."""
    graph, order = chain((400,), nir.Linear(weights(4, 400)), neuron(nir.I, 4, v_leak=0))
    frames = spikes_for(graph, 16, 0.1)
    expected = step_graph(graph, order, frames, DT)

    def error(**keys):
        return np.abs(outputs(Simulator(compiled(graph, tmp_path, **keys)), frames) - expected).max()

    with pytest.raises(SpikedetError, match=r"far from .* in 'n0'.* --calibrate"):
        compiled(graph, tmp_path)
    assert error(calibrate=frames) < np.abs(expected).max() / 50 < error(accept_loss=True)


def test_a_graph_of_images_keeps_its_preprocessing_and_shares_no_state_between_tiles(tmp_path):
    graph, _ = chain((1, 16, 16), nir.Flatten(np.array([1, 16, 16]), 0), nir.Linear(weights(2, 256)), neuron(nir.LI, 2))
    images = np.random.default_rng(0).integers(0, 256, (3, 16, 32, 3), np.uint8)
    program = compiled(graph, tmp_path, calibrate=images)
    with video_stream(tmp_path / "wide.avi", 40) as add:
        for image in images:
            add(image)
    assert len(spikedet.run(program, tmp_path / "wide.avi").frames) == 3
    with pytest.raises(SpikedetError, match="has one state"):
        spikedet.run(program, tmp_path / "wide.avi", preprocessing={"resize": "native"})


def test_what_would_lose_the_state_is_refused(tmp_path):
    program = compiled(chain((2, 4, 4), neuron(nir.LIF, (2, 4, 4)))[0], tmp_path)
    (tmp_path / "val").mkdir()
    np.savez(tmp_path / "val/a_td.npz", t=[0, 5000], x=[0, 3], y=[0, 3], p=[0, 1], width=4, height=4)
    np.save(tmp_path / "val/a_bbox.npy", np.array([(5000, 0, 0, 2, 2, 0, 0, 1)], BOX_RECORD))
    with pytest.raises(SpikedetError, match="only as a classifier"):
        spikedet.eval(program, tmp_path, decoder=lambda outputs: (np.zeros((0, 4)), np.zeros((0, 1))), time_unit="us")
    with pytest.raises(SpikedetError, match="spikedet compare"):
        spikedet.explore(tmp_path / "graph.nir", tmp_path)


def test_what_cannot_be_compiled_is_named(tmp_path):
    with pytest.raises(SpikedetError, match=r"Delay 'n1'"):
        compiled(chain((2,), nir.Linear(weights(2, 2)), nir.Delay(np.ones(2)))[0], tmp_path)
    with pytest.raises(SpikedetError, match=r"time constant .* --dt"):
        compiled(recurrent()[0], tmp_path, dt=1.0)
    with h5py.File(tmp_path / "graph.nir", "a") as file:
        file["node/elsewhere"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(SpikedetError, match="links to data elsewhere"):
        spikedet.compile(tmp_path / "graph.nir")
    (tmp_path / "graph.nir").write_bytes(b"not HDF5")
    with pytest.raises(SpikedetError, match="not a NIR graph"):
        spikedet.compile(tmp_path / "graph.nir")


def test_the_papers_neuron_fires_when_norses_does(shared_data):
    trace = np.loadtxt(shared_data / "nir/lif_norse.csv", delimiter=",", dtype=np.float32)
    program = spikedet.compile(shared_data / "nir/lif_norse.nir", dt=1e-4).program
    np.testing.assert_equal(outputs(Simulator(program), trace[:, :1])[:, 0], trace[:, 2])


def test_the_papers_braille_network_follows_its_equations(shared_data):
    path = shared_data / "nir/braille_noDelay_bias_zero.nir"
    graph, order = nir.read(path), ["input", "fc1", "lif1.w_rec", "lif1.lif", "fc2", "lif2", "output"]
    simulator, agreements = Simulator(spikedet.compile(path).program), []
    for rate, seed in itertools.product([0.01, 0.03, 0.1, 0.3], range(10)):
        frames = spikes_for(graph, 256, rate, seed)
        expected = step_graph(graph, order, frames, 1e-4)
        assert expected.sum() > 50
        simulator.reset()
        agreements.append((outputs(simulator, frames) == expected).mean())
    # The network is chaotic: on a few inputs a membrane lands within rounding of its threshold, and the flip spreads.
    assert agreements.count(1) >= 32 and np.mean(agreements) > 0.99


def test_the_papers_cnn_reads_digits(shared_data, tmp_path):
    spikedet.compile(shared_data / "nir/cnn_sinabs.nir", tmp_path / "cnn.spk")
    spikedet.eval(tmp_path / "cnn.spk", shared_data / "nmnist", step_ms=3, json=tmp_path / "score.json")
    assert json.loads((tmp_path / "score.json").read_text())["top1"] >= 58 / 60
