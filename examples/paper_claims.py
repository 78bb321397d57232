"""The paper's Tables 3 and 4 at a small scale: train each variant with several seeds, and print it beside the paper.

    python examples/paper_claims.py DATA -o runs/claims

It trains scale t on 128² crops of grey images at 256², which takes about two minutes of one core for each run on SSDD.
Run it again to carry on where it stopped.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import torch

import spikedet
from spikedet.nn import LIF, SpikeDet, StreamingTELIF, TimeStepped, replace_neurons

RECIPE = {"preset": "laptop", "channels": 1, "size": 256, "crop": 128, "overhead": True, "validations": 1}
# The changes to the recipe, and the paper's mAP50:95 for SpikeDet-S on COCO.
VARIANTS = {
    "relu": ({"neuron": "relu"}, None),
    "lif-4": ({"stepping": LIF, "window": 4}, 31.0),
    "streaming-4": ({"stepping": StreamingTELIF, "window": 4}, None),
    "telif-3": ({"window": 3}, None),
    "telif-4": ({"window": 4}, 44.2),
    "telif-8": ({"window": 8}, 44.9),
    "telif-10": ({"window": 10}, 44.9),
    "no-global-mixer": ({"window": 8, "attention": "no_global"}, 44.4),
    "no-local-amplifier": ({"window": 8, "attention": "no_local"}, 44.4),
    "with-key": ({"window": 8, "attention": "with_key"}, 44.7),
    "sdsa1": ({"window": 8, "attention": "sdsa1"}, 41.5),
    "sdsa3": ({"window": 8, "attention": "sdsa3"}, 44.2),
    "qkta": ({"window": 8, "attention": "qkta"}, 44.1),
    "qkca": ({"window": 8, "attention": "qkca"}, 43.9),
    "ilif-4": ({"neuron": "ilif", "window": 4}, None),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--classes", type=int, default=1, help="how many DATA has")
arguments = parser.parse_args()


def score(folder, seed, stepping=None, **changes):
    model = "t"
    if stepping:
        torch.manual_seed(seed)
        window = changes.pop("window")
        model = replace_neurons(SpikeDet("t", arguments.classes, 1), partial(stepping, window))
        model = TimeStepped(model, window, weighted=stepping is StreamingTELIF)
    recipe = RECIPE | {"epochs": arguments.epochs, "seed": seed} | changes
    return 100 * spikedet.train(arguments.data, folder, model=model, **recipe).history[-1].map50_95


print(f"{'mAP50:95':20} {'mean':>6} {'lowest':>7} {'highest':>8} {'paper':>6}")
for name in arguments.only:
    changes, published = VARIANTS[name]
    scores = [score(arguments.output / f"{name}-{seed}", seed, **changes) for seed in range(arguments.seeds)]
    print(f"{name:20} {statistics.mean(scores):6.1f} {min(scores):7.1f} {max(scores):8.1f} {published or '':>6}")
