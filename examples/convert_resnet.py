"""Fine-tune a pretrained ResNet-18 on a folder of classes, turn it into TE-LIF, and fine-tune that under a budget.

pip install timm
python examples/convert_resnet.py imagenette -o runs/resnet
"""

import argparse
import random
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torch import nn

import spikedet
from spikedet.nn import convert_relu

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("--classes", type=int, default=10, help="how many DATA has")
parser.add_argument("--relu-epochs", type=int, default=8)
parser.add_argument("--epochs", type=int, default=8, help="after the conversion")
parser.add_argument("--spike-budget", type=float, default=0.65)
parser.add_argument("--weight-bits", type=int, default=4)
arguments = parser.parse_args()

torch.manual_seed(0)
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=arguments.classes)
mean, std = resnet.pretrained_cfg["mean"], resnet.pretrained_cfg["std"]


class Normalise(nn.Module):
    def forward(self, pixels):
        return (pixels - pixels.new_tensor(mean).view(3, 1, 1)) / pixels.new_tensor(std).view(3, 1, 1)


recipe = {"epochs": arguments.relu_epochs, "channels": 3, "optimizer": "adamw", "learning_rate": 0.0005}
recipe |= {"first_side": 1, "randaugment": 0, "erasing": 0, "warmup_epochs": 0, "validations": 1}
relu = spikedet.train(arguments.data, arguments.output / "relu", model=nn.Sequential(Normalise(), resnet), **recipe)
print(f"ReLU, before the conversion: top-1 {100 * relu.scores['top1']:.1f}")

files = random.Random(0).sample(sorted(arguments.data.glob("train/*/*")), 48)
images = [cv2.resize(cv2.imread(str(file))[..., ::-1], relu.choices["frame"]) for file in files]
frames = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
spiking = convert_relu(resnet.cpu(), frames, window=4, mean=mean, std=std)

recipe |= {"epochs": arguments.epochs}
# Thresholds have far to move, and `gain` multiplies their learning rate.
lean = {"spike_budget": arguments.spike_budget, "gain": 15}
# On small images the last layers wait for their weights, and narrow weights arrive sooner.
lean |= {"weight_bits": arguments.weight_bits}
trained = spikedet.train(arguments.data, arguments.output / "telif", model=spiking, **recipe, **lean)
program = spikedet.compile(trained.onnx, arguments.output / "model.spk").program
scored = spikedet.eval(program, arguments.data).to_json()
print(
    f"TE-LIF, compiled: top-1 {100 * scored['top1']:.1f}, {scored['ac_ops'] / scored['dense_macs']:.2f} accumulates "
    f"a MAC, {scored['cycles']:,.0f} cycles against {scored['dense_macs'] / program.target.lanes:,.0f} on a dense array"
)

twin = spikedet.train(arguments.data, arguments.output / "twin", model=nn.Sequential(Normalise(), resnet), **recipe)
print(f"ReLU, trained for as long as TE-LIF: top-1 {100 * twin.scores['top1']:.1f}")
