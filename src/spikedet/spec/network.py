"""The integer network: what a program computes, on any target.

Every tensor holds unsigned integers from 0 to its ceiling. Spike trains are such integers already; a signed
membrane value is stored with an offset, which its readers take out again through their bias. Every layer is

    u = bias + Σ (term << term.shifts)        or the maximum under one term's taps
    u = u + what the layer before has kept    if that has a `carry`, as a time step of LIF neurons does
    u = u · gate + gate.offset                if it has a gate
    output = clamp(u >> shifts, 0, ceiling)   the bias or the offset holds the neuron's starting half

Arrays of values are laid out height × width × channels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.frames import FrameShape
from spikedet.spec.lif import THRESHOLD_BIT, Carry

MAX_CEILING = 2**24 - 1  # three bytes, and exact in float32
MAX_LEFT_SHIFT = 31  # of a term's top byte: its shift, plus 8 for each byte below that one
MAX_RIGHT_SHIFT = 31
MAX_SIDE = 2**14  # of a tensor, a kernel, a stride or a margin of padding

Pair = tuple[int, int]  # vertical, horizontal


@dataclass(frozen=True)
class Tensor:
    name: str
    height: int
    width: int
    channels: int
    ceiling: int

    @property
    def window(self) -> int:
        """Time steps of the spike train, which is the bits of a value."""
        return self.ceiling.bit_length()

    @property
    def values(self) -> int:
        return self.height * self.width * self.channels

    @property
    def value_bytes(self) -> int:
        return -(-self.window // 8)

    @property
    def pixel_bytes(self) -> int:
        """A pixel is stored as every channel's lowest byte, then every channel's next byte, and so on."""
        return self.channels * self.value_bytes


@dataclass(frozen=True, eq=False)
class Term:
    """A convolution over consecutive channels of one tensor.

    Position (y, x) of the layer reads, with tap (i, j), the source at `origin + (y, x)·stride + (i, j)·dilation`,
    and `pad` where that is outside. A stride of 0 broadcasts. A shortcut is a depthwise 1×1 term.
    """

    source: Tensor
    weights: NDArray[np.int8]  # outputs × inputs per group × kernel; a kernel of 1×1 here serves every tap
    shifts: NDArray[np.uint8]  # left, per output
    kernel: Pair = (1, 1)
    groups: int = 1
    first_channel: int = 0
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    origin: Pair = (0, 0)
    pad: int = 0
    synaptic: bool = True  # a convolution or linear layer of the source network, which the paper's energy counts

    @property
    def channels(self) -> int:
        return int(self.weights.shape[1]) * self.groups

    @property
    def depthwise(self) -> bool:
        return self.weights.shape[:2] == (self.groups, 1)

    @property
    def tap_weights(self) -> NDArray[np.int8]:
        return np.broadcast_to(self.weights, self.weights.shape[:2] + self.kernel)


@dataclass(frozen=True, eq=False)
class Gate:
    """DSSA's ⊙V: spike trains of at most 8 steps, of the layer's own size, that scale its sums."""

    source: Tensor
    offset: NDArray[np.int64]
    first_channel: int = 0


@dataclass(frozen=True, eq=False)
class Layer:
    """Computes `size` positions and writes position (y, x) to `origin + (y, x)·step` of its output.

    Several layers may share an output, to concatenate or to interleave the phases of an upsampling. They then
    follow one another and write each value once. Reports add up the layers that have the same name.
    """

    name: str
    output: Tensor
    size: Pair
    terms: tuple[Term, ...]
    bias: NDArray[np.int64]
    shifts: NDArray[np.uint8]  # right, per output
    gate: Gate | None = None
    maximum: bool = False  # one depthwise term on at most 8 steps, with weights of 1; no bias, shift or gate
    first_channel: int = 0
    origin: Pair = (0, 0)
    step: Pair = (1, 1)
    dense_macs: int = 0  # of the part of the source network that this layer stands for
    carry: Carry | None = None  # The next layer is the next time step of the same neurons: see `neuron_steps`.

    @property
    def channels(self) -> int:
        return len(self.bias)

    def sum_range(self) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """The least and the greatest `u` that any input can give, per output, as exact integers.

        Only the finished sum has to fit the accumulator: two's complement forgives an overflow on the way.
        """
        low = high = self.bias.astype(object)
        if self.maximum:
            return low, high + self.terms[0].source.ceiling
        for term in self.terms:
            unit = term.source.ceiling << term.shifts.astype(object)
            weights = term.tap_weights
            low = low + np.minimum(weights, 0).sum(axis=(1, 2, 3), dtype=np.int64).astype(object) * unit
            high = high + np.maximum(weights, 0).sum(axis=(1, 2, 3), dtype=np.int64).astype(object) * unit
        if self.gate is None:
            return low, high
        ceiling, offset = self.gate.source.ceiling, self.gate.offset.astype(object)
        return np.minimum(low, 0) * ceiling + offset, np.maximum(high, 0) * ceiling + offset

    def accumulator_bits(self) -> int:
        return accumulator_bits([self])


def neuron_steps(layers: Sequence[Layer]) -> Iterator[Sequence[Layer]]:
    """Group layers into runs that a membrane ties together. Most are one layer.

    The T layers of a longer run write the whole of one tensor between them: step t has its rows t, t + T and so on.
    """
    first = 0
    for index, layer in enumerate(layers, 1):
        if layer.carry is None or index == len(layers):
            yield layers[first:index]
            first = index


def named_steps(layers: Sequence[Layer]) -> dict[str, Sequence[Layer]]:
    """For each name, give the time steps of its native LIF neuron if it has one, and else its last layer."""
    chosen: dict[str, Sequence[Layer]] = {}
    for steps in neuron_steps(layers):
        if len(chosen.get(steps[0].name, ())) <= 1:
            chosen[steps[0].name] = steps
    return chosen


def accumulator_bits(steps: Sequence[Layer]) -> int:
    """Return the width that holds each step's finished sum, with what the step before has kept, for every input."""
    bits, kept = 0, (0, 0)
    for layer in steps:
        low, high = (own + carried for own, carried in zip(layer.sum_range(), kept, strict=True))
        bits = max(bits, 1 + max(int(high.max()), -1 - int(low.min()), 0).bit_length())
        if layer.carry:
            bits, kept = max(bits, THRESHOLD_BIT + 2), layer.carry.kept_range(low, high, layer.output.ceiling)
    return bits


