"""Checks the rules that every step of the compiler relies on, so that a broken one is caught where it broke."""

import math
from collections.abc import Iterator

import numpy as np

from spikedet.compiler.graph import Graph, Indices, Link, Node
from spikedet.spec.consistency import network_rules
from spikedet.spec.network import Network
from spikedet.spec.target import Target

NodeRules = Iterator[tuple[str, bool]]
"""What would be wrong with a node, and whether the node is free of it. A rule may rely on those before it."""


class VerificationError(RuntimeError):
    """The compiler has broken a rule of its own. This is never the model's fault."""


def verify_graph(graph: Graph, after: str) -> None:
    earlier: set[Node] = set()
    for node in graph.nodes():
        for fault, holds in _node_rules(node, graph, earlier):
            if not holds:
                raise VerificationError(f"After {after}, node {node.name!r} {fault}.")
        earlier.add(node)
    for output in graph.outputs:
        per_channel = output.gain.shape == output.offset.shape == (output.node.channels,)
        if not per_channel or math.prod(output.shape) != output.node.channels * math.prod(output.node.size):
            raise VerificationError(f"After {after}, output {output.name!r} does not have the shape of its node.")


def verify_regular(graph: Graph) -> None:
    """Check that each link reads equal groups of consecutive channels. Calibration and the core need that."""
    for node in graph.nodes():
        for link in node.links:
            in_turn = np.repeat(np.arange(len(link.inputs)), node.channels // len(link.inputs))
            if (np.diff(link.inputs.ravel()) != 1).any() or not np.array_equal(link.group, in_turn):
                raise VerificationError(f"After the structural passes, node {node.name!r} reads scattered channels.")


def verify_network(network: Network, accumulator_bits: int, after: str) -> None:
    """Apply the rules that a stored program has to meet when it is loaded."""
    for part, holds in network_rules(network, Target().model_copy(update={"accumulator_bits": accumulator_bits})):
        if not holds:
            raise VerificationError(f"After {after}, {part} is out of bounds.")


def _node_rules(node: Node, graph: Graph, earlier: set[Node]) -> NodeRules:
    yield "has no ordered bounds for each channel", node.low.shape == node.high.shape and all(node.low <= node.high)
    yield "is computed from nothing", bool(node.pieces) or node is graph.input
    yield "depends on itself", earlier.issuperset(node.sources)
    if node.pieces:
        yield "does not compute each position once", _covers_once(node)
    for piece in node.pieces:
        yield "has a piece whose sum has another size", piece.sum.size == (len(piece.ys), len(piece.xs))
        yield (
            "has no finite bias for each channel",
            piece.sum.channels == node.channels and all(np.isfinite(piece.sum.bias)),
        )
        yield "has a piece without links", bool(piece.sum.links)
    for link in node.links:
        yield from _link_rules(link, node.channels)
    if node.tie_origin is not None:
        yield "rounds ties without an origin for each channel", node.integer and node.tie_origin.shape == node.low.shape
    if node.maximum:
        yield "is a maximum of more than one link", len(node.links) == 1 and node.product is None
    if product := node.product:
        yield "has a gate of another size", product.source.size == node.size
        yield "has no gate for each channel", product.channels.shape == product.offset.shape == (node.channels,)
        yield "is gated by channels that do not exist", _indexes(product.channels, product.source.channels)


def _covers_once(node: Node) -> bool:
    if len(node.pieces) == 1:
        return (list(node.pieces[0].ys), list(node.pieces[0].xs)) == tuple(list(range(side)) for side in node.size)
    covered = np.zeros(node.size, bool)
    for piece in node.pieces:
        covered[piece.slices] = True
    return bool(covered.all()) and sum(len(piece.ys) * len(piece.xs) for piece in node.pieces) == covered.size


def _link_rules(link: Link, channels: int) -> NodeRules:
    kernel = link.geometry.kernel
    yield "has a link that does not feed every channel in order", np.array_equal(link.rows, np.arange(channels))
    yield "has a link without a gain and a group for each channel", link.gain.shape == link.group.shape == (channels,)
    yield "has a gain that is not finite", all(np.isfinite(link.gain))
    yield "reads channels that do not exist", _indexes(link.inputs, link.source.channels)
    yield "reads a group that does not exist", _indexes(link.group, len(link.inputs))
    yield "has weights that do not fit its inputs", link.weights.shape[:2] == (channels, link.inputs.shape[1])
    yield "has weights that do not fit its kernel", link.weights.shape[2:] in ((1, 1), kernel)
    yield "has padding that does not fit its kernel", link.outside is None or link.outside.shape == (channels, *kernel)


def _indexes(indices: Indices, count: int) -> bool:
    return bool(indices.min() >= 0 and indices.max() < count)
