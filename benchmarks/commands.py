"""Time and peak memory of every verb, through the command line and the Python API, on small and large inputs.

    python benchmarks/commands.py [VERB...] [--slow] [--liberty CELLS.lib]

Each case is a new process on one thread, with generated inputs. The command line is timed whole, and the API from its
call to its return, after its import. Both are CPU times, and each of the two starts with an empty cache. A large case
has about ten times a small one's work. `--slow` adds the cases that take minutes, of which `power` needs `--liberty`.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import workloads
from processes import command, python

import spikedet
from spikedet.events import EventInput
from spikedet.sw.pretrained import SHIPPED_CHECKPOINT, SHIPPED_ONNX

SHIPPED_FRAME = (1, 416, 512)
SMALL_FRAME = (1, 64, 64)

CALL = """
import json, os, sys, spikedet
verb, arguments, options = json.loads(sys.argv[1])
function = getattr(spikedet, verb)
options |= {"on_frame": lambda frame: None} if verb == "run" else {}
start = sum(os.times()[:4])
function(*arguments, **options)
print(sum(os.times()[:4]) - start)
"""


class Case(NamedTuple):
    """`{n}` stands for each of `sizes`, `{door}` keeps the two callers' files apart, and commas make lists."""

    verb: str
    what: str
    arguments: str
    options: dict = {}  # noqa: RUF012
    sizes: tuple[int, ...] = (1,)
    slow: bool = False


