import pytest
import torch
from torch import nn

import spikedet
from spikedet.nn import convert_relu, count_spikes


class Residual(nn.Module):
    """It has one ReLU module in two places and a functional one, as torchvision's networks do."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8))
        self.relu, self.pool = nn.ReLU(inplace=True), nn.MaxPool2d(2)
        self.first = nn.Conv2d(8, 6, 3, padding=1)
        self.second = nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.BatchNorm2d(8))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))

    def forward(self, frames):
        maps = self.pool(self.relu(self.stem(frames)))
        summed = self.second(torch.relu(self.first(maps)))
        summed += maps
        return self.head(self.relu(summed))


@pytest.mark.parametrize(("window", "tolerance"), [(4, 0.1), (10, 0.003)])
def test_a_converted_network_reads_spikes_and_keeps_its_outputs(window, tolerance):
    torch.manual_seed(0)
    network, frames, mean, std = Residual(), torch.rand(16, 3, 12, 12), (0.5, 0.4, 0.3), (0.2, 0.3, 0.25)
    normalised = (frames - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)
    torch.optim.swa_utils.update_bn([normalised], network)
    expected, read = network.eval()(normalised), []
    converted = convert_relu(network, frames, window=window, mean=mean, std=std)
    for layer in (converted.first, converted.get_submodule("second.0")):
        layer.register_forward_pre_hook(lambda _, given: read.append(given[0]))
    with count_spikes(converted) as count:
        assert (converted(frames) - expected).abs().max() < tolerance * expected.std()
    assert count.per_synapse.requires_grad and torch.equal(network(normalised), expected)
    assert all(torch.equal(values, values.round()) and 2 ** (window - 1) <= values.max() < 2**window for values in read)


@pytest.mark.parametrize(
    ("layers", "message"), [([nn.Tanh()], "no ReLU"), ([nn.ReLU(), nn.Sigmoid()], "Only networks")]
)
def test_what_cannot_be_converted_is_refused(layers, message):
    with pytest.raises(spikedet.SpikedetError, match=message):
        convert_relu(nn.Sequential(nn.Conv2d(1, 2, 1), *layers), torch.rand(1, 1, 4, 4))
