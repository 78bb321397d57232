"""`python -m tests.stored.make` stores one file of each format under this release's number, with its results.

Run it for a release that changes a format, and never change the folders of earlier ones.
"""

import json
import lzma
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import torch

import spikedet
from spikedet.sim.energy import Prices
from spikedet.spec.events import EventInput, Synapses
from spikedet.spec.host import Host, Preprocessing
from spikedet.spec.target import Target
from spikedet.sw.training.checkpoint import Checkpoint, Description, Epoch
from spikedet.sw.training.networks import build_network, describe_head, output_names
from spikedet.sw.training.recipes import make_recipe
from spikedet.sw.training.rounding import round_weights
from tests.api.test_events import HEADER, cell, saved
from tests.onnx_graphs import Sketch, pixels, run_float
from tests.sw.events.test_formats import dat

SIDE = 32
PERIOD = 61  # of the weights, so that a whole detector packs into a few kilobytes


def detector(folder):
    """SpikeDet at its smallest scale, as a checkpoint and an export, and what PyTorch makes of a frame."""
    recipe, names, random = make_recipe("laptop"), ("buoy", "navío"), np.random.default_rng(0)
    network, pattern = build_network(recipe, len(names), 1).eval(), random.permutation(np.linspace(-1, 1, PERIOD))
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                weights = np.resize(pattern, layer.weight.shape) * 3 / np.sqrt(layer.weight[0].numel())
                layer.weight[:] = torch.from_numpy(weights)
            if getattr(layer, "bias", None) is not None:
                layer.bias[:] = 0.7
    round_weights(network, torch.zeros(1, 1, SIDE, SIDE), 255)
    host = Host(preprocessing=Preprocessing(), head=describe_head(network, 1, SIDE, len(names)), names=names)
    history = (Epoch(epoch=1, seconds=1, losses={"box": 1}, spikes_per_synapse=0.5, map50=0.5, map50_95=0.25),)
    description = Description(own_network=False, recipe=recipe, shape=(1, SIDE, SIDE), host=host, history=history)
    Checkpoint(folder / "detector.safetensors", description, {"model": network.state_dict()}).save()
    spikedet.export(folder / "detector.safetensors", folder / "detector.onnx")
    frame = random.integers(256, size=(1, 1, SIDE, SIDE)).astype(np.float32) / 255
    with torch.no_grad():
        outputs = [output.numpy() for output in network(torch.from_numpy(frame))]
    np.save(folder / "detector_frames.npy", frame)
    np.savez(folder / "detector_outputs.npz", **dict(zip(output_names(host.head), outputs, strict=True)))
    return {"host": host.model_dump(mode="json"), "recipe": recipe.model_dump(mode="json")}


def blocks(folder, scratch, target):
    """A program with a gate, a maximum, a shortcut and an upsampling, and what onnxruntime makes of some frames."""
    sketch = Sketch(pixels((3, 8, 8), count=2))
    spikes = sketch.neuron(sketch.conv(sketch.input, 4))
    pooled = sketch.op("MaxPool", spikes, kernel_shape=[2, 2], strides=[2, 2])
    gated = sketch.neuron(sketch.op("Mul", sketch.conv(pooled, 4, group=4), pooled))
    sketch.finish(sketch.op("Add", sketch.conv(sketch.resize(gated), 4), spikes))
    np.save(folder / "blocks_frames.npy", sketch.frames)
    np.savez(folder / "blocks_outputs.npz", **{sketch.outputs[0].name: run_float(sketch)[0]})
    spikedet.compile(sketch.save(scratch), folder / "blocks.spk", target=target, calibrate=folder / "blocks_frames.npy")


def events(folder, scratch):
    """A program with a learned front end and a tail, which puts a box on each cell full of events."""
    kernel = np.zeros((6, 4, 3, 3))
    kernel[5, 1, 1, 1] = 1
    synapses = Synapses(kernel=kernel.ravel().tolist(), bias=[-30] * 4 + [0] * 2)
    saved(scratch / "a.onnx", EventInput(front_end="sda", window_us=40_000, slices=4, synapses=(synapses,)))
    model = onnx.load(scratch / "a.onnx")
    model.graph.node.append(onnx.helper.make_node("Sigmoid", ["logits"], ["scores"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 1, 4, 6]))
    onnx.save(model, scratch / "a.onnx")
    spikedet.compile(scratch / "a.onnx", folder / "events.spk")
    (folder / "events.dat").write_bytes(dat(cell(1, 0) + cell(80_000, 16), HEADER))
    return {"event_boxes": [[[0, 8, 8, 16]], [[16, 8, 24, 16]]]}


def settings(folder, target):
    (folder / "target.toml").write_text("".join(f"{key} = {value}\n" for key, value in target))
    prices = {name: {"pj": number + 0.5, "source": "a test"} for number, name in enumerate(Prices.model_fields)}
    lines = (f'{name} = {{ pj = {price["pj"]}, source = "a test" }}\n' for name, price in prices.items())
    (folder / "energy.toml").write_text("".join(lines))
    return {"target": target.model_dump(), "prices": prices}


if __name__ == "__main__":
    release, target = Path(__file__).with_name(version("spikedet")), Target(lanes=64, clock_mhz=62.5)
    release.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        blocks(release, Path(scratch), target)
        recorded = detector(release) | events(release, Path(scratch)) | settings(release, target)
    (release / "recorded.json").write_text(json.dumps(recorded) + "\n")
    for file in sorted(release.glob("detector.*")):
        file.with_name(f"{file.name}.xz").write_bytes(lzma.compress(file.read_bytes(), preset=9))
        file.unlink()
