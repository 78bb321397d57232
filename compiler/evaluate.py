"""Runs the typed graph in floating point, for calibration. Values are channels × height × width."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from operator import mul

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from spikedet.compiler.graph import ConvGeometry, Graph, Link, Node, Sum
from spikedet.compiler.onnx_run import node_session
from spikedet.spec.network import Pair

FeatureMap = NDArray[np.float32]
GraphInput = FeatureMap | Mapping[Node, FeatureMap]  # A graph with state has a value for each of its input nodes.


def evaluate(graph: Graph, frame: GraphInput) -> Iterator[tuple[Node, FeatureMap, Mapping[Node, FeatureMap]]]:
    """Yield each node with its sum before rounding and clipping, and with its own and its sources' values."""
    nodes = graph.nodes()
    last_reader = {source: node for node in nodes for source in node.sources}
    values: dict[Node, FeatureMap] = {}
    for node in nodes:
        if node.pieces:
            total = _total(node, values)
        else:
            total = (frame[node] if isinstance(frame, Mapping) else frame).reshape(node.channels, *node.size)
        values[node] = np.ceil(total) - 1 if node.strict else np.floor(total) if node.integer else total
        if node.tie_origin is not None:
            values[node] -= (values[node] == total) * ((values[node] - column(node.tie_origin)) % 2)
        if node.clipped:
            values[node] = np.clip(values[node], column(node.low), column(node.high))
        yield node, total, values
        for source in {*node.sources, node}:
            if last_reader.get(source, node) is node:
                del values[source]


def column(per_channel: NDArray) -> FeatureMap:
    return per_channel.astype(np.float32)[:, None, None]


def _total(node: Node, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    if node.maximum:
        link = node.links[0]
        return _over_taps(np.maximum, under_taps(read_by(link, values), link.geometry, node.size, -np.inf))
    total = summed(node, values)
    if node.product:
        return total * values[node.product.source][node.product.channels] + column(node.product.offset)
    return total


def summed(node: Node, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    """Return a node's sum before any gate."""
    total = np.empty((node.channels, *node.size), np.float32)
    for piece in node.pieces:
        total[:, *piece.slices] = _sum(piece.sum, values)
    return total


def read_by(link: Link, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    return values[link.source][link.inputs[0, 0] : link.inputs[-1, -1] + 1]


def _sum(total: Sum, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    result = column(total.bias)
    for link in total.links:
        result = result + column(link.gain) * convolve(read_by(link, values), link.weights, link.geometry, total.size)
        if link.outside is not None:
            beyond = np.zeros((1, *link.source.size), np.float32)
            result = result + convolve(beyond, link.outside[:, None], link.geometry, total.size, fill=1)
    return result


def _framed(values: FeatureMap, geometry: ConvGeometry, size: Pair, fill: float) -> FeatureMap:
    """Cut out the part of the source that the taps cover, and pad it where that is outside."""
    channels, height, width = values.shape
    (top, bottom), (left, right) = _margins(geometry, size, (height, width))
    if max(top, bottom, left, right) > 0:  # np.pad would take longer than a small layer's convolution.
        y, x = max(top, 0), max(left, 0)
        padded = np.full((channels, y + height + max(bottom, 0), x + width + max(right, 0)), fill, values.dtype)
        padded[:, y : y + height, x : x + width] = values
        values = padded
    return values[:, max(-top, 0) : values.shape[1] + min(bottom, 0), max(-left, 0) : values.shape[2] + min(right, 0)]


_margins = lru_cache(maxsize=1024)(ConvGeometry.margins)


def under_taps(values: FeatureMap, geometry: ConvGeometry, size: Pair, fill: float = 0) -> FeatureMap:
    """Return a view as channels × positions × taps, in which positions and taps have two axes each."""
    framed = _framed(values, geometry, size, fill)
    steps = framed.strides[1:]
    strides = (framed.strides[0], *map(mul, steps, geometry.stride), *map(mul, steps, geometry.dilation))
    return np.lib.stride_tricks.as_strided(framed, (len(framed), *size, *geometry.kernel), strides, writeable=False)


def _over_taps(combine: np.ufunc, taps: FeatureMap) -> FeatureMap:
    if taps.shape[4] > taps.shape[2]:
        return combine.reduce(taps, axis=(3, 4))
    return reduce(combine, (taps[..., y, x] for y, x in np.ndindex(*taps.shape[3:])))  # NumPy is slow on short axes.


def convolve(values: FeatureMap, weights: NDArray, geometry: ConvGeometry, size: Pair, fill: float = 0) -> FeatureMap:
    groups = len(values) // weights.shape[1]
    if weights.shape[1:] == (1, 1, 1) and len(weights) == groups:
        return _over_taps(np.add, under_taps(values, geometry, size, fill)) * column(weights.ravel())
    feeds = {
        "values": np.ascontiguousarray(_framed(values, geometry, size, fill)[None]),
        "weights": np.ascontiguousarray(np.broadcast_to(weights, weights.shape[:2] + geometry.kernel), np.float32),
    }
    stride = (max(geometry.stride[0], 1), max(geometry.stride[1], 1))
    return np.broadcast_to(_convolver(groups, stride, geometry.dilation).run(None, feeds)[0][0], (len(weights), *size))


@lru_cache(maxsize=256)
def _convolver(groups: int, stride: Pair, dilation: Pair) -> onnxruntime.InferenceSession:
    node = helper.make_node("Conv", ["values", "weights"], ["sums"], group=groups, strides=stride, dilations=dilation)
    return node_session(node, 11, dict.fromkeys(node.input, np.dtype(np.float32)))
