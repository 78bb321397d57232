"""The papers' other networks at their published sizes: does each learn, and does each compile exactly?

    python benchmarks/paper_models.py overfit DATA [MODEL...]
    python benchmarks/paper_models.py compile DATA [MODEL...] [--side N] [--rtl]

DATA holds `imagenette`, `camvid` and `pedro`. `overfit` fits a few real samples, reduced to about 64², and scores the
same ones. `compile` takes untrained weights with the batch-norm statistics of real frames, and compares the
simulator's outputs with onnxruntime's on the integer ONNX.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from lightning.fabric import Fabric

import spikedet
from spikedet import events, nn
from spikedet.runtime.evaluation import validate
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.labels import BOX_RECORD
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.training import augment
from spikedet.sw.training.checkpoint import with_numpy
from spikedet.sw.training.devices import best_precision, keep_freed_memory
from spikedet.sw.training.plan import make_plan
from spikedet.sw.training.trainer import Trainer

SAMPLES, SENSOR_SHRINK = 4, 6
STILL = dict.fromkeys(("zoom", "stretch", "flip", "hue", "saturation", "brightness", "randaugment", "erasing"), 0)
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
    "segmenter": (few_masks, "ade20k", 120, {"size": 64, "crop": 64, "batch": 2}),
    "dasnn-s": (few_recordings, "dasnn", 150, SDA | {"model": "dasnn-s"}),
    "dasnn-m": (few_recordings, "dasnn", 150, SDA),
    "rvt-t": (few_recordings, "rvt", 120, SDA | {"frames": 2, "window_ms": 40}),
}


def overfit(name, folder):
    write, preset, steps, keys = OVERFITS[name]
    (folder / "train").mkdir()
    write(arguments.data, folder / "train")
    shutil.copytree(folder / "train", folder / "val")
    keys = STILL | {"batch": SAMPLES, "epochs": 1, "ema_decay": 0, "learning_rate": 0.002, "settling": 0.4} | keys
    plan = make_plan(
        folder, keys.pop("model", None), preset, None, None, keys | {"least_epoch": steps * keys["batch"]}, id, "cpu"
    )
    fabric = Fabric(accelerator="cpu", precision=best_precision("cpu"))
    trainer = Trainer(fabric, plan.network, plan.pictures(), task_type(plan.description.host))
    trainer.run_epoch(0)
    trainer.round_average()
    scores = validate(*with_numpy(trainer.average.network, plan.description), plan.dataset)
    figures = ", ".join(f"{key} {100 * value:.1f}" for key, value in scores.figures.items() if key in SHOWN)
    return f"{plan.choices(steps)['parameters']:,} parameters, {steps} steps, {figures}"


def photos(folder, size):
    files = sorted(folder.rglob("*.jpg"))[::100][:2] or sorted(folder.rglob("*.png"))[::100][:2]
    return np.stack([cv2.resize(cv2.imread(file), size[::-1]).transpose(2, 0, 1) for file in files])


def counts(folder, size):
    samples = events.load_recordings(folder).val[:2]
    maps = [each[0, :, : size[0], : size[1]] for each in read_counts(samples, events.EventInput(slices=1))]
    return np.stack(maps)


COMPILED = {  # Each has its network, the reader and folder of its frames, and their size.
    "classifier": (nn.SpikeClassifier, photos, "imagenette/train", (224, 224)),
    "segmenter": (nn.SpikeSegmenter, photos, "camvid/images", (512, 512)),
    **{
        f"dasnn-{scale}": (lambda scale=scale: nn.DASNN(scale, spiking_stem=True), counts, "pedro", (256, 320))
        for scale in "tsm"
    },
}


def compile_exactly(name, folder):
    make, read, source, size = COMPILED[name]
    size = (arguments.side,) * 2 if arguments.side else size
    network, frames = make(), read(arguments.data / source, size).astype(np.float32) / 255
    torch.optim.swa_utils.update_bn([torch.from_numpy(frames)], network)
    integer, frame = folder / "integer.onnx", {"pixels": frames[:1]}
    # Untrained networks are chaotic, so they may stray from their float graphs.
    options = {"calibrate": list(frames[:, None]), "integer_onnx": integer, "accept_loss": True}
    program = spikedet.compile(network, size=size, **options).program
    result, session = Simulator(program).run(frame), onnxruntime.InferenceSession(integer)
    expected = dict(zip((each.name for each in session.get_outputs()), session.run(None, frame), strict=True))
    np.testing.assert_equal(dict(result.outputs), expected)
    if arguments.rtl:
        np.testing.assert_equal(dict(RtlSimulator(program, quick=True).run(frame).outputs), expected)
    distinct = sum(len(np.unique(values)) for values in expected.values())
    checked = "its integer ONNX" + " and the RTL" * arguments.rtl
    return f"{size}, {len(program.network.layers)} layers, {distinct:,} distinct outputs, equal to {checked}"


SHOWN = ("top1", "miou", "pixel_accuracy", "map50")
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("check", choices=["overfit", "compile"])
parser.add_argument("data", type=Path)
parser.add_argument("models", nargs="*")
parser.add_argument("--side", type=int, help="in place of the paper's frame")
parser.add_argument("--rtl", action="store_true")
arguments = parser.parse_args()

keep_freed_memory()
augment.PADDING_SHARE = 0  # Pictures of recordings are then never shifted.
check, models = (overfit, OVERFITS) if arguments.check == "overfit" else (compile_exactly, COMPILED)
for model in arguments.models or models:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        started, outcome = time.process_time(), check(model, Path(scratch))
        print(f"{model}: {outcome} ({time.process_time() - started:.0f} CPU seconds)", flush=True)
