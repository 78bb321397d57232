"""Other ways to run a frame of the shipped model, beside the simulator, on one thread.

    python benchmarks/peers.py SAR_IMAGES [--scale-sim PYTHON] [--side 64] [--rtl]

SCALE-Sim needs an environment of its own: pip install scalesim "numpy==1.26.*". It is slow, so it and the simulator
beside it take a frame of `--side` pixels.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
import workloads
from processes import python
from simulator_speed import first_frames, seconds_each, session

import spikedet
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import host_of
from spikedet.sw.nn.neuron import replace_neurons
from spikedet.sw.nn.streaming import StreamingTELIF, TimeStepped
from spikedet.sw.training.checkpoint import Checkpoint

CHECKPOINT = workloads.SHIPPED.with_suffix(".safetensors")

# A weight-stationary array with the default core's lanes and buffers. No trace files are written.
SCALE_SIM_SETTINGS = """
[general]
run_name = shipped
[run_presets]
InterfaceBandwidth = CALC
UseRamulatorTrace = False
[architecture_presets]
ArrayHeight = {target.ports}
ArrayWidth = {target.columns}
IfmapSramSzkB = 128
FilterSramSzkB = 128
OfmapSramSzkB = 16
IfmapOffset = 0
FilterOffset = 10000000
OfmapOffset = 20000000
Dataflow = ws
ReadRequestBuffer = 32
WriteRequestBuffer = 32
[layout]
IfmapCustomLayout = False
FilterCustomLayout = False
IfmapSRAMBankBandwidth = 10
IfmapSRAMBankNum = 10
IfmapSRAMBankPort = 2
FilterSRAMBankBandwidth = 10
FilterSRAMBankNum = 10
FilterSRAMBankPort = 2
[sparsity]
SparsitySupport = False
"""
SCALE_SIM_RUN = """
import time
from scalesim.scale_sim import scalesim
simulator = scalesim(save_disk_space=True, verbose=False, config="a.cfg", topology="layers.csv", layout="layout.csv")
start = time.perf_counter()
simulator.run_scale()
print(time.perf_counter() - start)
"""


def median_seconds(run, frames):
    run(frames[0])
    return statistics.median(seconds_each(run, frames))


def in_pytorch(frames, steps=None):
    """Stepped, each layer takes all its steps as one batch, as in SpikingJelly's multi-step mode."""
    network = Checkpoint.load(CHECKPOINT).network()
    if steps:
        network = TimeStepped(replace_neurons(network, lambda: StreamingTELIF(steps)), steps, weighted=True)
    network = network.eval().to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return median_seconds(lambda frame: network(torch.from_numpy(frame)), frames)


def in_scale_sim(program, interpreter, folder):
    """The dense convolutions alone."""
    rows = ["Layer, height, width, kernel height, kernel width, channels, filters, stride,"]
    for layer in program.network.layers:
        for term in (term for term in layer.terms if term.synaptic and not term.depthwise):
            axes = zip(layer.size, term.stride, term.kernel, strict=True)
            padded = [(count - 1) * stride + taps for count, stride, taps in axes]
            fields = (f"conv{len(rows)}", *padded, *term.kernel, term.channels, layer.channels, term.stride[0])
            rows.append("".join(f"{field}," for field in fields))
    (folder / "layers.csv").write_text("\n".join(rows))
    (folder / "layout.csv").write_text("No custom layout,\n")
    (folder / "a.cfg").write_text(SCALE_SIM_SETTINGS.format(target=program.target))
    return float(python("-c", SCALE_SIM_RUN, interpreter=interpreter.absolute(), cwd=folder).printed.split()[-1])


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
    parser.add_argument("--scale-sim", type=Path, metavar="PYTHON")
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--rtl", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| | Frame | ms | ÷ the simulator |\n|---|---|---|---|")
    whole = Comparison(workloads.SHIPPED, arguments.images)
    floats = whole.by_name(partial(session(workloads.SHIPPED, 1).run, None))
    whole.row("onnxruntime, the float graph", median_seconds(floats, whole.frames))
    whole.row("PyTorch, one pass", in_pytorch(whole.frames))
    for steps in (4, 8):
        whole.row(f"PyTorch, stepped through T={steps}", in_pytorch(whole.frames[:3], steps))
    if arguments.rtl:  # the first frame may build the core
        whole.row(
            "Our RTL in Verilator", median_seconds(whole.by_name(RtlSimulator(whole.program).run), whole.frames[:1])
        )
    if arguments.scale_sim:
        with tempfile.TemporaryDirectory() as name:
            model = spikedet.export(CHECKPOINT, Path(name, "small.onnx"), size=(arguments.side,) * 2)
            small = Comparison(model, arguments.images)
            small.row("SCALE-Sim, the dense convolutions", in_scale_sim(small.program, arguments.scale_sim, Path(name)))


if __name__ == "__main__":
    main()
