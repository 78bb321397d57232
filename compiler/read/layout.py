"""Readers of operators that only move elements. onnxruntime moves their indices, so every spelling means the same."""

import math

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Sum
from spikedet.compiler.read.call import Call, reads
from spikedet.compiler.read.operand import Margin, Operand
from spikedet.compiler.read.sequences import also_in_1d
from spikedet.compiler.refusal import UnsupportedError


@reads("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice", "Gather", "Expand", "Tile")
def move(call: Call) -> list[Operand]:
    """The arguments are constants. Splits and channel shuffles cost nothing; crops and strided slices cost a copy."""
    return _moved(call, np.int32)


@reads("DepthToSpace", "SpaceToDepth")
def move_blocks(call: Call) -> list[Operand]:
    """Every mode is implemented."""
    return _moved(call, np.float64)  # onnxruntime has no int32 kernel for these.


def _moved(call: Call, dtype: type) -> list[Operand]:
    operand = call.operand()
    orders = call.run(operand.indices().astype(dtype, copy=False))
    if any(order.size == 0 for order in orders):
        raise UnsupportedError("its result is empty. Remove it from the model.")
    return [Operand.arranged(operand.sum, order.astype(np.int32, copy=False)) for order in orders]


@reads("Concat")
def concatenate(call: Call) -> Operand:
    """It joins channels, and costs nothing, since its readers read each part where it is."""
    if not all(isinstance(argument, Operand) for argument in call.arguments):
        raise UnsupportedError("it joins a constant to a tensor. Fold the constant into the next layer's bias.")
    parts = [call.operand(index) for index in range(len(call.arguments))]
    rank = len(parts[0].shape)
    axis = call.attribute("axis") % rank
    if rank == 4 and axis == 1 and parts[0].shape[0] == 1:
        maps = [part.as_map(call.name) for part in parts]
        if len({each.size for each in maps}) > 1:
            raise UnsupportedError("its inputs differ in size. Choose an input size that the strides divide.")
        return Operand.of(sums.concatenate(maps))
    if len({part.sum.size for part in parts}) > 1:
        raise UnsupportedError("it joins maps of different sizes. Concatenate channels only.")
    starts = np.cumsum([0] + [part.sum.channels * math.prod(part.sum.size) for part in parts]).tolist()
    order = np.concatenate([part.indices() + start for part, start in zip(parts, starts, strict=False)], axis)
    return Operand.arranged(sums.concatenate([part.sum for part in parts]), order)


@reads("Pad")
def pad(call: Call) -> Operand | list[Operand]:
    """Any mode and value will do. A convolution or `MaxPool` takes a constant padding over; otherwise it is a copy."""
    if call.attribute("mode", "constant") != "constant":
        call.arguments[2:3] = [None] * len(call.arguments[2:3])  # The unused value would need the indices' type.
        return _moved(call, np.float64)
    return _pad_with_constant(call)


@also_in_1d
def _pad_with_constant(call: Call) -> Operand:
    total = call.map()
    pads = np.zeros((2, 4), int)
    pads[:, call.constant(3, default=range(4))] = call.constant(1, "pads").reshape(2, -1)
    fill = float(call.constant(2, "value", 0.0).item())
    if pads[:, 0].any() or (pads[:, 1] < 0).any():
        raise UnsupportedError("it pads the batch or removes channels. Pad the height and width, and use Slice.")
    before, after = (Sum(total.size, np.full(count, fill), ()) for count in pads[:, 1])
    total = sums.concatenate([before, total, after])
    if not pads[:, 2:].any():
        return Operand.of(total)
    shape = (1, total.channels, *(pads[:, 2:].sum(axis=0) + total.size).tolist())
    padded = Operand(total, shape, margin=Margin(tuple(pads[:, 2:].ravel().tolist()), fill))
    return padded if (pads >= 0).all() else padded.without_margin(call.name)
