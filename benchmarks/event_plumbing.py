"""Fit a model to a few real recordings, and find their objects again through the compiled path and the RTL.

python benchmarks/event_plumbing.py PEDRO FOLDER

Every recording of every split is both trained on and scored, so the result checks the plumbing and is no accuracy.
PEDRO has a few recordings of github.com/SSIGPRO/PEDRo-Event-Based-Dataset, in its own folders `numpy` and `xml`.
"""

import argparse
from pathlib import Path

import spikedet

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("pedro", type=Path)
parser.add_argument("folder", type=Path)
arguments = parser.parse_args()
pedro, folder = arguments.pedro.resolve(), arguments.folder.resolve()
folder.mkdir(parents=True, exist_ok=True)
data = folder / "data.yaml"
data.write_text(f"path: {pedro}\ntrain: numpy\nval: numpy\n")

still = dict.fromkeys(("mosaic", "zoom", "stretch", "flip"), 0)
trained = spikedet.train(
    data, folder / "run", preset="laptop", front_end="sda", slices=2, epochs=1, least_epoch=1440, batch=3, **still
)
program = spikedet.compile(trained.onnx, folder / "model.spk").program
print(f"mAP50 in PyTorch {trained.history[-1].map50:.3f}, and compiled {spikedet.eval(program, data).map50:.3f}")

frames = spikedet.run(program, pedro / "numpy").frames
print("Detections in each recording:", [len(frame.detections) for frame in frames])
first = min((pedro / "numpy").rglob("*.npy"))
(on_rtl,) = spikedet.run(program, first, backend="rtl").frames  # This raises if any value or count differs.
print(f"On the RTL: {on_rtl.figures['cycles']:,} cycles; on the simulator: {frames[0].figures['cycles']:,}")
