from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler.upsampling import read_through_upsampling
from spikedet.spec.network import Layer, Network, Tensor, Term
from tests.networks import network_of
from tests.reference import interpret

RNG = np.random.default_rng(0)
SMALL, FINE, OUTPUT = Tensor("small", 3, 2, 4, 15), Tensor("fine", 6, 6, 4, 15), Tensor("out", 6, 6, 4, 255)
ZEROS = np.zeros(4, np.uint8)


def neck(kernel=1, copy_weight=1):
    """A convolution of an upsampled tensor, plus a padded one of a tensor that has the larger size already."""
    large = replace(FINE, name="large")
    copy = Term(SMALL, np.full((4, 1, 1, 1), copy_weight, np.int8), ZEROS, groups=4, synaptic=False)
    phases = [
        Layer("up", large, (3, 2), (copy,), np.zeros(4, int), ZEROS, origin=at, step=(2, 3)) for at in np.ndindex(2, 3)
    ]
    terms = tuple(
        Term(source, RNG.integers(-9, 20, (4, 4, side, side), np.int8), ZEROS, (side, side), origin=(-(side // 2),) * 2)
        for source, side in ((large, kernel), (FINE, 3))
    )
    reader = Layer("join", OUTPUT, (6, 6), terms, np.arange(4), ZEROS + 4, dense_macs=1001)
    inputs = network_of(phases[0]).inputs + network_of(reader).inputs[1:]
    return Network(inputs, (*phases, reader), network_of(reader).outputs)


def test_a_pointwise_reader_needs_no_copies():
    network = neck()
    rewritten = read_through_upsampling(network)
    assert rewritten.layer_names == ("join",)
    assert sum(layer.dense_macs for layer in rewritten.layers) == 1001
    inputs = {each: RNG.integers(16, size=(each.height, each.width, 4)) for each in (SMALL, FINE)}
    expected = interpret(network, inputs)[0][OUTPUT]
    assert len(np.unique(expected)) > 20
    np.testing.assert_array_equal(interpret(rewritten, inputs)[0][OUTPUT], expected)


@pytest.mark.parametrize("keys", [{"kernel": 3}, {"copy_weight": 2}])
def test_other_upsamplings_stay(keys):
    network = neck(**keys)
    assert read_through_upsampling(network).layers == network.layers
