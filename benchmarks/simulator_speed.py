"""The simulator, with all counts and cycles, against onnxruntime on the float graph: same frames, same threads.

    python benchmarks/simulator_speed.py PHOTOS SAR_IMAGES [--threads 1] [--scales s x] [--sar-models MODEL.onnx]
        [--convert FastestDet.onnx]

The scales are untrained, with batch norm calibrated on the photos so that they fire at a realistic rate.
"""

import argparse
import os
import resource
import tempfile
import time
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
import workloads
from llvmlite import binding as llvm
from processes import command

from spikedet.runtime.loop import frames_of
from spikedet.sim.kernels import plan
from spikedet.sim.kernels.simd import available
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import Host, Preprocessing
from spikedet.spec.program_file import load_program
from spikedet.sw.data import list_images
from spikedet.sw.pretrained import SHIPPED_ONNX
from spikedet.sw.sources.opening import open_inputs
from spikedet.sw.training.checkpoint import Checkpoint, Description
from spikedet.sw.training.export import export
from spikedet.sw.training.networks import build_network, describe_head
from spikedet.sw.training.recipes import make_recipe

SIDE = 640
CLASSES = 80
FRAMES = 8
ROUNDS = 7


def first_frames(images, shape, preprocessing):
    return list(islice(frames_of(open_inputs(images, Host(preprocessing=preprocessing)), shape), FRAMES))


def untrained(scale, photos, folder):
    torch.manual_seed(0)
    recipe, shape = make_recipe("coco", model=scale), (3, SIDE, SIDE)
    network = build_network(recipe, CLASSES, 3)
    batch = np.concatenate(first_frames(photos, shape, Preprocessing()))
    torch.optim.swa_utils.update_bn([torch.from_numpy(batch)], network)
    names = tuple(map(str, range(CLASSES)))
    host = Host(preprocessing=Preprocessing(), head=describe_head(network, 3, 64, CLASSES), names=names)
    description = Description(own_network=False, recipe=recipe, shape=shape, host=host)
    Checkpoint(folder / "scale.safetensors", description, {"model": network.state_dict()}).save()
    return export(folder / "scale.safetensors", folder / "scale.onnx")


def session(model, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options)


def cpu_seconds():
    """Those of finished child processes count too."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds_each(run, feeds, clock=cpu_seconds):
    times = []
    for feed in feeds:
        start = clock()
        run(feed)
        times.append(clock() - start)
    return times


def best_times(runs, feeds, threads):
    """The runs take turns. Each gets the mean of its frames' best times, which are CPU times on one thread."""
    clock = cpu_seconds if threads == 1 else time.perf_counter
    rounds = [[seconds_each(run, feeds, clock) for run in runs] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0).mean(axis=1)


def on_avx2(program, threads):
    """A simulator that is compiled as for a Zen 3, or None. onnxruntime cannot be held back in the same way."""
    avx2 = next((simd for simd in available()[1:] if simd.name == "avx2"), None)
    if avx2 is None:
        return None
    features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(("avx512", "avx10", "avxvnni", "gfni"))})
    with (
        patch.multiple(llvm, get_host_cpu_name=lambda: "znver3", get_host_cpu_features=lambda: features),
        patch.object(plan, "_compile", cache(plan._compile.__wrapped__)),
    ):
        return Simulator(program, threads, avx2)


def describe(usage):
    return f"{usage.cpu:.1f} s, {usage.mebibytes:,.0f} MiB"


def measure(model, images, options, folder, threads, many):
    """One column of the table."""
    saved, integer = folder / "model.spk", folder / "integer.onnx"
    compiling = command("compile", model, "-o", saved, "--integer-onnx", integer, *options)
    program = load_program(saved)
    port = program.network.inputs[0]
    frames = first_frames(images, port.shape[1:], Host.from_json(program.host, saved).preprocessing)
    feeds = [{port.name: frame} for frame in frames]

    simulator, exact = Simulator(program, threads), session(integer, threads)
    result = simulator.run(feeds[0])
    np.testing.assert_equal(list(result.outputs.values()), exact.run(list(result.outputs), feeds[0]))
    del exact
    macs = result.counts.dense_macs.sum()
    ac_ops = np.mean([simulator.run(feed).counts.ac_ops.sum() for feed in feeds])

    runs = [partial(session(model, threads).run, None), simulator.run]
    if narrow := on_avx2(program, threads):
        runs.append(narrow.run)
    peer_time, our_time, *avx2_time = best_times(runs, feeds, threads)
    column = {
        "Dense MACs, millions": f"{macs / 1e6:,.0f}",
        "Accumulates per MAC": f"{ac_ops / macs:.2f}",
        "Instructions": f"{len(program.schedule.instructions):,}",
        "onnxruntime, a frame": f"{1e3 * peer_time:,.2f} ms",
        "Simulator, a frame": f"{1e3 * our_time:,.2f} ms",
        "Simulator ÷ onnxruntime": f"{our_time / peer_time:.2f}",
        "The same with AVX2 alone": "".join(f"{seconds / peer_time:.2f}" for seconds in avx2_time),
        "compile, with --integer-onnx": describe(compiling),
        "run, one image": describe(command("run", saved, list_images(images)[0])),
    }
    if many:
        np.save(folder / "frames.npy", np.concatenate(list(islice(cycle(frames), many))))
        usage = command("run", saved, folder / "frames.npy", "--json", folder / "frames.json")
        column["run, many frames, with --json"] = f"{many:,}: {describe(usage)}"
        column["… ÷ onnxruntime's frames alone"] = f"{usage.cpu / (many * peer_time):.2f}"
    return column


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("sar_images", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scales", nargs="*", default=["s"])
    parser.add_argument("--sar-models", type=Path, nargs="*", default=[], help="more spiking models for the SAR images")
    parser.add_argument("--convert", type=Path, nargs="*", default=[], help="ReLU networks, calibrated on the photos")
    parser.add_argument("--frames", type=int, default=200, help="for the long runs of the small models")
    arguments = parser.parse_args()
    photos, threads = arguments.photos, arguments.threads
    os.environ["OMP_NUM_THREADS"] = str(threads)

    columns = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        columns["Shipped"] = measure(SHIPPED_ONNX, arguments.sar_images, [], folder, threads, arguments.frames)
        for model in arguments.sar_models:
            columns[model.stem] = measure(model, arguments.sar_images, [], folder, threads, many=0)
        for scale in arguments.scales:
            model = untrained(scale, photos, folder)
            columns[f"{scale.upper()} at {SIDE}²"] = measure(model, photos, [], folder, threads, many=0)
        for model in arguments.convert:
            columns[model.stem] = measure(model, photos, ["--calibrate", photos], folder, threads, arguments.frames)
        workloads.chain(folder / "toy.onnx", 4, (1, 64, 64))
        columns["Toy"] = measure(folder / "toy.onnx", photos, [], folder, threads, 50 * arguments.frames)

    print(f"Threads: {threads}. Kernels: {available()[0].name}. onnxruntime {onnxruntime.__version__}.\n")
    print("| |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for row in columns["Shipped"]:
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns.values()), "|")


if __name__ == "__main__":
    main()
