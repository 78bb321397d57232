"""Programs of one layer for each output, whose results depend on every pixel."""

import dataclasses

import numpy as np

from spikedet.spec.host import Head, Host, Level, Preprocessing
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from tests.hw.programs import TINY, program_for

BINS = 4


def program_of(outputs, channels=1, size=(12, 12), target=TINY, preprocessing=(), **host):
    """`outputs` gives each name its channels, its stride along each axis, and the scale and zero of its values."""
    rng, stated = np.random.default_rng(0), Preprocessing(**dict(preprocessing))
    pixels = Tensor("pixels", *size, channels, 255)
    mean, std = (np.broadcast_to(each, channels) for each in (stated.mean, stated.std))
    scale, zero = (1 / stated.divisor / std).astype(np.float32), (mean * stated.divisor).astype(np.float32)
    layers, ports = [], []
    for name, (count, stride, step, middle) in outputs.items():
        sides = size[0] // stride[0], size[1] // stride[1]
        tensor, none = Tensor(name, *sides, count, 4095), np.zeros(count, np.uint8)
        weights = rng.integers(-100, 101, (count, channels, *stride)).astype(np.int8)
        shift = 3 + (channels * stride[0] * stride[1]).bit_length() // 2
        bias = (2048 << shift) - 128 * weights.sum(axis=(1, 2, 3), dtype=np.int64)
        term = Term(pixels, weights, none, kernel=stride, stride=stride)
        layers.append(Layer(name, tensor, sides, (term,), bias, none + shift, dense_macs=weights.size))
        steps = (step * rng.uniform(0.8, 1.2, count)).astype(np.float32)
        ports.append(Port(name, (1, count, *sides), tensor, steps, np.full(count, middle, np.float32)))
    network = Network((Port("pixels", (1, channels, *size), pixels, scale, zero),), tuple(layers), tuple(ports))
    return dataclasses.replace(program_for(network, target), host=Host(preprocessing=stated, **host).to_json())


def detector(size=(12, 12), target=TINY, names=("ship", "boat"), channels=1, voting=False, **preprocessing):
    outputs, levels = {}, []
    for stride, sign in (2, 1), (4, -1):
        outputs[f"boxes{stride}"] = 4 * BINS, (stride, stride), 1 / 512, 2048
        outputs[f"scores{stride}"] = len(names), (stride, stride), sign / 256, 2048 + sign * 852
        levels.append(Level(stride=stride, boxes=f"boxes{stride}", scores=f"scores{stride}"))
    head = Head(levels=tuple(levels), bins=BINS, nms_iou=0.5, voting=voting)
    return program_of(outputs, channels, size, target, preprocessing, head=head, names=names)
