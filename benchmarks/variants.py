"""Train variants of one network alike, compile them, and score them on `val`: a row of a table for each.

    python benchmarks/variants.py imagenette runs/imagenette neuron=telif neuron=relu --set epochs=20
    python benchmarks/variants.py ncars runs/ncars front_end=counts front_end=sda --noise random still

A variant is keys of the recipe, joined by commas. What the folder already holds is kept, so a stopped run carries on.
"""

import argparse
import json
import re
import statistics
import time
from pathlib import Path

import spikedet

INT8_WINDOW = 7  # A ReLU twin then has int8 weights and activations throughout, as the int8 arrays need.

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("folder", type=Path)
parser.add_argument("variants", nargs="+")
parser.add_argument("--set", nargs="+", default=[], help="keys for every variant")
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--noise", nargs="+", default=[], help="kinds of noise to score recordings under, too")
parser.add_argument("--noise-level", type=float, default=1)
arguments = parser.parse_args()


def kept(file, make):
    if not file.exists():
        make(file)
    return json.loads(file.read_text())


def measure(variant, seed):
    run = arguments.folder / re.sub(r"[/:\\]", "_", f"{variant}-{seed}")
    keys = dict(key.split("=") for key in [*arguments.set, *variant.split(",")])
    keys = {key: int(value) if value.isdecimal() else value for key, value in keys.items()}

    arguments.folder.mkdir(parents=True, exist_ok=True)
    asked = {"data": str(Path(arguments.data).resolve()), **keys}
    if kept(run.with_name(f"{run.name}.json"), lambda file: file.write_text(json.dumps(asked))) != asked:
        raise SystemExit(f"{run} was trained with other data or keys. Give another folder.")

    def train(file):
        started = time.process_time()
        spikedet.train(arguments.data, run, seed=seed, **{"validations": 1} | keys)
        file.write_text(json.dumps(time.process_time() - started))

    seconds, model = kept(run / "cpu_seconds.json", train), run / "model.spk"
    is_twin = keys.get("neuron") == "relu"
    if keys.get("attention") == "sdsa3":  # It does not compile.
        model = run / "model.onnx"
    elif not model.exists():
        spikedet.compile(run / "model.onnx", model, calibrate=arguments.data, window=INT8_WINDOW if is_twin else 8)

    def score(name, **options):
        return kept(run / f"{name}.json", lambda file: spikedet.eval(model, arguments.data, json=file, **options))

    level = arguments.noise_level
    noisy = [score(f"{kind}-{level}", noise=kind, noise_level=level) for kind in arguments.noise]
    return seconds, score("clean"), *noisy


def accuracy(results):
    scores = [100 * next(each[key] for key in ("top1", "miou", "map50_95") if key in each) for each in results]
    return f"{statistics.mean(scores):.1f}" + (f" ({min(scores):.1f} to {max(scores):.1f})" if scores[1:] else "")


def mean_of(results, *keys, form=".4f"):
    for key in keys:
        results = [each[key] for each in results if each.get(key) is not None]
    return format(statistics.mean(results), form) if results else ""


costs = ["Cycles", "`paper` mJ", "`total` mJ", "Dense int8 mJ", "Sparse int8 mJ", "Front end, mJ"]
headings = ["Variant", "CPU seconds", "Clean", *arguments.noise, *costs]
print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
for variant in arguments.variants:
    seconds, clean, *noisy = zip(*(measure(variant, seed) for seed in range(arguments.seeds)), strict=True)
    cells = [variant, f"{statistics.mean(seconds):.0f}", *map(accuracy, [clean, *noisy])]
    cells.append(mean_of(clean, "cycles", form=",.0f"))
    cells += [mean_of(clean, "energy_mj", key) for key in ("paper", "total", "dense_int8_total", "sparse_int8_total")]
    print("|", " | ".join([*cells, mean_of(clean, "front_end_cost", "energy_mj")]), "|", flush=True)
