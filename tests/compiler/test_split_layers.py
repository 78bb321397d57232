"""How layers are cut into passes. The instructions are run on plain buffers and held to the interpreter."""

import numpy as np
import pytest

from spikedet.compiler.schedule import schedule
from spikedet.sim.ports import encode_inputs
from spikedet.spec import isa
from spikedet.spec.network import Layer, Tensor, Term
from spikedet.spec.target import Target
from tests.machine import execute
from tests.networks import network_of, random_inputs
from tests.reference import interpret


def convolution(shape, outputs, size, *, most_weight=127, depthwise=False, shortcut=False, **geometry):
    """A layer of this size, on a source of this height, width and number of channels."""
    rng, zeros = np.random.default_rng(0), np.zeros(outputs, np.uint8)
    source, kernel = Tensor("in", *shape, 15), geometry.get("kernel", (1, 1))
    weights = rng.integers(-most_weight, most_weight + 1, (outputs, 1 if depthwise else shape[2], *kernel), np.int8)
    terms = [Term(source, weights, zeros, groups=outputs if depthwise else 1, **geometry)]
    if shortcut:
        terms.append(Term(source, np.ones((outputs, 1, 1, 1), np.int8), zeros + 9, groups=outputs, synaptic=False))
    return Layer("out", Tensor("out", *size, outputs, 255), size, tuple(terms), np.full(outputs, 2**13), zeros + 6)


def computes(layer):
    """The fields of the layer's COMPUTEs, once it is known that they give the right values."""
    network, target = network_of(layer), Target()
    scheduled, inputs = schedule(network, target), encode_inputs(network, random_inputs(network, 0))
    expected = interpret(network, inputs)[0][layer.output]
    assert len(np.unique(expected)) > 2
    np.testing.assert_array_equal(execute(scheduled, target, inputs)[layer.output], expected)
    fields = isa.decode(isa.COMPUTE, scheduled.instructions)
    return {name: column[fields["op"] == isa.Op.COMPUTE].tolist() for name, column in fields.items()}, scheduled


@pytest.mark.parametrize(
    ("outputs", "widths", "ports"), [(5, [5], [8]), (32, [32], [4]), (96, [64, 32], [2, 4]), (250, [128, 122], [1, 1])]
)
def test_the_shape_suits_the_outputs(outputs, widths, ports):
    fields, _ = computes(convolution((1, 3, 8), outputs, (1, 3)))
    assert (fields["width"], [1 << bits for bits in fields["port_bits"]]) == (widths, ports)


def test_a_shortcut_needs_no_pass():
    fields, _ = computes(convolution((1, 5, 32), 32, (1, 5), shortcut=True))
    assert fields["has_shortcut"] == [1]


def test_weights_of_four_bits_take_half_the_room():
    headers = 32 * isa.HEADER.itemsize
    sizes = [computes(convolution((1, 5, 64), 32, (1, 5), most_weight=most))[1].weights.size for most in (127, 7)]
    assert sizes == [headers + 64 * 32, headers + 64 * 32 // 2]


BEYOND_THE_FIELDS = {
    "a long stride down": convolution((81, 2, 4), 4, (3, 2), stride=(40, 1)),
    "a long stride across": convolution((1, 601, 64), 4, (1, 3), stride=(1, 300)),
    "a wide dilation": convolution((42, 302, 64), 4, (2, 2), kernel=(2, 2), dilation=(40, 300)),
    "many taps": convolution((70, 70, 4), 4, (2, 2), kernel=(69, 69), depthwise=True, most_weight=1),
    "many words": convolution((1, 3, 1000), 4, (1, 3), most_weight=9),
    "a long row": convolution((1, 2100, 2), 2, (1, 2100)),
    "many rows": convolution((2100, 1, 2), 2, (2100, 1)),
}


@pytest.mark.parametrize("name", BEYOND_THE_FIELDS)
def test_what_one_instruction_cannot_describe_takes_several(name):
    assert len(computes(BEYOND_THE_FIELDS[name])[0]["op"]) > 1
