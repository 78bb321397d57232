"""The networks and targets on which the default prices are fitted, and others on which they are tested."""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
from workloads import chain

import spikedet
from spikedet.compiler.schedule import schedule
from spikedet.spec.target import Target, load_target
from spikedet.sw.data import list_images
from spikedet.sw.pretrained import SHIPPED_ONNX

FITTED_TARGETS = {
    "default": Target(),
    "small": load_target("small"),
    "64 lanes, pipelined": Target(lanes=64, pipelined=1, sram_kib=140),
    "256 lanes": Target(lanes=256, sram_kib=550, dram_bytes_per_cycle=16),
}
HELD_OUT_TARGETS = {
    "16 lanes": Target(lanes=16, sram_kib=40),
    "64 lanes, 32 columns": Target(lanes=64, columns=32, sram_kib=140),
    "ulx3s-85f": load_target("ulx3s-85f"),
}


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("liberty", type=Path, help="Nangate's 45 nm library")
    parser.add_argument("sar_images", type=Path, help="a folder of radar images")
    parser.add_argument("photos", type=Path, help="a folder of photos")
    return parser


def held_out_arguments(description):
    parser = argument_parser(description)
    parser.add_argument("--sar-models", type=Path, nargs="+", default=[], help="spiking models for the radar images")
    parser.add_argument("--convert", type=Path, nargs="+", default=[], help="ReLU networks, calibrated on the photos")
    return parser.parse_args()


def resized(source, size, path):
    model = onnx.load(source)
    for dimension, length in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], size, strict=True):
        dimension.dim_value = length
    del model.graph.value_info[:]
    for output in model.graph.output:
        for axis, dimension in enumerate(output.type.tensor_type.shape.dim[2:]):
            dimension.dim_param = f"{output.name}{axis}"
    onnx.save(model, path)


def frames_of(folder, numbers, shape):
    """Radar images are cropped round their brightest part, so that ships keep their size. Photos are shrunk."""
    files, (channels, height, width) = list_images(folder), shape[1:]
    for number in numbers:
        file = str(files[number % len(files)])
        if channels == 1:
            image = cv2.imread(file, cv2.IMREAD_GRAYSCALE)
            brightest = cv2.minMaxLoc(cv2.blur(image, (15, 15)))[3]
            pixels = cv2.getRectSubPix(image, (width, height), brightest)[..., None]
        else:
            pixels = cv2.resize(cv2.imread(file), (width, height), interpolation=cv2.INTER_AREA)
        yield pixels.transpose(2, 0, 1)[None] / np.float32(255)


def case(write_model, images, numbers=(0,), converted=False):
    """Return a program and its frames. A converted network is calibrated on eight other images."""
    with TemporaryDirectory() as scratch:
        model, calibration = Path(scratch, "model.onnx"), Path(scratch, "frames.npy")
        write_model(model)
        shape = [each.dim_value for each in onnx.load(model).graph.input[0].type.tensor_type.shape.dim]
        np.save(calibration, np.concatenate(list(frames_of(images, range(20, 28), shape))))
        program = spikedet.compile(model, calibrate=calibration if converted else None).program
    return program, [{program.network.inputs[0].name: frame} for frame in frames_of(images, numbers, shape)]


def fitted_networks(radar, photos, espcn):
    return {
        "The shipped model": case(partial(resized, SHIPPED_ONNX, (160, 192)), radar, (0, 100, 300)),
        "ESPCN": case(partial(resized, espcn, (24, 24)), photos, converted=True),
        "Dense, 16 channels": case(partial(chain, layers=6, shape=(3, 96, 96)), photos),
        "Depthwise, 96 channels": case(
            partial(chain, layers=7, shape=(3, 64, 64), channels=96, separable=True), photos
        ),
    }


def held_out_networks(arguments):
    radar, photos = arguments.sar_images, arguments.photos
    return {
        **{model.stem: case(partial(resized, model, (128, 160)), radar) for model in arguments.sar_models},
        "Dense, 64 channels": case(partial(chain, layers=5, shape=(3, 64, 64), channels=64), photos),
        "Depthwise, 40 channels": case(
            partial(chain, layers=9, shape=(3, 96, 96), channels=40, separable=True), photos
        ),
        **{
            f"{model.stem}, converted": case(partial(shutil.copyfile, model), photos, converted=True)
            for model in arguments.convert
        },
    }


def measure(core, networks):
    """Yield each network's name with the measurement of each of its frames."""
    for name, (program, frames) in networks.items():
        fitted = replace(program, target=core.target, schedule=schedule(program.network, core.target))
        for frame in frames:
            yield name, core.run(fitted, frame)
