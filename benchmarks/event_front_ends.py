"""Train the three front ends alike on simulated events, and score their programs: clean, noisy and resliced.

python benchmarks/event_front_ends.py IMAGES START.safetensors FOLDER [FRONT_END...]

IMAGES is a labelled dataset, and START a model of those images to start from. What FOLDER already holds is kept.
"""

import json
import sys
from pathlib import Path

import spikedet

RECIPE = {"preset": "ships", "epochs": 1, "spike_budget": 0, "crop": 128, "learning_rate": 0.004}
SECOND_PASS = {"crop": 160, "learning_rate": 0.003, "seed": 1}
SLICING = {"window_ms": 40, "slices": 4, "coarse_slices": 2, "slots": 2}
CONDITIONS = {
    "Clean, 4 slices of 10 ms": {},
    "Random noise, 1 event for each real one": {"noise": "random"},
    "Background of another scene": {"noise": "background"},
    "4 slices of 5 ms": {"slicing": {"window_ms": 20}},
    "4 slices of 20 ms": {"slicing": {"window_ms": 80}},
}
LEARNED = {"8 slices of 5 ms": {"slicing": {"slices": 8}}}
EXTRA = {"counts": {}, "sda": LEARNED, "sda-mtf": LEARNED | {"Sigmoid mask": {"slicing": {"mask": "sigmoid"}}}}

images, start, folder, *chosen = sys.argv[1:]
data = Path(folder, "events")
if not data.exists():
    spikedet.simulate_events(images, data)

print("| Front end | Condition | mAP50 | mAP50:95 | Core, paper mJ | Core, total mJ | Front end, mJ |")
print("|---" * 7 + "|")
for front_end in chosen or EXTRA:
    run = Path(folder, front_end)
    if not (run / "model.onnx").exists():
        first = spikedet.train(data, f"{run}-first", front_end=front_end, weights=start, **RECIPE, **SLICING)
        spikedet.train(data, run, front_end=front_end, weights=first.checkpoint, **RECIPE | SECOND_PASS, **SLICING)
    program = spikedet.compile(run / "model.onnx", run / "model.spk").program
    for condition, options in (CONDITIONS | EXTRA[front_end]).items():
        file = run / f"{condition}.json"
        if not file.exists():
            spikedet.eval(program, data, json=file, **options)
        result = json.loads(file.read_text())
        scores = (f"{100 * result[key]:.1f}" for key in ("map50", "map50_95"))
        energies = result["energy_mj"]["paper"], result["energy_mj"]["total"], result["front_end_cost"]["energy_mj"]
        print("|", " | ".join([front_end, condition, *scores, *(f"{mj:.3f}" for mj in energies)]), "|", flush=True)
