"""Trains one small classifier with LIF and with TE-LIF neurons, and runs each on the simulator.

python benchmarks/lif_against_telif.py DATA FOLDER

DATA has `train` and `val`, each with a folder for each class. FOLDER keeps the weights, so a second call only measures.
The published figures are on Imagenette (github.com/fastai/imagenette). The script needs SpikingJelly.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

import spikedet
from spikedet.nn import TELIF

SIDE, WIDTHS, STEPS, EPOCHS, BATCH = 32, (16, 32, 64), 4, 12, 64


def lif():
    return neuron.LIFNode(tau=2.0, decay_input=False, surrogate_function=surrogate.ATan(), detach_reset=True)


NEURONS = {"LIF, 4 steps": lif, "TE-LIF, 4 steps": lambda: TELIF(STEPS), "TE-LIF, 2 steps": lambda: TELIF(2)}


class Classifier(nn.Module):
    def __init__(self, make_neuron, classes):
        super().__init__()
        self.stepped = make_neuron is lif
        kit = layer if self.stepped else nn
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 3, 2, 1, bias=False), nn.BatchNorm2d(WIDTHS[0]))
        blocks = [make_neuron()]
        for inputs, outputs, stride in zip(WIDTHS, (*WIDTHS[1:], WIDTHS[-1]), (2, 1, 2), strict=True):
            blocks += [kit.Conv2d(inputs, outputs, 3, stride, 1, bias=False), kit.BatchNorm2d(outputs), make_neuron()]
        self.body = nn.Sequential(*blocks, kit.Flatten(), kit.Linear(WIDTHS[-1] * (SIDE // 8) ** 2, classes))
        if self.stepped:
            functional.set_step_mode(self.body, "m")

    def forward(self, images):
        current = self.stem(images)
        if not self.stepped:
            return self.body(current)
        functional.reset_net(self.body)
        return self.body(current.unsqueeze(0).repeat(STEPS, 1, 1, 1, 1)).mean(0)


def load(folder):
    files = [(file, label) for label, each in enumerate(sorted(folder.iterdir())) for file in sorted(each.iterdir())]
    images = [cv2.resize(cv2.imread(str(file)), (SIDE, SIDE), interpolation=cv2.INTER_AREA) for file, _ in files]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255, torch.tensor([label for _, label in files])


def train(network, images, labels):
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=EPOCHS * -(-len(images) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            moved = images[batch].roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3))
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                network(moved.flip(3) if torch.rand(1) < 0.5 else moved), labels[batch]
            ).backward()
            optimizer.step()
            schedule.step()


def measure(network, typical, images, labels, folder):
    with torch.no_grad():
        in_float = (network(images).argmax(1) == labels).float().mean()
    program = spikedet.compile(network, calibrate=typical).program
    figures = [frame.figures for frame in spikedet.run(program, images, outputs=folder / "outputs.npz").frames]
    (logits,) = np.load(folder / "outputs.npz").values()
    accumulates, cycles = (np.mean([each[key] for each in figures]) for key in ("ac_ops", "cycles"))
    paper, total = (1000 * np.mean([each["energy_mj"][key] for each in figures]) for key in ("paper", "total"))
    return (
        f"top-1 {in_float:.1%} in float and {(logits.argmax(1) == labels.numpy()).mean():.1%} on the core, "
        f"{accumulates:,.0f} accumulates, {cycles:,.0f} cycles, {paper:.2f} µJ as papers count, {total:.1f} µJ in total"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    data, folder = arguments.data, arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    training, validation = load(data / "train"), load(data / "val")
    networks = {}
    for name, make_neuron in NEURONS.items():
        torch.manual_seed(0)
        network, file = Classifier(make_neuron, int(training[1].max()) + 1), folder / f"{name}.pt"
        if not file.exists():
            train(network, *training)
            torch.save(network.state_dict(), file)
        network.load_state_dict(torch.load(file, weights_only=True))
        networks[name] = network.eval()
    for name, network in networks.items():
        print(f"{name}: {measure(network, training[0][::100], *validation, folder)}", flush=True)
