"""Layers of the shipped model, on the spikes of a real image, through the Verilog of the PE and of the neuron."""

from dataclasses import replace
from importlib.resources import files

import numpy as np

import spikedet
from spikedet.runtime.loop import frames_of
from spikedet.sim.simulator import Simulator
from spikedet.spec import isa, timing
from spikedet.spec.host import Host
from spikedet.spec.network import Network, Port
from spikedet.sw.sources.opening import open_inputs
from tests.hw.pe_driver import Pass, run_neuron, run_pe
from tests.hw.programs import program_for
from tests.stepping import words

SIDE = 5  # of the window of positions that is run


def one_of_each_kind(network, target):
    """The first single-pass layer of each kernel, stride and way of connecting."""
    kinds = {}
    for layer in network.layers:
        term, *others = layer.terms
        plain = not (others or layer.gate or layer.maximum) and layer.output.value_bytes == term.source.value_bytes == 1
        if plain and term.synaptic and (term.groups == 1 or term.depthwise):
            kinds.setdefault((term.kernel, term.stride, term.depthwise, term.source.channels == 1), layer)
    return [first_outputs(layer, min(layer.channels, target.columns)) for layer in kinds.values()]


def first_outputs(layer, count):
    (term,) = layer.terms
    term = replace(term, weights=term.weights[:count], shifts=term.shifts[:count], groups=min(term.groups, count))
    return replace(layer, terms=(term,), bias=layer.bias[:count], shifts=layer.shifts[:count])


def excerpt(layer, spikes, target):
    """A program of just this layer on the busiest window of its input, and that window."""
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
    alone = replace(alone, origin=(0, 0), step=(1, 1))
    return program_for(Network((integer_port(source),), (alone,), (integer_port(output),)), target), window


def integer_port(tensor):
    ones = np.ones(tensor.channels, np.float32)
    return Port(tensor.name, (1, tensor.channels, tensor.height, tensor.width), tensor, ones, 0 * ones)


def only_compute(program):
    fields = isa.decode(isa.COMPUTE, program.schedule.instructions)
    (index,) = np.flatnonzero(fields["op"] == isa.Op.COMPUTE)
    return index, {name: int(column[index]) for name, column in fields.items()}


def as_pass(program, window):
    target, (_, op) = program.target, only_compute(program)
    rows = window.reshape(len(window), -1).tolist()
    read = [list(words(target, op, rows, y, x)) for y, x in np.ndindex(SIDE, SIDE)]
    padded = [
        [
            [op["pad"] if byte is None else byte for byte in word] + [0] * (target.columns - len(word))
            for word in position
        ]
        for position in read
    ]
    steps = ([target.columns // target.ports] * (op["words"] - 1) + [op["tail_lines"]]) * (op["taps_y"] * op["taps_x"])
    lines = np.cumsum([isa.header_lines(target.ports), *steps[:-1]]).tolist()
    pace = op["width"], op["firing_cycles"], op["word_beats"] * op["lanewise"]
    return Pass(program.schedule.weights.view(np.int8), np.array(padded, np.uint8), lines, *pace)


def test_real_layers_give_the_simulators_values_and_cycles(tmp_path, shared_data):
    shipped = spikedet.compile(files("spikedet.sw") / "pretrained" / "ssdd.onnx").program
    target, (port,) = shipped.target, shipped.network.inputs
    image = min((shared_data / "ssdd" / "images" / "val").iterdir())
    frame = next(frames_of(open_inputs(image, Host.from_json(shipped.host)), port.shape[1:]))
    tensors = Simulator(shipped).run({port.name: frame}, trace=True).tensors
    excerpts = [
        excerpt(each, tensors[each.terms[0].source], target) for each in one_of_each_kind(shipped.network, target)
    ]
    assert len(excerpts) >= 4

    outcomes = run_pe(tmp_path, target, [as_pass(*each) for each in excerpts])
    firings, expected = [], []
    for (program, window), outcome in zip(excerpts, outcomes, strict=True):
        (layer,), (index, op) = program.network.layers, only_compute(program)
        result = Simulator(program).run({layer.terms[0].source.name: window.transpose(2, 0, 1)}, trace=True)
        duration = result.issue_cycles[index + 1] - result.issue_cycles[index]
        assert outcome.cycles == duration - timing.compute_overhead(target) - op["firing_cycles"]
        assert outcome.accumulates == result.counts.ac_ops.sum() > 0
        membranes = layer.bias + (outcome.sums << layer.terms[0].shifts)
        firings.append(
            (layer.output.ceiling, list(zip(membranes.ravel(), np.tile(layer.shifts, SIDE**2), strict=True)))
        )
        expected.append(result.tensors[layer.output].ravel().tolist())
    assert all(map(any, expected))
    assert run_neuron(tmp_path, target.accumulator_bits, firings) == expected
