"""A block of your own, from PyTorch to the RTL: train a detector made of it, compile it, and run it on both back ends.

python examples/own_block.py DATA IMAGE -o runs/own
"""

import argparse
from pathlib import Path

import torch
from torch import nn

import spikedet
from spikedet.nn import DetectionHead, SpikingConv


class TwoKernels(nn.Module):
    """The new block: a small and a large depthwise kernel side by side, mixed and added to the input."""

    def __init__(self, channels):
        super().__init__()
        self.branches = nn.ModuleList(SpikingConv(channels, channels, k, groups=channels, window=4) for k in (3, 7))
        self.mix = SpikingConv(2 * channels, channels, window=4)

    def forward(self, spikes):
        return self.mix(torch.cat([branch(spikes) for branch in self.branches], 1), shortcut=spikes)


class Detector(nn.Module):
    def __init__(self, classes):
        super().__init__()
        downs = [SpikingConv(inputs, outputs, 3, 2, window=4) for inputs, outputs in [(1, 8), (8, 16), (16, 32)]]
        self.body = nn.Sequential(*downs, TwoKernels(32))
        self.head = DetectionHead([32], [8], classes, light=True, window=4)

    def forward(self, pixels):
        return self.head([self.body(pixels)])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("image")
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("--classes", type=int, default=1, help="how many DATA has")
parser.add_argument("--epochs", type=int, default=3)
arguments = parser.parse_args()

torch.manual_seed(0)
recipe = {"preset": "laptop", "channels": 1, "epochs": arguments.epochs, "spike_budget": 0.3}
trained = spikedet.train(arguments.data, arguments.output, model=Detector(arguments.classes), **recipe)
program = arguments.output / "model.spk"
spikedet.compile(trained.onnx, program)
for backend in ("sim", "rtl"):
    (frame,) = spikedet.run(program, arguments.image, backend=backend).frames
    cycles, accumulates = frame.figures["cycles"], frame.figures["ac_ops"]
    print(f"{backend}: {len(frame.detections)} objects, {cycles} cycles, {accumulates} accumulates")
