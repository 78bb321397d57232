import copy

import numpy as np
import onnx
import pytest
import torch

import spikedet
from spikedet.nn import DSSA, SpikeDet, SpikingConv
from spikedet.sw.training.checkpoint import load_network
from spikedet.sw.training.rounding import round_weights
from tests.sw.training.networks import Small


def test_rounding_moves_each_weight_by_under_one_part_in_127_of_its_kernel():
    torch.manual_seed(0)
    network = SpikeDet("t", 1, 1)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    rounded = copy.deepcopy(network)
    round_weights(rounded, torch.zeros(1, 1, 32, 32), 255)
    for (name, before), after in zip(network.named_parameters(), rounded.parameters(), strict=True):
        if before.dim() == 4 and "amplifier" not in name:  # whose steps have a floor
            assert 0 < ((after - before).abs().amax((1, 2, 3)) / before.abs().amax((1, 2, 3))).max() <= 1 / 127


def program_outputs(model, frames, folder):
    np.save(folder / "frames.npy", frames)
    spikedet.run(spikedet.compile(model).program, folder / "frames.npy", outputs=folder / "outputs.npz")
    return np.load(folder / "outputs.npz")


def test_the_compiled_program_gives_pytorchs_outputs(trained, tmp_path):
    network = load_network(trained.checkpoint)
    frames = np.random.default_rng(0).integers(0, 256, (3, *network.shape)).astype(np.float32) / 255
    compiled = program_outputs(trained.onnx, frames, tmp_path)
    for name, expected in network.forward(frames).items():
        np.testing.assert_allclose(compiled[name], expected, atol=0.01)


@pytest.mark.parametrize("window", [4, 8])
def test_no_tie_is_left_at_the_gate(tmp_path, window):
    torch.manual_seed(0)
    network = torch.nn.Sequential(SpikingConv(3, 16, window=window), DSSA(16, window=window))
    for norm in (network[0].norm, network[1].query.norm, network[1].value.norm, network[1].project.norm):
        torch.nn.init.constant_(norm.weight, 4)
    frames = torch.randint(256, (8, 3, 31, 31)) / 255
    torch.optim.swa_utils.update_bn([frames], network)
    round_weights(network.eval(), frames[:1], 255)
    with torch.no_grad():
        expected = network(frames)
        assert torch.equal(expected.double(), copy.deepcopy(network).double()(frames.double()))
    exported = spikedet.export(network, tmp_path / "gate.onnx", size=(31, 31))
    np.testing.assert_array_equal(program_outputs(exported, frames.numpy(), tmp_path)["output"], expected)


def test_4_bit_weights_are_trained_as_such(make_data, quick, tmp_path):
    data, changes = make_data(count=16), {"epochs": 3, "least_epoch": 300, "batch": 8, "learning_rate": 0.02}
    torch.manual_seed(0)
    trained = spikedet.train(data, tmp_path, model=Small(1), weight_bits=4, **quick | changes | {"spike_budget": 0})
    graph = onnx.load(trained.onnx).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Conv"][1:]:
        for kernel in tensors[node.input[1]].reshape(len(tensors[node.input[1]]), -1):
            multiples = kernel / np.exp2(np.arange(-16, 4))[:, None]
            fits = (np.abs(multiples - multiples.round()) < 1e-4) & (np.abs(multiples.round() + 0.5) < 8)
            assert fits.all(axis=1).any()
    compiled = spikedet.eval(spikedet.compile(trained.onnx).program, data)
    assert compiled.map50 > 0.8 and compiled.map50_95 == pytest.approx(trained.history[-1].map50_95, abs=0.01)
