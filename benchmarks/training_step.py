"""The time of a training step: TE-LIF against its ReLU twin, and against stepping through T=8 with backpropagation.

python benchmarks/training_step.py DATA [--model n]
"""

import argparse
import statistics
import time

import torch
from lightning.fabric import Fabric
from torch import nn

from spikedet.nn import SpikeDet, StreamingTELIF, TimeStepped, replace_neurons
from spikedet.sw.data import load_dataset
from spikedet.sw.tasks.detection.task import DetectionTask
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.devices import best_precision, keep_freed_memory
from spikedet.sw.training.framing import choose_framing
from spikedet.sw.training.recipes import make_recipe
from spikedet.sw.training.trainer import Trainer

WINDOW = 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--model", default="t")
parser.add_argument("--steps", type=int, default=7)
parser.add_argument("--precision", default=best_precision("cpu"), choices=["32-true", "bf16-mixed"])
arguments = parser.parse_args()

keep_freed_memory()
dataset = load_dataset(arguments.data, ["train"])
samples = dataset.train[:200]


def trainer(neuron=None, stepped=False, spike_budget=0):
    recipe = make_recipe("laptop", spike_budget=spike_budget)
    framing = choose_framing(samples, recipe)
    torch.manual_seed(0)
    network = SpikeDet(arguments.model, len(dataset.names), framing.shape[0], window=WINDOW)
    network = replace_neurons(network, neuron) if neuron else network
    network = TimeStepped(network, WINDOW, weighted=True) if stepped else network
    return Trainer(
        Fabric(accelerator="cpu", precision=arguments.precision),
        network,
        Pictures(samples, recipe, framing),
        DetectionTask,
    )


trainers = {
    "ReLU twin": trainer(lambda: nn.ReLU(inplace=True)),
    "TE-LIF": trainer(),
    "TE-LIF with a spike budget": trainer(spike_budget=0.15),
    "stepped through T=8": trainer(lambda: StreamingTELIF(WINDOW), stepped=True),
}
seconds = {name: [] for name in [*trainers, "loading a batch"]}
for step in range(arguments.steps + 1):  # in turns, so that all share any noise; the first turn warms up
    started = time.process_time()
    pixels, targets = next(trainers["TE-LIF"].batches.of_steps(range(step, step + 1)))
    seconds["loading a batch"].append(time.process_time() - started)
    for name, each in trainers.items():
        started = time.process_time()
        each.learn(pixels, targets, step)
        each.update(step)
        seconds[name].append(time.process_time() - started)

medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
print(f"Scale {arguments.model}, batches of {tuple(pixels.shape)}, {torch.get_num_threads()} threads, CPU time")
for name, median in medians.items():
    print(f"{name:28} {median * 1000:7.0f} ms {median / medians['ReLU twin']:6.2f} × ReLU")
