import numpy as np
import onnx
import torch
from torch import nn

import spikedet
from spikedet.nn import DSSA, Residual, SpikingConv
from spikedet.support.onnx_session import open_session
from spikedet.sw.training.dead_channels import Thresholds, disconnect_dead_channels
from spikedet.sw.training.rounding import round_weights


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block = SpikingConv(1, 8, 3), Residual(8, 6)
        self.down, self.depthwise = SpikingConv(8, 6, 3, 2), SpikingConv(6, 6, 3, groups=6)
        self.attention, self.out = DSSA(6), nn.Conv2d(14, 2, 1)

    def forward(self, pixels):
        fine = self.block(self.stem(pixels))
        coarse = self.attention(self.depthwise(self.down(fine)))
        return self.out(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), fine], 1))


def test_dead_channels_are_counted_and_leave_the_export(tmp_path):
    torch.manual_seed(0)
    network, frames = Branches(), torch.randint(256, (16, 1, 6, 10)) / 255
    silenced = {"stem": [0, 1], "block.first": [2], "block.second": [1, 7], "down": [4], "depthwise": [4]}
    silenced |= {"attention.project": [4], "attention.value": [3]}
    for name, channels in silenced.items():
        network.get_submodule(name).norm.bias.data[channels] = -99
    torch.optim.swa_utils.update_bn([frames], network)
    round_weights(network.eval(), frames[:1], 255)
    expected = network(frames).detach()

    dead = disconnect_dead_channels(network, frames.split(4))
    assert {name: dead[f"{name}.neuron"].dead for name in silenced} == {n: len(each) for n, each in silenced.items()}
    assert torch.equal(network(frames), expected)

    path = spikedet.export(network, tmp_path / "a.onnx", size=(6, 10))
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    shapes = {tensor.name: tuple(tensor.dims[:2]) for tensor in model.graph.initializer}
    kernels = {node.name: shapes[node.input[1]] for node in model.graph.node if node.op_type == "Conv"}
    # Of the shortcut's channels only number 1 is dead on both sides.
    assert kernels["/stem/conv/Conv"] == (7, 1) and kernels["/block/second/conv/Conv"] == (7, 5)
    assert kernels["/depthwise/conv/Conv"] == (5, 1) and kernels["/out/Conv"] == (2, 12)
    assert kernels["/attention/value/conv/Conv"] == (6, 5)  # The gate ties its dead channel to a live query.
    outputs = [open_session(path).run(None, {"pixels": frame[None].numpy()})[0][0] for frame in frames]
    np.testing.assert_allclose(outputs, expected, atol=1e-4)
    assert spikedet.compile(path).program.network.layers


def test_a_threshold_beyond_reach_comes_back_and_the_others_stay():
    torch.manual_seed(0)
    layer, frames = SpikingConv(1, 3), torch.randn(50, 1, 20, 20)
    layer.conv.weight.data.fill_(1)
    layer.norm.weight.data, layer.norm.bias.data = torch.tensor([1.0, -0.1, 3]), torch.tensor([-9.0, -9, -1])
    Thresholds(layer, highest=2).hold()
    shares = (layer(frames) > 0).float().mean((0, 2, 3))
    # Of a normal distribution, 2.3% lies over two standard deviations above the mean, and 30.9% over a half.
    np.testing.assert_allclose(shares, [0.023, 0.023, 0.309], rtol=0.15)
