"""Layers of the shipped model, on the spikes of a real image, through the Verilog of the default core."""

from dataclasses import replace
from importlib.resources import files

import numpy as np

import spikedet
from spikedet.runtime.loop import frames_of
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.spec import isa
from spikedet.spec.host import Host
from spikedet.spec.network import Layer, Network, Term
from spikedet.sw.sources.opening import open_inputs
from tests.hw.programs import program_for
from tests.networks import network_of
from tests.reference import interpret

SIDE = 5  # of the window of positions that is run


def one_of_each_kind(network):
    """The first layer of each kernel, stride and number of outputs, among those that convolve one tensor."""
    kinds = {}
    for layer in network.layers:
        term, *others = layer.terms
        if term.synaptic and term.source.height > 2 * SIDE and not (others or layer.gate):
            kinds.setdefault((term.kernel, term.stride, layer.channels), layer)
    return list(kinds.values())


def excerpt(layer, spikes):
    """A network of this layer on the busiest window of its input, and that window.

    A copy stands before the layer, since the host's own tensors are never packed.
    """
    (term,) = layer.terms
    busiest = np.unravel_index(spikes.sum(axis=2).argmax(), spikes.shape[:2])
    sides = [SIDE * stride for stride in term.stride]
    starts = [
        np.clip(at - side // 2, 0, size - side) for at, side, size in zip(busiest, sides, spikes.shape, strict=False)
    ]
    window = spikes[starts[0] :, starts[1] :][: sides[0], : sides[1]]
    source = replace(term.source, height=sides[0], width=sides[1])
    output = replace(layer.output, height=SIDE, width=SIDE, channels=layer.channels)
    alone = replace(layer, output=output, size=(SIDE, SIDE), terms=(replace(term, source=source),), first_channel=0)
    ones, zeros = np.ones((source.channels, 1, 1, 1), np.int8), np.zeros(source.channels, np.uint8)
    given = Term(replace(source, name="window"), ones, zeros, groups=source.channels, synaptic=False)
    copy = Layer("copy", source, tuple(sides), (given,), zeros.astype(np.int64), zeros)
    return Network(network_of(copy).inputs, (copy, alone), network_of(alone).outputs), window


def test_real_layers_give_the_simulators_values_and_cycles(shared_data):
    shipped = spikedet.compile(files("spikedet.sw") / "pretrained" / "ssdd.onnx").program
    (port,), shapes = shipped.network.inputs, set()
    image = min((shared_data / "ssdd" / "images" / "val").iterdir())
    frame = next(frames_of(open_inputs(image, Host.from_json(shipped.host)), port.shape[1:]))
    tensors = Simulator(shipped).run({port.name: frame}, trace=True).tensors
    for layer in one_of_each_kind(shipped.network):
        network, window = excerpt(layer, tensors[layer.terms[0].source])
        program, output = program_for(network, shipped.target), network.outputs[0]
        result = RtlSimulator(program, quick=True).run({"window": window.transpose(2, 0, 1)})  # raises on a difference
        expected = interpret(network, {network.inputs[0].tensor: window})[0][output.tensor]
        np.testing.assert_array_equal(result.outputs[output.name][0], expected.transpose(2, 0, 1))
        fields = isa.decode(isa.COMPUTE, program.schedule.instructions)
        shapes |= set(fields["port_bits"][(fields["op"] == isa.Op.COMPUTE) & (fields["lanewise"] == 0)].tolist())
    assert len(shapes) >= 3
