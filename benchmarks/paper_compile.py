"""Whether each of the papers' other networks compiles exactly at its published size.

    python benchmarks/paper_compile.py DATA

DATA holds `imagenette`, `camvid` and `pedro`. The weights are untrained, with the batch-norm statistics of real frames.
The simulator's outputs are compared with onnxruntime's on the integer ONNX.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch

import spikedet
from spikedet import events, nn
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.sw.events.datasets import read_counts


def photos(folder, size):
    files = sorted(folder.rglob("*.jpg"))[::100][:2] or sorted(folder.rglob("*.png"))[::100][:2]
    return np.stack([cv2.resize(cv2.imread(file), size[::-1]).transpose(2, 0, 1) for file in files])


def counts(folder, size):
    samples = events.load_recordings(folder).val[:2]
    maps = [each[0] for each in read_counts(samples, events.EventInput(slices=1))]
    maps = [[cv2.resize(plane, size[::-1], interpolation=cv2.INTER_NEAREST) for plane in each] for each in maps]
    return np.minimum(np.stack(maps), 3) * 85  # Fainter pixels would vanish in the first batch norm's epsilon.


COMPILED = {  # Each has its network, the reader and folder of its frames, and their size.
    "classifier": (nn.SpikeClassifier, photos, "imagenette/train", (224, 224)),
    "segmenter": (nn.SpikeSegmenter, photos, "camvid/images", (512, 512)),
    **{
        f"dasnn-{scale}": (lambda scale=scale: nn.DASNN(scale, spiking_stem=True), counts, "pedro", (256, 320))
        for scale in "tsm"
    },
}


def compile_exactly(name, data, folder, side, rtl):
    make, read, source, size = COMPILED[name]
    size = (side,) * 2 if side else size
    network, frames = make(), read(data / source, size).astype(np.float32) / 255
    torch.optim.swa_utils.update_bn([torch.from_numpy(frames)], network)
    integer, frame = folder / "integer.onnx", {"pixels": frames[:1]}
    # Untrained networks are chaotic, so they may stray from their float graphs.
    options = {"calibrate": list(frames[:, None]), "integer_onnx": integer, "accept_loss": True}
    program = spikedet.compile(network, size=size, **options).program
    result, session = Simulator(program).run(frame), onnxruntime.InferenceSession(integer)
    expected = dict(zip((each.name for each in session.get_outputs()), session.run(None, frame), strict=True))
    np.testing.assert_equal(dict(result.outputs), expected)
    if rtl:
        np.testing.assert_equal(dict(RtlSimulator(program, quick=True).run(frame).outputs), expected)
    distinct = sum(len(np.unique(values)) for values in expected.values())
    if distinct <= sum(values.shape[1] for values in expected.values()) and name != "classifier":
        raise SystemExit(f"{name} is silent, so its equal outputs show nothing.")
    checked = "its integer ONNX" + " and the RTL" * rtl
    return f"{size}, {len(program.network.layers)} layers, {distinct:,} distinct outputs, equal to {checked}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=COMPILED, default=list(COMPILED))
    parser.add_argument("--side", type=int, help="in place of the paper's frame")
    parser.add_argument("--rtl", action="store_true", help="compare with the Verilog too")
    arguments = parser.parse_args()
    for model in arguments.models:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            started, outcome = (
                time.process_time(),
                compile_exactly(model, arguments.data, Path(scratch), arguments.side, arguments.rtl),
            )
            print(f"{model}: {outcome} ({time.process_time() - started:.0f} CPU seconds)", flush=True)


if __name__ == "__main__":
    main()