@dataclass(frozen=True, eq=False)
class Port:
    """Where a float32 tensor of the ONNX graph meets an integer one.

    Per channel and in float32, an input is `clamp(floor(x / scale + (zero + 0.5)), 0, ceiling)` and an output is
    `(value - zero) · scale`. Several input ports may share a name, such as the two rails of a signed input.
    """

    name: str
    shape: tuple[int, ...]  # as ONNX has it, for one frame: a reshaping of channels × height × width
    tensor: Tensor
    scale: NDArray[np.float32]
    zero: NDArray[np.float32]
    channels_last: bool = False  # An input's `shape` is then a reshaping of height × width × channels.
    tie_origin: tuple[float, ...] = ()  # If given, an input's ties go to an even distance from its channel's origin.
    holds_frame: bool = False  # An input's tensor is the frame itself, which the graph neither rounds nor clips.

    @property
    def frame_shape(self) -> FrameShape:
        whole = bool((self.scale == 1).all() and (self.zero % 1 == 0).all())
        return FrameShape.of_model(self.shape[1:], channels_last=self.channels_last, takes_integers=whole)


@dataclass(frozen=True, eq=False)
class Network:
    inputs: tuple[Port, ...]
    layers: tuple[Layer, ...]  # in an order in which they can run
    outputs: tuple[Port, ...]
    tail: bytes = b""  # an ONNX model that the host runs from `outputs` to the source graph's outputs, if they differ
    tail_operators: tuple[str, ...] = ()  # of the source graph's nodes in it, for reports
    # Each pair names an input and the output that it takes over for the next frame. It starts at 0.0.
    states: tuple[tuple[str, str], ...] = ()

    def feed(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        """Name and arrange a frame of the host's, with its batch axis, as the ONNX graph takes it."""
        return {self.inputs[0].name: self.inputs[0].frame_shape.to_model(frame)}

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys([port.tensor for port in self.inputs] + [layer.output for layer in self.layers]))

    @property
    def layer_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer.name for layer in self.layers))
