"""Counts the cycles of LIF networks of four steps, beside those of their convolutions alone.

python benchmarks/lif_cycles.py

The convolutions alone are the same layers with no membrane. Each runs by itself, on the very spikes that it meets in
the network, and its waits for memory are left out. The network's own figure leaves nothing out.
"""

from dataclasses import replace

import numpy as np
import torch
from spikingjelly.activation_based import functional, layer, neuron
from torch import nn

import spikedet
from spikedet.compiler.schedule import schedule
from spikedet.sim.simulator import Simulator
from spikedet.spec.network import Layer, Network, Port, Term
from spikedet.spec.program import Program

STEPS = 4
CASES = [  # widths, side, time constant, and whether the input is a still image
    ((16, 32, 32), 32, 2.0, True),
    ((16, 32, 32), 32, 2.0, False),
    ((32, 64, 64, 128), 64, 2.0, True),
    ((32, 64, 64, 128), 64, 2.0, False),
    ((32, 64, 64, 128), 64, 10.0, True),
]


class Chain(nn.Module):
    def __init__(self, widths, tau, still):
        super().__init__()
        blocks = []
        for index, (inputs, outputs) in enumerate(zip((3, *widths), widths, strict=False)):
            blocks += [layer.Conv2d(inputs, outputs, 3, 1 + index % 2, 1), layer.BatchNorm2d(outputs, momentum=None)]
            blocks += [neuron.LIFNode(tau=tau, decay_input=False)]
        self.body, self.still = nn.Sequential(*blocks, layer.Conv2d(widths[-1], 16, 1)), still
        functional.set_step_mode(self.body, "m")

    def forward(self, x):
        functional.reset_net(self.body)
        return self.body(x.unsqueeze(0).repeat(STEPS, 1, 1, 1, 1) if self.still else x.transpose(0, 1)).sum(0)


def port(tensor):
    ones = np.ones(tensor.channels, np.float32)
    return Port(tensor.name, (1, tensor.channels, tensor.height, tensor.width), tensor, ones, 0 * ones)


def cycles_alone(layer, tensors, target):
    """A copy before and after it lets the layer read and write spikes as narrow as they are in the network."""
    sources = dict.fromkeys(term.source for term in layer.terms)
    output = replace(layer.output, name="output", height=layer.size[0], width=layer.size[1])
    given, taken = [replace(source, name=f"given {source.name}") for source in sources], replace(output, name="taken")
    alone = replace(layer, output=output, origin=(0, 0), step=(1, 1), carry=None)
    layers = (*map(copy, given, sources), alone, copy(output, taken))
    network = Network(tuple(map(port, given)), layers, (port(taken),))
    inputs = {each.name: tensors[source].transpose(2, 0, 1) for each, source in zip(given, sources, strict=True)}
    counts = Simulator(Program(network, target, schedule(network, target))).run(inputs).counts
    return (counts.cycles - counts.memory_cycles)[counts.names.index(layer.name)]


def copy(source, output):
    none = np.zeros(source.channels, np.uint8)
    term = Term(source, np.ones((source.channels, 1, 1, 1), np.int8), none, groups=source.channels)
    return Layer("copy", output, (source.height, source.width), (term,), none.astype(np.int64), none)


for widths, side, tau, still in CASES:
    torch.manual_seed(0)
    module = Chain(widths, tau, still)
    frames = torch.randint(0, 256, (4, *[STEPS] * (not still), 3, side, side)) / 255
    with torch.no_grad():
        module(frames)  # This sets the batch norms, so that every layer fires.
    program = spikedet.compile(module.eval(), calibrate=frames).program
    result = Simulator(program).run({program.network.inputs[0].name: frames[:1].numpy()}, trace=True)
    weighted = [each for each in program.network.layers if any(term.synaptic for term in each.terms)]
    alone = [cycles_alone(each, result.tensors, program.target) for each in weighted]
    cycles, every_step = result.counts.cycles.sum(), sum(alone) + still * (STEPS - 1) * alone[0]
    print(
        f"{widths} at {side}², τ = {tau:g}, {'a still image' if still else 'a sequence'}: {cycles:,} cycles,", end=" "
    )
    print(f"{cycles / every_step:.2f} times its convolutions'" + still * f" ({cycles / sum(alone):.2f} with one stem)")
