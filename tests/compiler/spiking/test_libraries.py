"""Networks as SpikingJelly, snnTorch and sinabs export them, against onnxruntime and against forward hooks."""

import json

import numpy as np
import onnxruntime
import pytest

import spikedet
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator

torch = pytest.importorskip("torch")
from tests import spiking_networks  # noqa: E402

CASES = ["integer_neuron", "sinabs_iaf", "snntorch_leaky"]
CASES += ["spikingjelly_lif", "spikingjelly_lif_single_step", "spikingjelly_sew"]
# SpikingJelly 2 exports only through PyTorch's current exporter, and snnTorch only through the older one.
NETWORKS = [("spikingjelly", 3, True), ("sinabs", 0, False), ("sinabs", 3, True)]
NETWORKS += [("sinabs", 5, False), ("snntorch", 0, False), ("snntorch", 1, False), ("snntorch", 5, False)]


def assert_exact(model, frames, runner=Simulator, **keys):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = onnxruntime.InferenceSession(model, options)
    program = spikedet.compile(model, calibrate=list(frames)).program
    core = runner(program, **keys)
    expected = [reference.run(None, {"x": frame})[0] for frame in frames]
    assert np.ptp(expected, axis=0).any()
    np.testing.assert_equal([core.run({"x": frame}).outputs["y"] for frame in frames], expected)
    return program


def counted_by_hooks(network, frames):
    """The MACs of one pass, and the accumulates after the stem, by module."""
    macs, accumulates = {}, {}

    def count(name, module, x, y):
        steps = x.numel() // np.prod(x.shape[-3:] if module.weight.ndim == 4 else x.shape[-1:])
        macs[name] = y.numel() // steps * module.weight[0].numel()
        pooled = 4 if name in averaged else 1  # An average of four is charged as the spikes that it sums.
        accumulates[name] = accumulates.get(name, 0) + float(x.mean()) * pooled * steps * macs[name] / len(frames)

    averaged = {"body.3", "body.3.0", "body.4"} if "AvgPool" in type(network.body[2]).__name__ else set()
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            module.register_forward_hook(lambda module, x, y, name=name: count(name, module, x[0], y))
    with torch.no_grad():
        for frame in frames:
            network(torch.from_numpy(frame))
    return macs, accumulates


@pytest.mark.parametrize(("library", "seed", "dynamo"), NETWORKS)
def test_a_random_network_compiles_exactly_and_its_energy_is_what_hooks_count(library, seed, dynamo, tmp_path):
    pytest.importorskip(library)
    network = spiking_networks.random_network(library, seed)
    model, frames = spiking_networks.export(network, tmp_path / "model.onnx", dynamo), network.frames(4)
    assert_exact(model, frames)

    np.save(tmp_path / "frames.npy", frames[:, 0] if network.still else frames)
    estimate = spikedet.energy(model, tmp_path / "frames.npy", coding="unary")
    macs, accumulates = counted_by_hooks(network, frames)
    assert estimate.steps == network.steps
    assert {layer.name: layer.dense_macs for layer in estimate.layers} == macs
    assert [layer.ac_ops for layer in estimate.layers[1:]] == pytest.approx(list(accumulates.values())[1:])
    assert estimate.layers[0].mac_ops == macs["body.0"] * (1 if network.still else network.steps)


def test_energy_takes_a_module_with_a_data_loader_and_leaves_it_as_it_was():
    snntorch = pytest.importorskip("snntorch")
    network = spiking_networks.random_network("snntorch", 2)
    frames = torch.from_numpy(network.frames(6)[:, 0])
    network(frames[:2])  # As after training, the membranes now have a batch of their own, and gradients.
    neuron = next(module for module in network.modules() if isinstance(module, snntorch.SpikingNeuron))
    membrane = neuron.mem
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(frames, torch.arange(6)), batch_size=4)
    estimate = spikedet.energy(network, loader, coding="unary")
    assert neuron.mem is membrane
    _, accumulates = counted_by_hooks(network, frames[:, None].numpy())
    assert (estimate.frames, estimate.steps) == (6, network.steps)
    assert estimate.to_json()["ac_ops"] == pytest.approx(sum(list(accumulates.values())[1:]))


def test_accumulates_are_those_of_spikingjellys_own_counter(tmp_path):
    pytest.importorskip("spikingjelly")
    from spikingjelly.activation_based import functional, layer, neuron, op_counter

    torch.manual_seed(0)
    body = torch.nn.Sequential(layer.Conv2d(3, 8, 3), neuron.IFNode(), layer.Conv2d(8, 4, 1, bias=False))
    functional.set_step_mode(body, "m")
    network = spiking_networks.OverTime(body, 4, "first axis", still=True).eval()
    frame, counter = torch.from_numpy(network.frames(1)[0]) * 2, op_counter.SynOpCounter()
    with torch.no_grad(), op_counter.DispatchCounterMode([counter]):
        network(frame)
    assert spikedet.energy(network, frame, coding="unary").to_json()["ac_ops"] == pytest.approx(counter.get_total())
    assert counter.get_total() > 0


@pytest.mark.parametrize("case", CASES)
def test_a_stored_export_is_exact_on_the_rtl_and_gives_its_facts(case, shared_data):
    folder = shared_data.parent / "cases" / "spiking"
    if not folder.is_dir():
        pytest.skip("the exports are not at ../shared/cases")
    model, frames = folder / f"{case}.onnx", folder / "frames.npy"
    program = assert_exact(model, np.load(frames)[:2, None], RtlSimulator, quick=True)
    found = spikedet.energy(model, frames, coding="unary", stem="macs").to_json()
    facts = json.loads((folder / "facts.json").read_text())[case]
    assert [found[key] for key in ("steps", "dense_macs", "ac_ops")] == pytest.approx(list(facts.values()), abs=0.06)
    assert any(layer.carry for layer in program.network.layers)
    assert list(program.network.layer_names) == [layer["name"] for layer in found["layers"]]
