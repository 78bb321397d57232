"""Passes that put neurons and ReLUs where they cost least."""

from collections.abc import Hashable

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Indices, Node


def fuse_activations(graph: Graph) -> None:
    """Move a scaling, rounding or clipping into the node before it, where nothing else reads those channels."""
    reads = _reads_per_channel(graph)
    for node in graph.nodes():
        link = node.copied
        if link is None or node.selects or link.source.maximum or link.source.selects or not link.source.pieces:
            continue
        if (reads[link.source][link.picked] > 1).any():
            continue
        gain, offset = link.factors, node.pieces[0].sum.bias
        if link.source.integer and not (
            node.integer and (gain == 1).all() and not node.strict and node.tie_origin is None
        ):
            continue
        fused = link.source.take(link.picked).affine(gain, sums.floor(offset) if link.source.integer else offset)
        low, high = (sums.floor(end, node.tie_origin) if node.integer else end for end in (fused.low, fused.high))
        fused.low, fused.high = np.clip(low, node.low, node.high), np.clip(high, node.low, node.high)
        if not link.source.integer:
            fused.integer, fused.strict, fused.tie_origin = node.integer, node.strict, node.tie_origin
        spans = fused.high - fused.low
        if not node.integer or len(np.unique(spans[spans > 0])) <= 1:  # A tensor has one ceiling.
            node.become(fused)


def _reads_per_channel(graph: Graph) -> dict[Node, Indices]:
    nodes = graph.nodes()
    reads = {node: np.zeros(node.channels, np.intp) for node in nodes}
    for node in nodes:
        for link in node.links:
            np.add.at(reads[link.source], link.inputs[link.group] if link.inputs.shape[1] == 1 else link.inputs, 1)
        if node.product:
            reads[node.product.source][node.product.channels] += 1
    for output in graph.outputs:
        reads[output.node] += 1
    return reads


def merge_twins(graph: Graph) -> None:
    """Fire once where several branches each begin with the same neuron or pool on the same tensor."""
    readers, seen = graph.readers(), dict[Hashable, Node]()
    for node in graph.nodes():
        if not (node.copied or node.maximum):
            continue
        link = node.links[0]
        arrays = (link.picked, link.factors, node.pieces[0].sum.bias, node.low, node.high)
        kind = (node.integer, node.strict, node.maximum, None if node.tie_origin is None else node.tie_origin.tobytes())
        key = (link.source, link.geometry, node.size, kind, *(each.tobytes() for each in arrays))
        if (twin := seen.setdefault(key, node)) is not node:
            for reader in readers[node]:
                reader.redirect(node, twin, np.arange(node.channels))
            for output in graph.outputs:
                output.node = twin if output.node is node else output.node


def find_conversion(graph: Graph) -> None:
    """Mark the graph as converted if a weighted layer depends on a clipping without a rounding, such as a ReLU."""
    rectified: set[Node] = set()
    for node in graph.nodes():
        graph.converted |= any(link.source_op_name and link.source in rectified for link in node.links)
        if not node.integer and (node.clipped or any(source in rectified for source in node.sources)):
            rectified.add(node)
