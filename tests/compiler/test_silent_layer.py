import numpy as np
import torch
from torch import nn

import spikedet
from spikedet.nn import DSSA, LIF, SpikingConv, TimeStepped, replace_neurons
from spikedet.sim.simulator import Simulator


def test_a_layer_that_is_zero_on_every_frame_is_not_refused_for_its_rounding():
    torch.manual_seed(0)
    stem, attention = SpikingConv(1, 32, 3), DSSA(32)
    nn.init.constant_(stem.norm.weight, 8)
    nn.init.constant_(attention.mixer.squeeze.norm.bias, -0.5)  # No frame wakes it, though some input could.
    network = TimeStepped(replace_neurons(nn.Sequential(stem, attention), lambda: LIF(2)), 2).eval()
    frames = torch.randint(256, (4, 1, 1, 8, 8)) / 255
    program = spikedet.compile(network, size=(8, 8), calibrate=list(frames.numpy())).program
    (ours,) = Simulator(program).run({program.network.inputs[0].name: frames[0].numpy()}).outputs.values()
    with torch.no_grad():
        assert np.mean(ours == network(frames[0]).numpy()) > 0.95
