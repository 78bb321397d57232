"""Is spiking worth it? Train spiking detectors and their ReLU twins alike, and plot accuracy against energy.

    python examples/equal_accuracy.py ssdd/data.yaml -o runs/twins

Each twin is scored in int8, and priced on the better of the two int8 arrays. A stopped run carries on.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import spikedet

INT8_WINDOW = 7  # A twin then has int8 weights and activations throughout.
RECIPE = {"preset": "laptop", "model": "p", "native": True, "overhead": True, "validations": 1}
VARIANTS = {"relu": {}, "telif": {"spike_budget": 0.165}}
CURVES = {
    "TE-LIF on the spiking core": ("telif", lambda row: row["energy_mj"]["total"], "o-"),
    "TE-LIF on an int8 array": ("telif", lambda row: row["best_int8_mj"], "o:"),
    "ReLU on an int8 array": ("relu", lambda row: row["best_int8_mj"], "s-"),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--telif", type=float, nargs="+", default=[0.5, 1], help="the spiking networks' widths")
parser.add_argument("--relu", type=float, nargs="+", default=[0.25, 0.5, 0.75], help="the twins' widths")
arguments = parser.parse_args()

programs = {}
for neuron, keys in VARIANTS.items():
    for width in vars(arguments)[neuron]:
        recipe = RECIPE | keys | {"neuron": neuron, "width": width, "epochs": arguments.epochs}
        trained = spikedet.train(arguments.data, arguments.output / f"{neuron}-{width:g}", **recipe)
        conversion = {"calibrate": arguments.data, "window": INT8_WINDOW} if neuron == "relu" else {}
        programs[f"{neuron} {width:g}"] = spikedet.compile(trained.onnx, **conversion)
comparison = spikedet.compare(programs, arguments.data, json=arguments.output / "comparison.json")
for row in (comparison.headings, *comparison.rows):
    print("|", " | ".join(row), "|")

figure = Figure(figsize=(6.4, 4), layout="constrained")
axes = figure.add_subplot(xlabel="Modelled energy for an image, mJ", ylabel="mAP50:95")
for label, (neuron, energy, style) in CURVES.items():
    rows = [row for row in comparison.to_json()["models"] if row["model"].startswith(neuron)]
    axes.plot([energy(row) for row in rows], [100 * row["map50_95"] for row in rows], style, label=label)
axes.set_xlim(left=0)
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(arguments.output / "equal_accuracy.png", dpi=110)
