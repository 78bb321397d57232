"""How much networks that others trained lose when they become spiking ones, on images that calibration did not see.

    python benchmarks/conversion.py COCO [--mobilenet] [--resnet] [--fastestdet FastestDet.onnx]
        [--nanodet nanodet_m.onnx] [--espcn quant_model.onnx input_0.pb]

COCO (cocodataset.org) is a folder in the YOLO layout, with images/train2017, images/val2017 and their labels.
The two classifiers download timm's weights from Hugging Face, and need PyTorch and huggingface_hub.
FastestDet.onnx is in example/onnx-runtime at github.com/dog-qiuqiu/FastestDet. NanoDet-m, here at 416², is from
github.com/RangiLyu/nanodet. The package qonnx has ESPCN and its input in data/onnx/bsd300x3-espcn, under nn_resize and
test_data.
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


class Comparison:
    """A model in onnxruntime and its program on the simulator, which keep what they computed."""

    def __init__(self, path, options, preprocessing=None):
        self.preprocessing, self.expected, self.actual, self.accumulates = preprocessing, [], [], []
        self.photos = list_images(options.coco / "images/val2017")[: options.frames]
        calibrate = preprocessing and options.coco / "images/train2017"
        start = time.process_time()
        compiled = spikedet.compile(path, calibrate=calibrate, preprocessing=preprocessing, window=options.window)
        print(f"\n{path.name}: compiled in {time.process_time() - start:.0f} s of CPU")
        print(*compiled.conversion.lines(), sep="\n", flush=True)
        self.port, self.simulator = compiled.program.network.inputs[0], Simulator(compiled.program)
        self.host = host_of(compiled.program)
        standard = ir.to_proto(clean(read_model(path), None)[0])  # onnxruntime does not know QONNX's Quant.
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
    both = Comparison(options.fastestdet, options, Preprocessing(**example["PREPROCESSING"]))
    dataset = load_dataset(options.coco, splits=("val",))
    dataset = replace(dataset, val=dataset.val[: options.frames])
    for forward in (both.as_floats, both.as_spikes):
        model = Model(FloatBackend(forward), both.port.shape[1:], both.host)
        print(
            f"{forward.__name__}: {Evaluator.of(model, dataset, Options(decoder=example['decode'])).score_here(model)}"
        )
    both.print_errors()


def nanodet(options):
    Comparison(options.nanodet, options, NANODET).run()


def espcn(options):
    model, frame = options.espcn
    Comparison(model, options).run([onnx.numpy_helper.to_array(onnx.load_tensor(frame))])


def resnet(options):
    classifier(options, "resnet18.a1_in1k")


def mobilenet(options):
    classifier(options, "mobilenetv3_small_100.lamb_in1k")


def classifier(options, name):
    from timm_networks import export

    with tempfile.TemporaryDirectory() as folder:
        both = Comparison(export(name, Path(folder, f"{name}.onnx")), options, IMAGENET)
    both.run()
    same = [a["logits"].argmax() == b["logits"].argmax() for a, b in zip(both.expected, both.actual, strict=True)]
    print(f"the same top-1 class on {sum(same)} of {len(same)} photos")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--mobilenet", action="store_true")
    parser.add_argument("--resnet", action="store_true")
    parser.add_argument("--fastestdet", type=Path, metavar="ONNX")
    parser.add_argument("--nanodet", type=Path, metavar="ONNX")
    parser.add_argument("--espcn", type=Path, nargs=2, metavar=("ONNX", "INPUT"))
    parser.add_argument("--window", type=int, default=8)
    parser.add_argument("--frames", type=int, default=128, help="of val2017")
    options = parser.parse_args()
    chosen = [each for each in (mobilenet, resnet, fastestdet, nanodet, espcn) if getattr(options, each.__name__)]
    if not chosen:
        parser.error("name at least one network")
    for compare in chosen:
        compare(options)


if __name__ == "__main__":
    main()
