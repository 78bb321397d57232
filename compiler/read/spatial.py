"""Readers of operators that combine positions or channels: weighted layers, pools and resizing."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Indices, Piece, Reals, Sum
from spikedet.compiler.read.call import Call, reads
from spikedet.compiler.read.operand import TANGLED, Operand
from spikedet.compiler.read.sequences import also_in_1d
from spikedet.compiler.refusal import UnsupportedError
from spikedet.compiler.resample import AxisWeights, assemble, resample
from spikedet.spec.network import MAX_SIDE, Pair

PROBES_AT_ONCE = 64
MAX_PHASES = 32 * 32  # Each phase of a transposed convolution is a layer.
MAX_TAPS = 2**36  # This counts the taps at all the positions of one channel.


def _pair(values: object) -> Pair:
    first, second = np.broadcast_to(np.asarray(values), 2).tolist()
    return first, second


@dataclass(frozen=True)
class Sliding:
    geometry: ConvGeometry
    size: Pair
    pads: tuple[int, ...]  # They are in the order top, left, bottom, right.


def _sliding(call: Call, kernel: Pair) -> Sliding:
    """Read the geometry that `Conv` and the pools share."""
    shape = call.padded_operand().shape
    source = np.array(shape[2:])
    stride, dilation = (np.array(_pair(call.attribute(name, 1))) for name in ("strides", "dilations"))
    pads = np.reshape(call.attribute("pads", (0,) * 4), (2, 2))
    if min(*stride, *dilation, *kernel) < 1 or pads.min() < 0 or max(*stride, *dilation, *pads.flat) > MAX_SIDE:
        raise UnsupportedError(f"a stride, dilation or padding is not within 1 to {MAX_SIDE}. Export it again.")
    extent = (np.array(kernel) - 1) * dilation + 1
    mode = call.require("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if mode.startswith("SAME"):
        needed = (-(-source // stride) - 1) * stride + extent - source
        if (dilation > 1).any() or (needed < -1).any():
            raise UnsupportedError("runtimes disagree on auto_pad with this dilation or stride. State the pads.")
        needed = np.maximum(needed, 0)
        before = needed // 2 if mode == "SAME_UPPER" else needed - needed // 2
        pads = np.array([before, needed - before])
    elif mode == "VALID":
        pads = 0 * pads
    room = source + pads.sum(axis=0) - extent
    size = room // stride + 1
    if call.attribute("ceil_mode", 0):
        size = -(-room // stride) + 1
        size -= (size - 1) * stride >= source + pads[0]  # No kernel starts in the padding.
    if size.min() < 1:
        raise UnsupportedError(f"its kernel is larger than its input of {list(shape)}. Use a larger input size.")
    if math.prod(kernel) * math.prod(size.tolist()) > MAX_TAPS:
        raise UnsupportedError("its kernel times its positions is past 2^36. Use a smaller kernel or less padding.")
    return Sliding(ConvGeometry(kernel, _pair(stride), _pair(dilation), _pair(-pads[0])), _pair(size), tuple(pads.flat))


def _through_margin(operand: Operand, geometry: ConvGeometry) -> ConvGeometry:
    assert operand.margin is not None
    return ConvGeometry(
        geometry.kernel,
        geometry.stride,
        geometry.dilation,
        _pair(np.subtract(geometry.origin, operand.margin.pads[:2])),
    )


def _kernel_weights(call: Call) -> Reals:
    weights = call.constant(1)
    if weights.ndim != 4 or len(call.padded_operand().shape) != 4:
        raise UnsupportedError("it is not a 1-D or 2-D convolution. Fold the third axis into the channels.")
    if tuple(call.attribute("kernel_shape", weights.shape[2:])) != weights.shape[2:]:
        raise UnsupportedError("its kernel_shape is not that of its weights. Export the model again.")
    return weights


def _check_channels(channels: int, inputs: int, outputs: int, groups: int) -> None:
    if groups < 1 or channels != inputs or inputs % groups or outputs % groups:
        raise UnsupportedError(f"its weights do not fit its input's {channels} channels. Export the model again.")


@reads("Conv")
@also_in_1d
def convolve(call: Call) -> Operand:
    """It is 1-D or 2-D with constant weights: dense, grouped or depthwise, with any stride, dilation and padding."""
    weights, operand, groups = _kernel_weights(call), call.padded_operand(), call.attribute("group", 1)
    _check_channels(operand.shape[1], weights.shape[1] * groups, len(weights), groups)
    sliding = _sliding(call, _pair(weights.shape[2:]))
    if operand.margin and (operand.margin.fill == 0 or not any(sliding.pads)):
        total, geometry, fill = operand.sum, _through_margin(operand, sliding.geometry), operand.margin.fill
    else:
        total, geometry, fill = call.map(), sliding.geometry, 0.0
    call.dense_macs = weights.size * math.prod(sliding.size)
    result = sums.convolve(total, weights, geometry, sliding.size, call.name, fill=fill, synaptic=True)
    return Operand.of(result.affine(offset=call.constant(2, default=0.0)))


@reads("ConvTranspose")
@also_in_1d
def convolve_transposed(call: Call) -> Operand:
    """It is 1-D or 2-D, has no dilation, and costs one convolution for each phase of the stride."""
    if _pair(call.attribute("dilations", 1)) != (1, 1):
        raise UnsupportedError("dilations are not implemented. Use a larger kernel, with zeros between its weights.")
    weights, groups = _kernel_weights(call), call.attribute("group", 1)
    view = sums.as_view(call.map(), call.name)
    _check_channels(view.channels, len(weights), groups, groups)
    call.dense_macs = weights.size * math.prod(view.size)
    kernel = weights.shape[2:]
    weights = (
        weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(-1, len(weights) // groups, *kernel)
    )
    stride = _pair(call.attribute("strides", 1))
    before, size = _transposed_extent(call, view.size, kernel, stride)
    if min(stride) < 1 or math.prod(stride) > MAX_PHASES or not 0 <= before.min() <= before.max() <= MAX_SIDE:
        raise UnsupportedError("its stride is past 32×32, or its padding is not valid. Upsample in several layers.")
    pieces = []
    for y, x in np.ndindex(*np.minimum(stride, size)):
        last, first_tap = np.divmod(np.add(before, (y, x)), stride)
        taps = weights[:, :, first_tap[0] :: stride[0], first_tap[1] :: stride[1]][:, :, ::-1, ::-1]
        taps = taps if taps.size else 0 * weights[:, :, :1, :1]
        geometry = ConvGeometry(_pair(taps.shape[2:]), origin=_pair(last + 1 - taps.shape[2:]))
        ys, xs = range(y, size[0], stride[0]), range(x, size[1], stride[1])
        part = sums.convolve(view, taps, geometry, (len(ys), len(xs)), call.name, synaptic=True)
        pieces.append(Piece(ys, xs, part.affine(offset=call.constant(2, default=0.0))))
    return Operand.of(assemble(pieces, call.name))


def _transposed_extent(call: Call, source: Pair, kernel: tuple[int, ...], stride: Pair) -> tuple[Indices, Indices]:
    """Return how much of the full result is cut off before the output on each axis, and the output's size."""
    mode = call.require("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    full = (np.array(source) - 1) * stride + kernel + call.attribute("output_padding", 0)
    if stated := call.attribute("output_shape"):
        size = np.array(stated[-2:])
    elif mode.startswith("SAME"):
        size = np.multiply(source, stride)
        if (size > full).any():
            raise UnsupportedError("runtimes disagree on auto_pad with a kernel under the stride. State the pads.")
    else:
        pads = np.reshape(call.attribute("pads", (0,) * 4), (2, 2)) * (mode != "VALID")
        return pads[0], full - pads.sum(axis=0)
    cut = np.maximum(full - size, 0)
    return cut // 2 if mode == "SAME_UPPER" else cut - cut // 2, size


@reads("Gemm", "MatMul")
def linear(call: Call) -> Operand:
    """It multiplies by constant weights, over a flattened map or over the channels at each position."""
    call.require("transA", 0)
    if isinstance(call.arguments[1], Operand):
        raise UnsupportedError("it multiplies two computed matrices, as attention does. Use DSSA for attention.")
    operand, weights = call.operand(), call.constant(1)
    if weights.ndim != 2:
        raise UnsupportedError("its weights are not a matrix. Use a linear layer.")
    weights = weights if call.attribute("transB", 0) else weights.T
    _check_channels(operand.shape[-1], weights.shape[1], 1, 1)
    total, plane = operand.sum, math.prod(operand.sum.size)
    channel, position = np.divmod(operand.indices().reshape(-1, weights.shape[1]), plane)
    call.dense_macs = weights.size * len(channel)
    shape = (*operand.shape[:-1], len(weights))
    if len(channel) == 1:
        kernel = np.zeros((total.channels * plane, len(weights)), weights.dtype)
        np.add.at(kernel, channel[0] * plane + position[0], weights.T)
        kernel = kernel.T.reshape(len(weights), total.channels, *total.size)
        result = Operand(
            sums.convolve(total, kernel, ConvGeometry(total.size), (1, 1), call.name, synaptic=True), shape
        )
    elif (channel == channel[:1]).all() and (position == position[:, :1]).all():
        view = sums.as_view(total, call.name).select(channel[0])
        mixed = sums.convolve(view, weights[:, :, None, None], ConvGeometry(), total.size, call.name, synaptic=True)
        order = position[:, :1] + plane * np.arange(len(weights), dtype=np.int32)
        result = Operand.arranged(mixed, order.reshape(shape))
    else:
        raise UnsupportedError(TANGLED)
    bias = result.per_channel(call.constant(2, default=0.0)) * call.attribute("beta", 1.0)
    return result.with_sum(result.sum.affine(call.attribute("alpha", 1.0), bias))


def _pool(call: Call) -> Sliding:
    if len(call.padded_operand().shape) != 4:
        raise UnsupportedError("it is not a 1-D or 2-D pool. Fold the third axis into the channels.")
    sliding = _sliding(call, _pair(call.attribute("kernel_shape")))
    for axis, length in enumerate(call.padded_operand().shape[2:]):
        taps = sliding.geometry.reads(axis, sliding.size[axis])
        if not ((taps >= 0) & (taps < length)).any(axis=1).all():
            raise UnsupportedError("some of its windows hold only padding. Use less padding.")
    return sliding


@reads("MaxPool")
@also_in_1d
def max_pool(call: Call) -> Operand:
    """It is 1-D or 2-D, with any stride, dilation, padding and `ceil_mode`, but gives no indices."""
    operand, sliding = call.padded_operand(), _pool(call)
    if operand.margin is None or operand.margin.fill > 0:
        return Operand.of(sums.maximum(call.map(), sliding.geometry, sliding.size, call.name))
    view = sums.as_view(operand.sum, call.name)
    if np.maximum(sums.bounds(view)[0], -1e30).min() >= operand.margin.fill:  # The padding then never wins.
        geometry = _through_margin(operand, sliding.geometry)
        inside = (geometry.reads(axis, sliding.size[axis]) for axis in (0, 1))
        if all(((taps >= 0) & (taps < side)).any(axis=1).all() for taps, side in zip(inside, view.size, strict=True)):
            return Operand.of(sums.maximum(view, geometry, sliding.size, call.name))
    return Operand.of(sums.maximum(call.map(), sliding.geometry, sliding.size, call.name))


@reads("AveragePool")
@also_in_1d
def average_pool(call: Call) -> Operand:
    """It is 1-D or 2-D, with any stride, dilation, padding, `ceil_mode` and `count_include_pad`."""
    sliding, total = _pool(call), call.map()
    axes = []
    for axis, length in enumerate(total.size):
        before, after = sliding.pads[axis::2] if call.attribute("count_include_pad", 0) else (0, 0)
        taps = sliding.geometry.reads(axis, sliding.size[axis])
        counts = ((taps >= -before) & (taps < length + after)).sum(axis=1)
        weights = [np.full(taps.shape[1], 1 / count) for count in counts]
        axes.append(AxisWeights(taps[:, 0], weights, sliding.geometry.dilation[axis]))
    return Operand.of(resample(total, axes[0], axes[1], call.name))


@reads("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax")
def reduce(call: Call) -> Operand:
    """They reduce any number of positions. The mean and the sum may also go over channels."""
    operand, op_type = call.operand(), call.node.op_type
    rank = len(operand.shape)
    axes = call.constant(1, "axes", range(2, rank) if op_type.startswith("Global") else ())
    if not axes.size and call.attribute("noop_with_empty_axes", 0):
        return operand
    axes = sorted(set((axes % rank).tolist())) or list(range(rank))
    if not operand.is_map and rank == 4 and axes == [2, 3]:
        operand = Operand.of(call.map())
    kept = [axis for axis in range(rank) if axis not in axes]
    count = math.prod(operand.shape[axis] for axis in axes)
    groups = np.sort(operand.indices().transpose(kept + axes).reshape(-1, count), axis=1)
    total, order = _reduced(call, operand.sum, groups, take_maximum="Max" in op_type)
    shape = [1 if axis in axes else side for axis, side in enumerate(operand.shape)]
    shape = shape if call.attribute("keepdims", 1) else [shape[axis] for axis in kept]
    return Operand.arranged(
        total.affine(1 if "Max" in op_type or "Sum" in op_type else 1 / count), order.reshape(shape)
    )


def _reduced(call: Call, total: Sum, groups: np.ndarray, take_maximum: bool) -> tuple[Sum, np.ndarray]:
    """Reduce each row of flat indices, if all rows span the same whole axes of the sum."""
    full = (total.channels, *total.size)
    spans = [len(np.unique(along)) for along in np.unravel_index(groups[0], full)]
    left = tuple(side // span for side, span in zip(full, spans, strict=True))
    pattern = np.arange(math.prod(full)).reshape(full)[: spans[0], : spans[1], : spans[2]].ravel()
    corners = np.unravel_index(groups[:, 0], full)
    if (
        any(span not in (1, side) for side, span in zip(full, spans, strict=True))
        or any((corner >= side).any() for corner, side in zip(corners, left, strict=True))
        or not np.array_equal(groups - groups[:, :1], np.broadcast_to(pattern[: groups.shape[1]], groups.shape))
        or len(pattern) != groups.shape[1]
        or (take_maximum and spans[0] > 1)
    ):
        raise UnsupportedError("it reduces along these axes. Reduce over the height and the width.")
    geometry, size = ConvGeometry(_pair(spans[1:])), _pair(left[1:])
    if take_maximum:
        result = sums.maximum(total, geometry, size, call.name)
    else:
        result = sums.convolve(total, np.ones((left[0], spans[0], 1, 1)), geometry, size, call.name)
    return result, np.ravel_multi_index(corners, left).astype(np.int32)


@reads("Resize", "Upsample")
def resize(call: Call) -> Operand:
    """It resizes the height and width: nearest, linear or cubic, in any alignment that does not crop."""
    if call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise UnsupportedError("tf_crop_and_resize is not implemented. Use Slice, then Resize.")
    call.require("keep_aspect_ratio_policy", "stretch")
    if call.node.outputs[0].dtype not in (None, ir.DataType.FLOAT):
        call.require("mode", "nearest")  # Integers would be truncated.
    total = call.map()
    sizes, axes = call.constant(3), [axis % 4 for axis in call.attribute("axes", range(4))]
    by_sizes = sizes is not None and sizes.size > 0

    def probed(planes: Reals) -> Reals:
        """Return what onnxruntime makes of each plane, which it is given as a channel."""
        wanted = (
            [len(planes) if axis == 1 else side for axis, side in zip(axes, sizes, strict=True)] if by_sizes else []
        )
        result = call.run(planes[None].astype(np.float32), {3: np.array(wanted, np.int64)} if by_sizes else {})[0]
        if result.shape[:2] != (1, len(planes)) or (by_sizes and 1 in axes and sizes[axes.index(1)] != total.channels):
            raise UnsupportedError("it resizes the batch or the channels. Resize the height and width only.")
        return result[0]

    def matrix(axis: int) -> Reals:
        """Light one row or column at a time, a few planes in each run to bound the memory."""
        lines = np.expand_dims(np.eye(total.size[axis], dtype=np.float32), 2 - axis)
        batches = np.array_split(np.broadcast_to(lines, (len(lines), *total.size)), -(-len(lines) // PROBES_AT_ONCE))
        return np.concatenate([probed(planes).take(0, axis=2 - axis) for planes in batches]).T.astype(float)

    return Operand.of(
        resample(total, AxisWeights.from_matrix(matrix(0)), AxisWeights.from_matrix(matrix(1)), call.name)
    )
