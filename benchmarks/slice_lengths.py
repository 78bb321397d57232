"""Figure 2 of SDA's supplement: train SDA-MTF at several lengths of a slice, and score each model at every length.

python benchmarks/slice_lengths.py DATA FOLDER [KEY=VALUE...]

The window stays the same. In 240 ms, the slices below are 30 to 6 ms long.
"""

import argparse
from pathlib import Path

import spikedet

TRAINED, SCORED = (8, 12, 16, 20), (8, 12, 16, 20, 24, 32, 40)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("folder")
parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="keys of the recipe")
arguments = parser.parse_args()
data, folder, changes = arguments.data, arguments.folder, arguments.keys
keys = {key: int(value) if value.isdecimal() else value for key, value in (each.split("=") for each in changes)}
print("| Trained with |", " | ".join(f"{slices} slices" for slices in SCORED), "|\n" + "|---" * (1 + len(SCORED)) + "|")
for trained in TRAINED:
    model = spikedet.train(data, Path(folder, str(trained)), front_end="sda-mtf", slices=trained, **keys).checkpoint
    results = (spikedet.eval(model, data, slicing={"slices": slices}).to_json() for slices in SCORED)
    scores = (f"{100 * each.get('top1', each.get('map50_95')):.1f}" for each in results)
    print(f"| {trained} |", " | ".join(scores), "|", flush=True)
