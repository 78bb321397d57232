"""Passes that lay channels out as the core reads them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Indices, Link, Node, Product, whole


def order_channels(graph: Graph) -> None:
    """Store channels so that each reader's lie together and in its order, which makes shuffles free."""
    readers = graph.readers()
    fixed = {graph.input, *(output.node for output in graph.outputs)}
    for node in graph.nodes():
        if node in fixed:
            continue
        order = _inherited_order(node)
        if order is None:
            order = _order_by_readers(node, readers[node])
        if (order != np.arange(node.channels)).any():
            node.become(node.take(order))
            for reader in readers[node]:
                reader.redirect(node, node, np.argsort(order))


def _inherited_order(node: Node) -> Indices | None:
    """A node that reads channel by channel, or group by group, follows its source."""
    if node.product:
        return np.argsort(node.product.channels, kind="stable")
    grouped = [link for link in node.links if len(link.inputs) > 1]
    return np.argsort(grouped[0].picked, kind="stable") if grouped else None


def _order_by_readers(node: Node, readers: list[Node]) -> Indices:
    links = [link for reader in readers for link in reader.links if link.source is node]
    read_by = np.zeros((len(links) + 1, node.channels), bool)
    for row, link in enumerate(links):
        read_by[row, link.inputs] = True
    kinds = defaultdict(list)
    for channel in np.lexsort(~read_by[::-1]):
        kinds[read_by[:, channel].tobytes()].append(channel)
    together = all(max(kind) - min(kind) < len(kind) for kind in kinds.values())
    return np.arange(node.channels) if together else np.concatenate(list(kinds.values()))


def make_links_regular(graph: Graph) -> None:
    """Give every link equal groups of consecutive channels, as the core reads them, by zero weights if need be."""
    for node in graph.nodes():
        if node.product and not _consecutive(node.product.channels):
            copy = _copy(node.product.source, node.product.channels, node.name)
            node.product = Product(copy, np.arange(node.channels), node.product.offset)
        if node.maximum and not _consecutive(node.links[0].picked):
            link = node.links[0]
            node.pieces = whole(
                sums.shifted(_copy(link.source, link.picked, node.name).view(), link.geometry, node.size, "")
            )
    for node in graph.nodes():
        node.relink(lambda link: [_regular(link)])


def _consecutive(channels: Indices) -> bool:
    return bool((np.diff(channels.ravel()) == 1).all())


def _copy(source: Node, channels: Indices, name: str) -> Node:
    return Node(
        name, source.size, whole(source.view(channels)), source.low[channels], source.high[channels], source.integer
    )


def _regular(link: Link) -> Link:
    outputs, inputs, weights = len(link.rows), link.inputs, link.weights
    if (np.diff(inputs, axis=1) < 0).any():
        order = np.argsort(inputs, axis=1)
        inputs = np.take_along_axis(inputs, order, axis=1)
        weights = np.take_along_axis(weights, order[link.group][:, :, None, None], axis=1)
    if outputs % len(inputs) == 0:
        group = np.arange(outputs) // (outputs // len(inputs))
        in_turn = inputs[link.group[:: outputs // len(inputs)]]
        if _consecutive(in_turn) and np.array_equal(in_turn[group], inputs[link.group]):
            return replace(link, inputs=in_turn, group=group, weights=weights)
    first, last = inputs.min(), inputs.max()
    dense = np.zeros((outputs, last + 1 - first, *weights.shape[2:]))
    np.add.at(dense, (np.arange(outputs)[:, None], inputs[link.group] - first), weights)
    return replace(link, inputs=np.arange(first, last + 1)[None], group=np.zeros(outputs, np.intp), weights=dense)
