import pytest
import torch
import torch.nn.functional as F
from torch import nn

from spikedet.nn import DSSA, SpikeDet
from spikedet.support.errors import SpikedetError


@pytest.mark.parametrize(("scale", "published"), [("s", 9.5e6), ("m", 21.8e6), ("l", 31.8e6), ("x", 71.0e6)])
def test_parameter_counts_are_the_papers(scale, published):
    with torch.device("meta"):
        network = SpikeDet(scale)
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(published, rel=0.01)


@pytest.mark.parametrize(
    ("scale", "strides", "bins"), [("t", [8, 16], 12), ("n", [8, 16, 32], 16), ("l", [8, 16, 32], 16)]
)
def test_every_synapse_after_the_stem_reads_spikes(scale, strides, bins):
    torch.manual_seed(0)
    network, inputs = SpikeDet(scale, classes=5, channels=1, window=3), []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0].flatten()))
    with torch.no_grad():
        outputs = network(torch.rand(2, 1, 32, 64))
    assert [output.shape for output in outputs] == [(2, n, 32 // s, 64 // s) for s in strides for n in (4 * bins, 5)]
    assert {0, 1, 2} <= set(torch.cat(inputs[1:]).unique().tolist()) <= set(range(8))


@pytest.mark.parametrize("scale", ["p", "t", "m"])
def test_half_the_width_has_about_a_quarter_of_the_weights(scale):
    with torch.device("meta"):
        whole, half = (sum(map(torch.numel, SpikeDet(scale, 1, width=width).parameters())) for width in (1, 0.5))
    assert half / whole == pytest.approx(0.25, abs=0.02)


def test_an_unknown_scale_is_refused():
    with pytest.raises(SpikedetError, match="Choose t, n, s"):
        SpikeDet("q")


@pytest.mark.parametrize("choice", [{"attention": "softmax"}, {"pooling": "avg"}])
def test_an_unknown_attention_or_pooling_is_refused(choice):
    with pytest.raises(SpikedetError, match="There is no"):
        SpikeDet("t", **choice)


@pytest.mark.parametrize("variant", ["full", "no_global", "no_local", "with_key"])
@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_dssa_follows_the_papers_equations(variant, pooling):
    torch.manual_seed(0)
    attention = DSSA(8, variant, pooling).double()
    weights = {name: value.detach() for name, value in attention.named_parameters()}
    spikes = torch.randint(4, (6, 8, 3, 3)).double() * torch.randint(3, (6, 8, 1, 1))

    def te(membrane):
        return (membrane + 0.5).floor().clamp(0, 255)

    def normed(values, name, **options):
        summed = F.conv2d(values, weights[f"{name}.conv.weight"], **options)
        return F.batch_norm(summed, None, None, training=True, eps=1e-3)

    query, value = te(normed(spikes, "query")), te(normed(spikes, "value"))
    if variant == "with_key":
        query = te(query * te(normed(spikes, "key")))
    gate = 0
    if variant != "no_global":
        pooled = te(query.sum((2, 3), keepdim=True) / (9 if pooling == "mean" else 1))
        gate = F.conv2d(te(normed(pooled, "mixer.squeeze")), weights["mixer.expand.weight"])
    if variant != "no_local":
        gate = gate + normed(query, "amplifier", padding=2, groups=8)
    assert te(gate * value).any()
    assert torch.equal(attention(spikes), te(spikes + normed(te(gate * value), "project")))
