"""How much networks that others trained lose when they become spiking ones, on images that calibration did not see.

    python benchmarks/conversion.py DATA [fastestdet] [nanodet] [espcn] [resnet] [mobilenet] [--window 8] [--frames 128]

DATA holds coco/ (images and YOLO labels of train2017 and val2017) and onnx/ (FastestDet.onnx, nanodet_m.onnx,
espcn_qonnx.onnx, espcn_input.pb). The last two download timm/resnet18.a1_in1k and
timm/mobilenetv3_small_100.lamb_in1k, and need PyTorch and huggingface_hub.
"""

import argparse
import runpy
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

import spikedet
from spikedet.compiler.accuracy import decibels
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.read.clean import clean
from spikedet.runtime.evaluation import Evaluator
from spikedet.runtime.loop import frames_of
from spikedet.runtime.models import Model
from spikedet.runtime.options import Options
from spikedet.sim.backend import FloatBackend
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import Preprocessing, host_of
from spikedet.sw.data import list_images, load_dataset
from spikedet.sw.sources.opening import open_inputs

NANODET = Preprocessing(
    resize="stretch", channel_order="bgr", divisor=1, mean=(103.53, 116.28, 123.675), std=(57.375, 57.12, 58.395)
)
IMAGENET = Preprocessing(resize="stretch", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


class Pair:
    """A model in onnxruntime and its program on the simulator, which keep what they computed."""

    def __init__(self, path, options, preprocessing=None):
        self.preprocessing, self.expected, self.actual, self.accumulates = preprocessing, [], [], []
        self.photos = list_images(options.data / "coco/images/val2017")[: options.frames]
        calibrate = preprocessing and options.data / "coco/images/train2017"
        start = time.process_time()
        compiled = spikedet.compile(path, calibrate=calibrate, preprocessing=preprocessing, window=options.window)
        print(f"\n{path.name}: compiled in {time.process_time() - start:.0f} s of CPU")
        print(*compiled.conversion.lines(), sep="\n", flush=True)
        self.port, self.simulator = compiled.program.network.inputs[0], Simulator(compiled.program)
        self.host = host_of(compiled.program)
        standard = ir.to_proto(clean(read_model(path), None)[0])  # onnxruntime does not know QONNX's Quant
        self.session = onnxruntime.InferenceSession(standard.SerializeToString())

    def as_floats(self, frame):
        names = [output.name for output in self.session.get_outputs()]
        self.expected.append(dict(zip(names, self.session.run(None, {self.port.name: frame}), strict=True)))
        return self.expected[-1]

    def as_spikes(self, frame):
        result = self.simulator.run({self.port.name: frame})
        self.actual.append(result.outputs)
        self.accumulates.append(result.counts.ac_ops.sum() / result.counts.dense_macs.sum())
        return result.outputs

    def run(self, frames=None):
        for frame in frames or frames_of(open_inputs(self.photos, self.host), self.port.shape[1:]):
            self.as_floats(frame)
            self.as_spikes(frame)
        self.print_errors()

    def print_errors(self):
        for name in self.expected[0]:
            ratio = decibels([each[name] for each in self.expected], [each[name] for each in self.actual])
            print(f"output {name}: {ratio} dB over {len(self.actual)} frames")
        print(f"{np.mean(self.accumulates):.2f} accumulates for each dense MAC", flush=True)


def fastestdet(options):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/fastestdet.py"))
    pair = Pair(options.data / "onnx/FastestDet.onnx", options, Preprocessing(**example["PREPROCESSING"]))
    dataset = load_dataset(options.data / "coco", splits=("val",))
    dataset = replace(dataset, val=dataset.val[: options.frames])
    for forward in (pair.as_floats, pair.as_spikes):
        model = Model(FloatBackend(forward), pair.port.shape[1:], pair.host)
        print(
            f"{forward.__name__}: {Evaluator.of(model, dataset, Options(decoder=example['decode'])).score_here(model)}"
        )
    pair.print_errors()


def nanodet(options):
    Pair(options.data / "onnx/nanodet_m.onnx", options, NANODET).run()


def espcn(options):
    frame = onnx.numpy_helper.to_array(onnx.load_tensor(options.data / "onnx/espcn_input.pb"))
    Pair(options.data / "onnx/espcn_qonnx.onnx", options).run([frame])


def resnet(options):
    classifier(options, "timm/resnet18.a1_in1k", resnet18)


def mobilenet(options):
    classifier(options, "timm/mobilenetv3_small_100.lamb_in1k", mobilenet_v3_small)


def classifier(options, name, forward):
    with tempfile.TemporaryDirectory() as folder:
        pair = Pair(export(name, forward, Path(folder) / f"{forward.__name__}.onnx"), options, IMAGENET)
    pair.run()
    same = [a["logits"].argmax() == b["logits"].argmax() for a, b in zip(pair.expected, pair.actual, strict=True)]
    print(f"the same top-1 class on {sum(same)} of {len(same)} photos")


def export(name, forward, path):
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download(name, "model.safetensors"))

    def unit(x, conv, norm=None, stride=1):
        kernel = weights[f"{conv}.weight"]
        padding, groups = kernel.shape[-1] // 2, x.shape[1] // kernel.shape[1]
        x = functional.conv2d(x, kernel, weights.get(f"{conv}.bias"), stride, padding, groups=groups)
        moments = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{key}"] for key in moments)) if norm else x

    class Network(torch.nn.Module):
        def forward(self, x):
            return forward(x, unit, weights, functional)

    torch.onnx.export(Network().eval(), (torch.zeros(1, 3, 224, 224),), path, output_names=["logits"], verbose=False)
    return path


def resnet18(x, unit, weights, functional):
    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        branch = unit(unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2")
        x = (branch + (unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x)).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def mobilenet_v3_small(x, unit, weights, functional):
    def excited(x, block):
        if f"{block}.se.conv_reduce.weight" not in weights:
            return x
        squeezed = unit(x.mean((2, 3), keepdim=True), f"{block}.se.conv_reduce").relu()
        return x * functional.hardsigmoid(unit(squeezed, f"{block}.se.conv_expand"))

    x, block = functional.hardswish(unit(x, "conv_stem", "bn1", 2)), "blocks.0.0"
    x = unit(excited(unit(x, f"{block}.conv_dw", f"{block}.bn1", 2).relu(), block), f"{block}.conv_pw", f"{block}.bn2")
    for stage, depth in enumerate((2, 3, 2, 3), 1):
        activate = functional.relu if stage == 1 else functional.hardswish
        for index in range(depth):
            block, stride = f"blocks.{stage}.{index}", 2 if index == 0 and stage != 3 else 1
            y = activate(unit(x, f"{block}.conv_pw", f"{block}.bn1"))
            y = excited(activate(unit(y, f"{block}.conv_dw", f"{block}.bn2", stride)), block)
            y = unit(y, f"{block}.conv_pwl", f"{block}.bn3")
            x = x + y if index else y
    x = functional.hardswish(unit(x, "blocks.5.0.conv", "blocks.5.0.bn1")).mean((2, 3), keepdim=True)
    x = functional.hardswish(unit(x, "conv_head")).flatten(1)
    return functional.linear(x, weights["classifier.weight"], weights["classifier.bias"])


if __name__ == "__main__":
    models = {each.__name__: each for each in (fastestdet, nanodet, espcn, resnet, mobilenet)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+", choices=models)
    parser.add_argument("--window", type=int, default=8)
    parser.add_argument("--frames", type=int, default=128, help="of val2017")
    arguments = parser.parse_args()
    for model in arguments.models:
        models[model](arguments)
