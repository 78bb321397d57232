"""Other ways to run a frame of the shipped model, beside the simulator, on one thread.

python benchmarks/peers.py SAR_IMAGES [--rtl]
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import torch
from simulator_speed import first_frames, seconds_each, session

import spikedet
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import host_of
from spikedet.sw.nn.neuron import replace_neurons
from spikedet.sw.nn.streaming import StreamingTELIF, TimeStepped
from spikedet.sw.pretrained import SHIPPED_CHECKPOINT, SHIPPED_ONNX
from spikedet.sw.training.checkpoint import Checkpoint


def median_seconds(run, frames):
    run(frames[0])
    return statistics.median(seconds_each(run, frames))


def in_pytorch(frames, steps=None):
    """Stepped, each layer takes all its steps as one batch, as in SpikingJelly's multi-step mode."""
    network = Checkpoint.load(SHIPPED_CHECKPOINT).network()
    if steps:
        network = TimeStepped(replace_neurons(network, lambda: StreamingTELIF(steps)), steps, weighted=True)
    network = network.eval().to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return median_seconds(lambda frame: network(torch.from_numpy(frame)), frames)


class Comparison:
    """Prints rows for one size of frame, the simulator's first."""

    def __init__(self, model, images):
        self.program = spikedet.compile(model).program
        self.port = self.program.network.inputs[0]
        self.frames = first_frames(images, self.port.shape[1:], host_of(self.program).preprocessing)
        self.ours = median_seconds(self.by_name(Simulator(self.program, 1).run), self.frames)
        self.row("The simulator", self.ours)

    def by_name(self, run):
        return lambda frame: run({self.port.name: frame})

    def row(self, name, seconds):
        size = "×".join(map(str, self.port.shape[2:]))
        print(f"| {name} | {size} | {1e3 * seconds:,.1f} | {seconds / self.ours:,.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--rtl", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| | Frame | ms | ÷ the simulator |\n|---|---|---|---|")
    whole = Comparison(SHIPPED_ONNX, arguments.images)
    floats = whole.by_name(partial(session(SHIPPED_ONNX, 1).run, None))
    whole.row("onnxruntime, the float graph", median_seconds(floats, whole.frames))
    whole.row("PyTorch, one pass", in_pytorch(whole.frames))
    for steps in (4, 8):
        whole.row(f"PyTorch, stepped through T={steps}", in_pytorch(whole.frames[:3], steps))
    if arguments.rtl:  # the first frame may build the core
        whole.row(
            "Our RTL in Verilator", median_seconds(whole.by_name(RtlSimulator(whole.program).run), whole.frames[:1])
        )


if __name__ == "__main__":
    main()
