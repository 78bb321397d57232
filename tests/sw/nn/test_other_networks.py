"""The papers' other networks have their published sizes, and the attentions and neurons follow their equations."""

import math

import pytest
import torch

from spikedet import SpikedetError, nn


def parameters(make):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in make().parameters())


def fired(membrane):
    return (membrane + 0.5).floor().clamp(0, 15)


@pytest.mark.parametrize(("make", "millions"), [(nn.SpikeClassifier, 7.8), (nn.SpikeSegmenter, 9.3)])
def test_parameters_are_as_published(make, millions):
    assert parameters(make) == pytest.approx(1e6 * millions, rel=0.01)


def test_the_papers_scales_give_logits_and_gradients():
    torch.manual_seed(0)
    pixels = torch.rand(2, 3, 32, 32)
    assert nn.SpikeClassifier("n", 7, attention="qkca")(pixels).shape == (2, 7)
    segmenter = nn.SpikeSegmenter("n", 5)
    logits = segmenter(pixels)
    assert logits.shape == (2, 5, 16, 16)
    logits.square().sum().backward()
    assert all(parameter.grad is not None for parameter in segmenter.parameters())


def by_sdsa1(block, q, k, spikes):
    return q * fired((k * block.value(spikes)).mean((2, 3), keepdim=True))


def by_sdsa3(block, q, k, spikes):
    q, k, v = (each.view(2, 2, 32, 16) for each in (q, k, block.value(spikes)))
    attention = torch.einsum("bhcn,bhcm->bhnm", q, k)  # The N × N form, which the module never builds.
    return (torch.einsum("bhnm,bhdm->bhdn", attention, v) / 16 / math.sqrt(32)).reshape(spikes.shape)


def by_qkta(block, q, k, spikes):
    return k * fired(q.view(2, 8, 8, 4, 4).mean(2)).repeat_interleave(8, 1)


def by_qkca(block, q, k, spikes):
    return k * fired(q.mean((2, 3), keepdim=True))


@pytest.mark.parametrize(
    ("kind", "mixed"), [(nn.SDSA1, by_sdsa1), (nn.SDSA3, by_sdsa3), (nn.QKTA, by_qkta), (nn.QKCA, by_qkca)]
)
def test_a_rival_attention_follows_its_equation(kind, mixed):
    torch.manual_seed(0)
    block, spikes = kind(64, window=4).double().eval(), torch.randint(0, 8, (2, 64, 4, 4)).double()
    y = fired(mixed(block, block.query(spikes), block.key(spikes), spikes))
    assert len(y.unique()) > 3
    torch.testing.assert_close(block(spikes), fired(spikes + block.project.norm(block.project.conv(y))))


def test_an_attention_that_cannot_be_built_is_named():
    with pytest.raises(SpikedetError, match="sdsa3"):
        nn.SpikeDet("t", attention="softmax")
    with pytest.raises(SpikedetError, match="window=T"):
        nn.SpikeDet("t", attention=torch.nn.ReLU)


def test_ilif_fires_its_value_as_the_first_steps():
    neuron, membrane = nn.ILIF(4), torch.tensor([-1, 0.4, 0.6, 2.2, 3.9, 4.2, 9], requires_grad=True)
    values = neuron(membrane)
    values.sum().backward()
    assert values.tolist() == [0, 0, 1, 2, 4, 4, 4]
    assert membrane.grad.tolist() == [0, 1, 1, 1, 1, 0, 0]
    assert neuron.stepped(torch.full((4, 1), 0.5)).flatten().tolist() == [1, 1, 0, 0]


def test_sdsa3_is_charged_for_its_projections_and_both_products():
    block = nn.SDSA3(64, window=4).eval()
    for branch, value in [(block.query, 1), (block.key, 7), (block.value, 0)]:
        torch.nn.init.zeros_(branch.norm.weight)
        torch.nn.init.constant_(branch.norm.bias, value)
    projections, products = 3 * (16 * 64 * 64) * 2, 16 * 64 * 32 * (1 + 3)  # The last projection reads only zeros.
    assert nn.attention_accumulates(block, torch.full((2, 64, 4, 4), 3.0)) == projections + products
