"""Time and peak memory of every verb, through the command line and the Python API, on small and large inputs.

    python benchmarks/commands.py [VERB...] [--slow]

Each case is a new process, on generated inputs. The command line is timed whole; the API from its call to its return,
after its import. Each of the two starts with an empty cache. A large case has ten times a small one's work.
`--slow` adds the cases that take minutes.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import workloads
from processes import command, python

import spikedet
from spikedet.events import EventInput
from spikedet.sw.pretrained import SHIPPED_ONNX

SHIPPED_FRAME = (1, 416, 512)
SMALL_FRAME = (1, 64, 64)

CALL = """
import json, sys, time, spikedet
verb, arguments, options = json.loads(sys.argv[1])
function = getattr(spikedet, verb)
options |= {"on_frame": lambda frame: None} if verb == "run" else {}
start = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""


class Case(NamedTuple):
    """`{n}` in an argument stands for each of `sizes`, and `{door}` keeps one door's results from the other."""

    verb: str
    what: str
    arguments: str
    options: dict = {}  # noqa: RUF012
    sizes: tuple[int, ...] = (1,)
    slow: bool = False


FILES = {"json": "out.json", "outputs": "out.npz", "report": "out.html"}
TRAINING = {"output": "run{n}{door}", "preset": "laptop", "epochs": 1, "device": "cpu"}
FEW_POINTS = {"lanes": [64, 128], "sram_kib": [272], "bandwidth": [8], "windows": [4], "frames": 4}
CASES = [
    Case("verilog", "a neuron", "neuron", {"output": "out.v"}),
    Case("verilog", "the core", "core", {"output": "out.v"}),
    Case("demo", "with the core's Verilog cached", "", {"output": "demo{door}"}),
    Case("train", "an epoch of {n:,} images of 64²", "training{n}", TRAINING, (100, 1000)),
    Case("export", "that network", "run100{door}/last.safetensors", {"output": "out.onnx"}),
    Case("compile", "the shipped model", "shipped.onnx", {"output": "out.spk"}),
    Case("compile", "{n} layers", "deep{n}.onnx", {"output": "out.spk"}, (50, 500)),
    Case("compile", "10 layers at {n:,}²", "wide{n}.onnx", {"output": "out.spk"}, (640, 2024)),
    Case("inspect", "the shipped program", "shipped.spk"),
    Case("inspect", "{n:,} events", "{n}.dat", {}, (2_000_000, 20_000_000)),
    Case("run", "one image", "shipped.spk images20/val/0.jpg"),
    Case("run", "{n} images, --json", "shipped.spk images{n}/val", {"json": "out.json"}, (20, 200)),
    Case("run", "a 16-bit scene of {n:,}²", "shipped.spk {n}.tif", {"json": "out.json"}, (2000, 6325)),
    Case("run", "{n:,} small frames, every file", "small.spk {n}.npy", FILES, (1000, 10_000)),
    Case("run", "{n} layers, 1,000 small frames", "deep{n}.spk 1000.npy", {}, (50, 500)),
    Case("run", "10 layers at {n:,}², 20 images", "wide{n}.spk images20/val", {}, (640, 2024)),
    Case("run", "{n:,} events", "events.spk {n}.dat", {"json": "out.json"}, (2_000_000, 20_000_000)),
    Case("eval", "the program, {n} images", "shipped.spk images{n}", {}, (20, 200)),
    Case("energy", "{n} images", "shipped.onnx images{n}", {}, (10, 100)),
    Case("explore", "2 points, 20 images", "shipped.onnx images20", FEW_POINTS),
    Case("explore", "108 points, 20 images", "shipped.onnx images20", slow=True),
    Case("synth", "a neuron", "neuron"),
    Case("synth", "the core", "core", slow=True),
    Case("bitstream", "the ULX3S", "", {"board": "ulx3s-85f", "output": "bitstream{door}"}, slow=True),
]


def make_inputs(folder):
    def compiled(name, *arguments):
        workloads.chain(folder / f"{name}.onnx", *arguments)
        spikedet.compile(folder / f"{name}.onnx", folder / f"{name}.spk")

    (folder / "shipped.onnx").write_bytes(SHIPPED_ONNX.read_bytes())
    spikedet.compile(folder / "shipped.onnx", folder / "shipped.spk")
    compiled("small", 4, SMALL_FRAME)
    compiled("events", 2, (2, *workloads.SENSOR[::-1]), EventInput(window_us=40_000, slices=1))
    makers = {
        "deep{n}.spk": lambda path, n: compiled(path.stem, n, SMALL_FRAME),
        "wide{n}.spk": lambda path, n: compiled(path.stem, 10, (3, n, n)),
        "training{n}": lambda path, n: workloads.dataset(path, {"train": n, "val": n // 10}, SMALL_FRAME[1:]),
        "images{n}": lambda path, n: workloads.dataset(path, {"val": n}, SHIPPED_FRAME[1:]),
        "{n}.npy": lambda path, n: workloads.frames(path, n, SMALL_FRAME),
        "{n}.tif": workloads.wide_scene,
        "{n}.dat": workloads.recording,
    }
    for pattern, make in makers.items():
        for size in {size for case in CASES if pattern in case.arguments.split() for size in case.sizes}:
            make(folder / pattern.format(n=size), size)


def through(door, case, size, folder):
    """Seconds and peak MiB."""
    arguments = case.arguments.format(n=size, door=door).split()
    options = {
        key: each.format(n=size, door=door) if isinstance(each, str) else each for key, each in case.options.items()
    }
    place = {"cwd": folder, "env": os.environ | {"SPIKEDET_CACHE": str(folder / f"cache{door}")}}
    if door == "api":
        usage = python("-c", CALL, json.dumps([case.verb, arguments, options]), **place)
        return float(usage.printed.split()[-1]), usage.mebibytes
    for key, value in options.items():
        arguments += [f"--{key.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    usage = command(case.verb, *arguments, **place)
    return usage.wall, usage.mebibytes


def rows(case, folder):
    small = None
    for size in case.sizes:
        figures = [figure for door in ("cli", "api") for figure in through(door, case, size, folder)]
        growth = "{2:.1f}, {3:.2f}".format(*(a / b for a, b in zip(figures, small, strict=True))) if small else ""
        yield "| `{}` | {} | {:.2f} | {:.0f} | {:.2f} | {:.0f} | {} |".format(
            case.verb, case.what.format(n=size), *figures, growth
        )
        small = figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verbs", nargs="*", help="only these")
    parser.add_argument("--slow", action="store_true")
    arguments = parser.parse_args()
    verbs = {*arguments.verbs, *["train"] * ("export" in arguments.verbs)}
    with tempfile.TemporaryDirectory() as name:
        make_inputs(Path(name))
        print("| Verb | On | Command, s | MiB | API, s | MiB | Growth of the API's time, memory |")
        print("|---" * 7 + "|")
        usage = command("--help")
        print(f"| `--help` | | {usage.wall:.2f} | {usage.mebibytes:.0f} | | | |", flush=True)
        for case in CASES:
            if (case.verb in verbs or not verbs) and (arguments.slow or not case.slow):
                for row in rows(case, Path(name)):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
