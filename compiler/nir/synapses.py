"""NIR's nodes that hold no state, as sums. A flattened map keeps its layout, and a line is a map of one row."""

import math
from typing import Any

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Reals, Sum
from spikedet.compiler.refusal import UnsupportedError
from spikedet.spec.network import MAX_SIDE, Pair

PASSING = {"Flatten", "Identity", "Input", "Output"}


def numbers(values: Any) -> Reals:
    array = np.asarray(values, float)
    if not np.isfinite(array).all():
        raise UnsupportedError("it has values that are infinite or NaN. Check the training, and export again.")
    return array


def per_channel(values: Any, total: Sum) -> Reals:
    """NIR may state a parameter once, for each channel or for each neuron."""
    array = numbers(values)
    if array.size not in (1, total.channels, total.channels * math.prod(total.size)):
        shape = [total.channels, *total.size]
        raise UnsupportedError(
            f"it has parameters of shape {list(array.shape)} for an input of {shape}. Export it again."
        )
    rows = array.reshape(min(array.size, total.channels), -1)
    if not np.allclose(rows, rows[:, :1], rtol=1e-6, atol=0):
        raise UnsupportedError("its parameters vary with the position. Use one value for each channel.")
    return np.broadcast_to(rows[:, 0], total.channels)


def apply(kind: str, node: Any, total: Sum, name: str) -> tuple[Sum, int]:
    """Return the node's output, and its dense MACs."""
    match kind:
        case _ if kind in PASSING:
            return total, 0
        case "Scale":
            return total.affine(per_channel(node.scale, total)), 0
        case "Threshold":
            return sums.threshold(total.affine(offset=-per_channel(node.threshold, total)), name, strict=True), 0
        case "SumPool2d" | "AvgPool2d":
            kernel = _pair(node.kernel_size, 1)
            geometry, size = _geometry(total, kernel, node.stride, node.padding, 1)
            pooled = sums.shifted(total, geometry, size, name)
            return pooled.affine(1 / math.prod(kernel) if kind == "AvgPool2d" else 1), 0
        case "Affine" | "Linear":
            weights, inputs = numbers(node.weight), total.channels * math.prod(total.size)
            if weights.ndim < 2 or weights.shape[-1] != inputs or weights.size != math.prod(weights.shape[-2:]):
                raise UnsupportedError(
                    f"its weights of {list(weights.shape)} do not fit {inputs} inputs. Flatten first."
                )
            weights = weights.reshape(-1, total.channels, *total.size)
            geometry, size = ConvGeometry(total.size), (1, 1)
        case "Conv1d" | "Conv2d":
            weights = numbers(node.weight)
            weights = weights[:, :, None] if kind == "Conv1d" else weights
            if weights.ndim != 4 or weights.shape[1] * int(node.groups) != total.channels or len(weights) % node.groups:
                raise UnsupportedError(f"its weights do not fit {total.channels} input channels. Export it again.")
            kernel = (weights.shape[2], weights.shape[3])
            geometry, size = _geometry(total, kernel, node.stride, node.padding, node.dilation, line=kind == "Conv1d")
        case _:
            raise UnsupportedError("the core has no such operation. Export the network without it.")
    result = sums.convolve(total, weights, geometry, size, name, synaptic=True)
    bias = getattr(node, "bias", None)
    return result.affine(offset=0 if bias is None else per_channel(bias, result)), weights.size * math.prod(size)


def _pair(values: Any, least: int, line: bool = False) -> Pair:
    y, x = np.broadcast_to(np.ravel(values), 2).astype(int).tolist()
    if not (least <= min(y, x) and max(y, x) <= MAX_SIDE):
        raise UnsupportedError(f"it has a kernel, stride or padding of {y}×{x}. Export it again.")
    return least if line else y, x


def _geometry(
    total: Sum, kernel: Pair, stride: Any, padding: Any, dilation: Any, line: bool = False
) -> tuple[ConvGeometry, Pair]:
    stride, dilation = _pair(stride, 1, line), _pair(dilation, 1, line)
    reach = (np.array(kernel) - 1) * dilation
    if isinstance(padding, str | bytes):
        margin = reach * (padding in ("same", b"same"))
    else:
        margin = 2 * np.array(_pair(padding, 0, line))
    height, width = ((total.size + margin - reach - 1) // stride + 1).tolist()
    if min(height, width) < 1:
        raise UnsupportedError(f"its kernel is larger than its input of {list(total.size)}. Export it again.")
    top, left = (margin // 2).tolist()
    return ConvGeometry(kernel, stride, dilation, (-top, -left)), (height, width)
