import pytest
import torch
from torch import nn

from spikedet.nn import SpikeBudget, SpikingConv, count_spikes


def set_bits(values):
    return sum(int(value).bit_count() for value in values.flatten())


def test_spikes_are_set_bits_weighted_by_fan_out():
    torch.manual_seed(0)
    network = nn.Sequential(SpikingConv(3, 4), SpikingConv(4, 10, groups=2))
    nn.init.constant_(network[0].norm.weight, 9)
    pixels = torch.randint(256, (2, 3, 5, 5))
    with torch.no_grad():
        hidden = network[0](pixels / 255)
        with count_spikes(network) as count:
            network(pixels / 255)
        network(pixels / 255)
    assert count.macs == [50 * 3 * 4, 50 * 2 * 10]
    assert count.per_synapse == pytest.approx((set_bits(pixels) * 4 + set_bits(hidden) * 5) / sum(count.macs))


def test_counting_adds_the_gradient_of_a_logarithm():
    layer, spikes = nn.Linear(4, 2), torch.tensor([[0.0, 1, 3, 15], [2, 0, 0, 7]], requires_grad=True)
    with count_spikes(layer) as count:
        output = layer(spikes)
    (counted,) = torch.autograd.grad(output.sum() + 3 * count.per_synapse, spikes)
    (expected,) = torch.autograd.grad(layer(spikes).sum() + 3 * spikes.log1p().mean(), spikes)
    torch.testing.assert_close(counted, expected)


@pytest.mark.parametrize(("free_rate", "alive"), [(0, 0), (0.03, 8)])
def test_a_budget_does_not_kill_channels_that_the_task_does_not_yet_need(free_rate, alive):
    torch.manual_seed(0)
    network = nn.Sequential(SpikingConv(1, 8), nn.Conv2d(8, 1, 1))
    optimizer = torch.optim.Adam(network[0].norm.parameters(), 0.01)
    for _ in range(200):
        with count_spikes(network, free_rate) as count:
            network(torch.randn(4, 1, 8, 8))
        optimizer.zero_grad()
        (1e-3 * count.per_synapse).backward()
        optimizer.step()
    assert network[0](torch.randn(16, 1, 8, 8)).any(dim=(0, 2, 3)).sum() == alive


def test_a_network_under_its_budget_pays_nothing():
    assert SpikeBudget(0.2, steps=10)(torch.tensor(0.15), step=9) == 0


@pytest.mark.parametrize("budget", [0.12, 0.18])
def test_training_meets_the_budget(budget):
    torch.manual_seed(0)
    network = nn.Sequential(SpikingConv(1, 8), SpikingConv(8, 32, 3), nn.Conv2d(32, 1, 1))
    optimizer, steps, rates = torch.optim.Adam(network.parameters(), 0.02), 300, []
    penalty = SpikeBudget(budget, steps)
    for step in range(steps):
        pixels = torch.rand(4, 1, 8, 8)
        with count_spikes(network) as count:
            error = (network(pixels) - 4 * pixels).square().mean()
        optimizer.zero_grad()
        (error + penalty(count.per_synapse, step)).backward()
        optimizer.step()
        rates.append(count.per_synapse.item())
    assert rates[0] > 1.2 * budget
    assert sum(rates[-40:]) / 40 == pytest.approx(budget, rel=0.1)
