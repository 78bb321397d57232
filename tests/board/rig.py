"""A board with a small core, which is built once, and a detector small enough to go over its link."""

import numpy as np

from spikedet.hw.board.top import board_target
from spikedet.spec.board import find_board
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from spikedet.spec.target import Target

BOARD = find_board("ulx3s-85f")
BUFFERS = {"spike_buffer_bytes": 2048, "weight_buffer_bytes": 1024, "sum_buffer_bytes": 512}
TARGET = board_target(BOARD, Target(lanes=16, columns=8, neurons=2, **BUFFERS))
BINS = 3


def detector_network(side=12):
    """Bright pixels score high."""
    rng = np.random.default_rng(0)
    pixels = Tensor("pixels", side, side, 1, 255)
    boxes, scores = Tensor("boxes", side, side, 4 * BINS, 1023), Tensor("scores", side, side, 1, 255)

    def layer(output, weights, shift):
        none = np.zeros(output.channels, np.uint8)
        term = Term(pixels, weights.astype(np.int8), none)
        macs = side * side * output.channels
        return Layer(output.name, output, (side, side), (term,), none.astype(np.int64), none + shift, dense_macs=macs)

    def port(tensor, scale, zero):
        per_channel = (np.full(tensor.channels, value, np.float32) for value in (scale, zero))
        return Port(tensor.name, (1, tensor.channels, side, side), tensor, *per_channel)

    layers = layer(boxes, rng.integers(128, size=(4 * BINS, 1, 1, 1)), 5), layer(scores, np.ones((1, 1, 1, 1)), 0)
    return Network((port(pixels, 1 / 255, 0),), layers, (port(boxes, 1 / 256, 0), port(scores, 1 / 4, 245)))


def frame(seed, side=12):
    return np.random.default_rng(seed).random((1, 1, side, side), np.float32)


class NoisyPort:
    """Passes each byte, with its position in its direction's stream, through `outward` or `inward`."""

    def __init__(self, port):
        self.port, self.close = port, port.close
        self.disturb()

    def disturb(self, outward=None, inward=None):
        self.faults, self.positions = {"out": outward, "in": inward}, {"out": 0, "in": 0}

    def _pass(self, direction, data):
        fault, first = self.faults[direction], self.positions[direction]
        self.positions[direction] += len(data)
        return b"".join(bytes(fault(first + i, byte)) for i, byte in enumerate(data)) if fault else data

    def write(self, data):
        self.port.write(self._pass("out", data))

    def read(self, size):
        while data := self.port.read(size):
            if passed := self._pass("in", data):
                return passed
        return b""
