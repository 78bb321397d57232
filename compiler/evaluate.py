"""Runs the typed graph in floating point, for calibration. Values are channels × height × width."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from operator import mul

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from spikedet.compiler.graph import Graph, Link, Node, Sum, Window
from spikedet.compiler.runtime import node_session
from spikedet.spec.network import Pair

Values = NDArray[np.float32]


def evaluate(
    graph: Graph, frame: Values, given: Mapping[Node, Values] | None = None
) -> Iterator[tuple[Node, Values, Mapping[Node, Values]]]:
    """Each node with its sum before rounding and clipping, and the values of itself and its sources."""
    nodes = graph.nodes()
    last_reader = {source: node for node in nodes for source in node.sources}
    known = {graph.input: frame.reshape(graph.input.channels, *graph.input.size), **(given or {})}
    values: dict[Node, Values] = {}
    for node in nodes:
        total = known[node] if node in known else _total(node, values)
        values[node] = np.floor(total) if node.integer else total
        if node.clipped:
            values[node] = np.clip(values[node], column(node.low), column(node.high))
        yield node, total, values
        for source in {*node.sources, node}:
            if last_reader.get(source, node) is node:
                del values[source]


def column(per_channel: NDArray) -> Values:
    return per_channel.astype(np.float32)[:, None, None]


def _total(node: Node, values: Mapping[Node, Values]) -> Values:
    if node.maximum:
        link = node.links[0]
        return _over_taps(np.maximum, under_taps(read_by(link, values), link.window, node.size, -np.inf))
    total = np.empty((node.channels, *node.size), np.float32)
    for piece in node.pieces:
        ys, xs = (slice(along.start, along.stop, along.step) for along in (piece.ys, piece.xs))
        total[:, ys, xs] = _sum(piece.sum, values)
    if node.product:
        return total * values[node.product.source][node.product.channels] + column(node.product.offset)
    return total


def read_by(link: Link, values: Mapping[Node, Values]) -> Values:
    return values[link.source][link.inputs[0, 0] : link.inputs[-1, -1] + 1]


def _sum(total: Sum, values: Mapping[Node, Values]) -> Values:
    result = column(total.bias)
    for link in total.links:
        result = result + column(link.gain) * convolve(read_by(link, values), link.weights, link.window, total.size)
        if link.outside is not None:
            beyond = np.zeros((1, *link.source.size), np.float32)
            result = result + convolve(beyond, link.outside[:, None], link.window, total.size, fill=1)
    return result


def _framed(values: Values, window: Window, size: Pair, fill: float) -> Values:
    """Just the part of the source that the window covers, padded where that is outside."""
    channels, height, width = values.shape
    (top, bottom), (left, right) = _margins(window, size, (height, width))
    if max(top, bottom, left, right) > 0:  # np.pad takes longer than a small layer's convolution
        y, x = max(top, 0), max(left, 0)
        padded = np.full((channels, y + height + max(bottom, 0), x + width + max(right, 0)), fill, values.dtype)
        padded[:, y : y + height, x : x + width] = values
        values = padded
    return values[:, max(-top, 0) : values.shape[1] + min(bottom, 0), max(-left, 0) : values.shape[2] + min(right, 0)]


_margins = lru_cache(maxsize=1024)(Window.margins)


def under_taps(values: Values, window: Window, size: Pair, fill: float = 0) -> Values:
    """A view as channels × positions × taps, the last two with two axes each."""
    framed = _framed(values, window, size, fill)
    steps = framed.strides[1:]
    strides = (framed.strides[0], *map(mul, steps, window.stride), *map(mul, steps, window.dilation))
    return np.lib.stride_tricks.as_strided(framed, (len(framed), *size, *window.kernel), strides, writeable=False)


def _over_taps(combine: np.ufunc, taps: Values) -> Values:
    if taps.shape[4] > taps.shape[2]:
        return combine.reduce(taps, axis=(3, 4))
    return reduce(combine, (taps[..., y, x] for y, x in np.ndindex(*taps.shape[3:])))  # NumPy is slow on short axes


def convolve(values: Values, weights: NDArray, window: Window, size: Pair, fill: float = 0) -> Values:
    groups = len(values) // weights.shape[1]
    if weights.shape[1:] == (1, 1, 1) and len(weights) == groups:
        return _over_taps(np.add, under_taps(values, window, size, fill)) * column(weights.ravel())
    feeds = {
        "values": np.ascontiguousarray(_framed(values, window, size, fill)[None]),
        "weights": np.ascontiguousarray(np.broadcast_to(weights, weights.shape[:2] + window.kernel), np.float32),
    }
    stride = (max(window.stride[0], 1), max(window.stride[1], 1))
    return np.broadcast_to(_convolver(groups, stride, window.dilation).run(None, feeds)[0][0], (len(weights), *size))


@lru_cache(maxsize=256)
def _convolver(groups: int, stride: Pair, dilation: Pair) -> onnxruntime.InferenceSession:
    node = helper.make_node("Conv", ["values", "weights"], ["sums"], group=groups, strides=stride, dilations=dilation)
    return node_session(node, 11, dict.fromkeys(node.input, np.dtype(np.float32)))
