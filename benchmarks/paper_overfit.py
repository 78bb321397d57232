"""Whether each of the papers' other networks learns at its published size.

    python benchmarks/paper_overfit.py DATA

DATA holds `imagenette`, `camvid` and `pedro`. Each network fits a few real samples, reduced to about 64², and is scored
on the same ones.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from lightning.fabric import Fabric

from spikedet import events
from spikedet.runtime.evaluation import validate
from spikedet.sw.events.labels import BOX_RECORD
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.training import augment
from spikedet.sw.training.checkpoint import with_numpy
from spikedet.sw.training.devices import best_precision, keep_freed_memory
from spikedet.sw.training.plan import make_plan
from spikedet.sw.training.trainer import Trainer

SAMPLES, SENSOR_SHRINK = 4, 6
STILL = dict.fromkeys(("zoom", "stretch", "flip", "hue", "saturation", "brightness", "randaugment", "erasing"), 0)
SHOWN = ("top1", "miou", "pixel_accuracy", "map50")
SDA = {"front_end": "sda", "slices": 4, "native": False}


def few_images(data, folder):
    for number, source in enumerate(sorted((data / "imagenette" / "train").iterdir())[:SAMPLES]):
        (folder / str(number)).mkdir()
        shutil.copy(min(source.iterdir()), folder / str(number))


def few_masks(data, folder):
    for kind, method in (("images", cv2.INTER_AREA), ("masks", cv2.INTER_NEAREST_EXACT)):
        (folder / kind).mkdir()
        for file in sorted((data / "camvid" / kind / "train").iterdir())[::200]:
            pixels = cv2.resize(cv2.imread(file, cv2.IMREAD_UNCHANGED), (64, 64), interpolation=method)
            cv2.imwrite(folder / kind / f"{file.stem}.png", pixels)


def few_recordings(data, folder):
    dataset = events.load_recordings(data / "pedro")
    for number, sample in enumerate([*dataset.train, *dataset.val][:SAMPLES]):
        (span,) = events.windows(events.open_recording(sample.path), [sample.time_us], sample.history_us + 1)
        columns = {"t": span.t - span.t[0], "x": span.x // SENSOR_SHRINK, "y": span.y // SENSOR_SHRINK, "p": span.p}
        np.savez(folder / f"{number}_td.npz", **{key: each[::8] for key, each in columns.items()}, width=64, height=64)
        boxes = np.zeros(len(sample.boxes), BOX_RECORD)
        boxes["t"], boxes["x"], boxes["y"] = columns["t"][::8][-1], *sample.boxes[:, :2].T / SENSOR_SHRINK
        boxes["w"], boxes["h"] = (sample.boxes[:, 2:] - sample.boxes[:, :2]).T / SENSOR_SHRINK
        np.save(folder / f"{number}_bbox.npy", boxes)


OVERFITS = {  # Each has its data, its preset, its steps and its changes to the recipe.
    "classifier": (few_images, "imagenet", 50, {"size": 64, "zoom": 0.15}),
    "segmenter": (few_masks, "ade20k", 300, {"size": 64, "crop": 64, "batch": 2}),
    "dasnn-s": (few_recordings, "dasnn", 400, SDA | {"model": "dasnn-s"}),
    "dasnn-m": (few_recordings, "dasnn", 400, SDA),
    "rvt-t": (few_recordings, "rvt", 300, SDA | {"frames": 2, "window_ms": 40}),
}


def overfit(name, data, folder):
    write, preset, steps, keys = OVERFITS[name]
    (folder / "train").mkdir()
    write(data, folder / "train")
    shutil.copytree(folder / "train", folder / "val")
    keys = STILL | {"batch": SAMPLES, "epochs": 1, "ema_decay": 0, "learning_rate": 0.002, "settling": 0.4} | keys
    keys["least_epoch"] = steps * keys["batch"]
    plan = make_plan(folder, keys.pop("model", None), preset, None, None, keys, lambda dataset: None, "cpu")
    fabric = Fabric(accelerator="cpu", precision=best_precision("cpu"))
    trainer = Trainer(fabric, plan.network, plan.pictures(), task_type(plan.description.host))
    trainer.run_epoch(0)
    trainer.round_average()
    scores = validate(*with_numpy(trainer.average.network, plan.description), plan.dataset)
    figures = ", ".join(f"{key} {100 * value:.1f}" for key, value in scores.figures.items() if key in SHOWN)
    return f"{plan.choices(steps)['parameters']:,} parameters, {steps} steps, {figures}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=OVERFITS, default=list(OVERFITS))
    arguments = parser.parse_args()
    keep_freed_memory()
    augment.PADDING_SHARE = 0  # Pictures of recordings are then never shifted.
    for model in arguments.models:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            started, outcome = time.process_time(), overfit(model, arguments.data, Path(scratch))
            print(f"{model}: {outcome} ({time.process_time() - started:.0f} CPU seconds)", flush=True)


if __name__ == "__main__":
    main()
