"""Finds how much an error in each node moves the outputs, for all nodes in one pass backwards through the graph."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from spikedet.compiler.evaluate import FeatureMap, column, read_by, summed, under_taps
from spikedet.compiler.graph import Graph, Link, Node
from spikedet.spec.network import Pair


def gradients(
    graph: Graph, values: Mapping[Node, FeatureMap], random: np.random.Generator
) -> Iterator[tuple[Node, FeatureMap]]:
    """Yield the gradient, at each node, of the sum of the outputs with random signs. Roundings count as slopes of 1.

    The square of its product with an error is, on average, the power that this error adds to the outputs.
    """
    found: dict[Node, FeatureMap] = defaultdict(lambda: np.zeros((), np.float32))
    for output in graph.outputs:
        signs = random.integers(0, 2, values[output.node].shape).astype(np.float32) * 2 - 1
        found[output.node] = found[output.node] + signs * column(output.gain)

    def add(source: Node, first: int, gradient: FeatureMap) -> None:
        if not found[source].ndim:
            found[source] = np.zeros_like(values[source])
        found[source][first : first + len(gradient)] += gradient

    for node in reversed(graph.nodes()):
        gradient = found.pop(node)
        yield node, gradient
        if node.clipped and not node.maximum:
            gradient = gradient * ((values[node] > column(node.low)) & (values[node] < column(node.high)))
        if product := node.product:
            add(product.source, product.channels[0], gradient * summed(node, values))
            gradient = gradient * values[product.source][product.channels]
        for piece in node.pieces:
            own = gradient[:, *piece.slices]
            for link in piece.sum.links:
                back = _to_maxima(link, own, values[node], values) if node.maximum else _to_sources(link, own)
                add(link.source, link.inputs[0, 0], back)


def output_power(graph: Graph, values: Mapping[Node, FeatureMap]) -> float:
    outputs = (values[output.node] * column(output.gain) + column(output.offset) for output in graph.outputs)
    return float(sum(np.square(each, dtype=float).sum() for each in outputs))


def _to_sources(link: Link, gradient: FeatureMap) -> FeatureMap:
    groups, inputs = link.inputs.shape
    repeated = tuple(axis + 1 for axis in (0, 1) if link.geometry.stride[axis] == 0)
    gradient = gradient.sum(axis=repeated, keepdims=True) * column(link.gain)
    weights = link.weights.astype(np.float32).reshape(groups, len(gradient) // groups, -1)
    per_tap = weights.swapaxes(1, 2) @ gradient.reshape(groups, len(gradient) // groups, -1)
    per_tap = per_tap.reshape(groups * inputs, *link.weights.shape[2:], *gradient.shape[1:])
    return _scattered(link, np.broadcast_to(per_tap, (len(per_tap), *link.geometry.kernel, *gradient.shape[1:])))


def _to_maxima(link: Link, gradient: FeatureMap, maxima: FeatureMap, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    size: Pair = (maxima.shape[1], maxima.shape[2])
    wins = (
        under_taps(read_by(link, values), link.geometry, size, -np.inf).transpose(0, 3, 4, 1, 2)
        == maxima[:, None, None]
    )
    share = gradient / np.maximum(wins.sum(axis=(1, 2), dtype=np.float32), 1)
    return _scattered(link, wins * share[:, None, None])


def _scattered(link: Link, per_tap: FeatureMap) -> FeatureMap:
    """Add channels × taps × positions up at the places of the source that each tap reads."""
    height, width = link.source.size
    rows, columns = (link.geometry.reads(axis, per_tap.shape[3 + axis]).T for axis in (0, 1))
    if math.prod(per_tap.shape[1:3]) > math.prod(per_tap.shape[3:]):  # The loop takes whichever are fewer.
        per_tap, rows, columns = per_tap.transpose(0, 3, 4, 1, 2), rows.T, columns.T
    result = np.zeros((len(per_tap), height, width), np.float32)
    for y, (from_y, to_y) in enumerate(_inside(places, height) for places in rows):
        for x, (from_x, to_x) in enumerate(_inside(places, width) for places in columns):
            result[:, to_y, to_x] += per_tap[:, y, x, from_y, from_x]
    return result


def _inside(places: np.ndarray, length: int) -> tuple[slice, slice]:
    """Return which of some evenly spaced places lie within a length, and those places themselves."""
    first, end = np.searchsorted(places, (0, length))
    if first == end:
        return slice(0), slice(0)
    return slice(first, end), slice(places[first], places[end - 1] + 1, places[1] - places[0] if len(places) > 1 else 1)
