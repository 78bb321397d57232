"""What a ship detector owes to its attention, to voting and to each level of its head, on SSDD's `val` split.

    python benchmarks/attention_worth.py ssdd/data.yaml ships runs/n/model.safetensors

The inshore images are model-labelled: they are those in which land or a harbour can be seen.
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import replace

from torch import nn

from spikedet.nn import DSSA
from spikedet.runtime.evaluation import validate
from spikedet.sw.data import load_dataset
from spikedet.sw.nn.budget import mean_set_bits
from spikedet.sw.training.checkpoint import open_checkpoint, with_numpy

INSHORE = {11, 21, 31, 221, 231, 241, 251, 351, 641, 731, 741, 751, 761, 1031, 1041, 1071, 1081, 1091, 1101, 1111, 1151}


def score(network, description, dataset):
    figures = validate(*with_numpy(network, description), dataset).figures
    return f"{100 * figures['map50']:.1f}, {100 * figures['map50_95']:.1f}"


def scores(network, description, dataset):
    inshore = tuple(sample for sample in dataset.val if int(sample.path.stem) in INSHORE)
    return " | ".join(score(network, description, each) for each in (dataset, replace(dataset, val=inshore)))


def without_voting(description):
    head = description.host.head.model_copy(update={"voting": False})
    return description.model_copy(update={"host": description.host.model_copy(update={"head": head})})


def report(name, dataset):
    checkpoint = open_checkpoint(name)
    network, rates = checkpoint.network(), defaultdict(list)
    for level in network.head:
        level.register_forward_pre_hook(lambda level, inputs: rates[level].append(mean_set_bits(inputs[0])))
    whole = scores(network, checkpoint.description, dataset)
    plain = score(network, without_voting(checkpoint.description), dataset)
    firing = ", ".join(f"{statistics.mean(each[: len(dataset.val)]):.3f}" for each in rates.values())
    for attention in (module for module in network.modules() if isinstance(module, DSSA)):
        for parameter in attention.project.norm.parameters():
            nn.init.zeros_(parameter)
    zeroed = scores(network, checkpoint.description, dataset)
    print(f"| {name} | {whole} | {zeroed} | {plain} | {firing} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("checkpoints", nargs="+")
    arguments = parser.parse_args()
    columns = "All | Inshore | All, DSSA zeroed | Inshore, DSSA zeroed | All, plain NMS | Spikes a value, by level"
    print(f"| mAP50, mAP50:95 | {columns} |\n" + "|---" * 7 + "|")
    for name in arguments.checkpoints:
        report(name, load_dataset(arguments.data))


if __name__ == "__main__":
    main()