FILES = {"json": "out.json", "outputs": "out.npz", "report": "out.html"}
TRAINING = {"output": "run{n}{door}", "preset": "laptop", "epochs": 1, "device": "cpu"}
FEW_POINTS = {"lanes": [64, 128], "sram_kib": [400], "bandwidth": [8], "windows": [4], "frames": 4, "workers": 1}
IMAGES, LAYERS, EVENTS = (20, 200), (50, 500), (2_000_000, 20_000_000)
CASES = [
    Case("verilog", "A core of {n} lanes", "core", {"output": "out.v", "target": "{n}.toml"}, (128, 1024)),
    Case("demo", "With the core's Verilog cached", "", {"output": "demo{door}"}),
    Case("train", "An epoch of {n} images of 64²", "training{n}", TRAINING, (100, 1000)),
    Case(
        "export",
        "The shipped model at {n}²",
        "shipped.safetensors",
        {"output": "out.onnx", "size": ["{n}"] * 2},
        (640, 2016),
    ),
    Case("compile", "The shipped model", "shipped.onnx", {"output": "out.spk"}),
    Case("compile", "{n} layers", "deep{n}.onnx", {"output": "out.spk"}, LAYERS),
    Case("compile", "10 layers at {n}²", "wide{n}.onnx", {"output": "out.spk"}, (640, 2024)),
    Case("inspect", "{n} layers", "deep{n}.spk", {}, LAYERS),
    Case("inspect", "{n} events", "{n}.dat", {}, EVENTS),
    Case("run", "One image", "shipped.spk images20/val/0.jpg"),
    Case("run", "{n} images, with `--json`", "shipped.spk images{n}/val", {"json": "out.json"}, IMAGES),
    Case("run", "A 16-bit scene of {n}²", "shipped.spk {n}.tif", {"json": "out.json"}, (2000, 6325)),
    Case("run", "{n} small frames, with every file", "small.spk {n}.npy", FILES, (1000, 10_000)),
    Case("run", "{n} layers, on 1,000 small frames", "deep{n}.spk 1000.npy", {}, LAYERS),
    Case("run", "10 layers at {n}², on 20 images", "wide{n}.spk images20/val", {}, (640, 2024)),
    Case("run", "{n} events", "events.spk {n}.dat", {"json": "out.json"}, EVENTS),
    Case("eval", "{n} images", "shipped.spk images{n}", {"workers": 1}, IMAGES),
    Case(
        "compare", "Two models, on {n} images", "shipped.spk,shipped.onnx", {"data": "images{n}", "workers": 1}, IMAGES
    ),
    Case("eigencam", "{n} images", "shipped.onnx images{n}/val", {"output": "heat{n}{door}"}, (2, 20)),
    Case("energy", "{n} images", "shipped.onnx images{n}", {}, IMAGES),
    Case("explore", "Two points, on {n} images", "shipped.onnx images{n}", FEW_POINTS, IMAGES),
    Case("explore", "The default points, on 20 images", "shipped.onnx images20", slow=True),
    Case("package", "The shipped model", "shipped.spk images2/val", {"output": "package{door}"}),
    Case(
        "package",
        "{n} layers, with the core's Verilog cached",
        "deep{n}.spk 1.npy",
        {"output": "package{n}{door}"},
        LAYERS,
    ),
    Case("power", "{n} small frames", "small.spk {n}.npy", {"liberty": "{liberty}"}, (1, 10), slow=True),
    Case("synth", "A neuron", "neuron"),
    Case("synth", "The core", "core", slow=True),
    Case("bitstream", "The ULX3S", "", {"board": "ulx3s-85f", "output": "bitstream{door}"}, slow=True),
]
EVENT_CHAIN = 2, (2, *workloads.SENSOR[::-1]), EventInput(window_us=40_000, slices=1)
MAKERS = {
    r"shipped\.onnx": lambda path: shutil.copy(SHIPPED_ONNX, path),
    r"shipped\.safetensors": lambda path: shutil.copy(SHIPPED_CHECKPOINT, path),
    r"small\.onnx": lambda path: workloads.chain(path, 4, SMALL_FRAME),
    r"events\.onnx": lambda path: workloads.chain(path, *EVENT_CHAIN),
    r"deep(\d+)\.onnx": lambda path, n: workloads.chain(path, n, SMALL_FRAME),
    r"wide(\d+)\.onnx": lambda path, n: workloads.chain(path, 10, (3, n, n)),
    r"\w+\.spk": lambda path: spikedet.compile(made(path.with_suffix(".onnx")), path),
    r"training(\d+)": lambda path, n: workloads.dataset(path, {"train": n, "val": n // 10}, SMALL_FRAME[1:]),
    r"images(\d+)": lambda path, n: workloads.dataset(path, {"val": n}, SHIPPED_FRAME[1:]),
    r"(\d+)\.npy": lambda path, n: workloads.frames(path, n, SMALL_FRAME),
    r"(\d+)\.tif": workloads.wide_scene,
    r"(\d+)\.dat": workloads.recording,
    r"(\d+)\.toml": lambda path, n: path.write_text(f"lanes = {n}\n"),
}


def made(path):
    """Make the input that a name describes, if it is one and does not exist yet."""
    for pattern, make in MAKERS.items():
        if (match := re.fullmatch(pattern, path.name)) and not path.exists():
            make(path, *map(int, match.groups()))
    return path


def filled(value, **fields):
    if isinstance(value, list):
        return [filled(each, **fields) for each in value]
    text = value.format(**fields) if isinstance(value, str) else value
    return int(text) if value == "{n}" else text


def through(door, case, folder, **fields):
    """Give the seconds and the peak MiB."""
    arguments = case.arguments.format(**fields).split()
    options = {key: filled(each, door=door, **fields) for key, each in case.options.items()}
    words = ",".join(arguments).split(",") if arguments else []
    for word in [*words, *(str(options[key]) for key in ("data", "target") if key in options)]:
        made(folder / Path(word).parts[0])
    environment = os.environ | {"SPIKEDET_CACHE": str(folder / f"cache{door}"), "OMP_NUM_THREADS": "1"}
    if door == "api":
        call = [case.verb, [each.split(",") if "," in each else each for each in arguments], options]
        usage = python("-c", CALL, json.dumps(call), cwd=folder, env=environment)
        return float(usage.printed.split()[-1]), usage.mebibytes
    for key, value in options.items():
        words += [f"--{key.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    usage = command(case.verb, *words, cwd=folder, env=environment)
    return usage.cpu, usage.mebibytes


def row(case, folder, liberty):
    cli, api = ([through(door, case, folder, n=n, liberty=liberty) for n in case.sizes] for door in ("cli", "api"))
    cells = [", ".join(f"{seconds:.1f}" for seconds, _ in each) for each in (cli, api)]
    cells += [", ".join(f"{mebibytes:,.0f}" for _, mebibytes in cli)]
    what = case.what.format(n=" and ".join(f"{size:,}" for size in case.sizes))
    return f"| `{case.verb}` | {what} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verbs", nargs="*", help="only these")
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--liberty", type=lambda name: Path(name).absolute())
    arguments = parser.parse_args()
    cases = [case for case in CASES if case.verb in (arguments.verbs or [case.verb]) and arguments.slow >= case.slow]
    print("| Verb | On | The command, s | The function, s | The command's MiB |\n" + "|---" * 5 + "|")
    usage = command("--help")
    print(f"| `--help` | | {usage.cpu:.1f} | | {usage.mebibytes:.0f} |", flush=True)
    with tempfile.TemporaryDirectory() as name:
        for case in (case for case in cases if case.verb != "power" or arguments.liberty):
            print(row(case, Path(name), arguments.liberty), flush=True)


if __name__ == "__main__":
    main()
