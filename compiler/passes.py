"""Rewrites of the typed graph. Each leaves what the outputs compute unchanged."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Graph, Indices, Link, Node, Product, Reals, Sum, whole
from spikedet.compiler.resample import AxisWeights, resample

MAX_POOLED = 255  # the core compares single bytes


def fuse_activations(graph: Graph) -> None:
    """Moves a scaling, rounding or clipping into the node before it, where nothing else reads those channels."""
    reads = _reads_per_channel(graph)
    for node in graph.nodes():
        link = node.copied
        if link is None or node.selects or link.source.maximum or link.source.selects or not link.source.pieces:
            continue
        if (reads[link.source][link.picked] > 1).any():
            continue
        gain, offset = link.factors, node.pieces[0].sum.bias
        if link.source.integer and not (node.integer and (gain == 1).all()):
            continue
        fused = _affine(link.source.take(link.picked), gain, sums.floor(offset) if link.source.integer else offset)
        low, high = (sums.floor(fused.low), sums.floor(fused.high)) if node.integer else (fused.low, fused.high)
        fused.low, fused.high = np.clip(low, node.low, node.high), np.clip(high, node.low, node.high)
        fused.integer = node.integer
        spans = fused.high - fused.low
        if not node.integer or len(np.unique(spans[spans > 0])) <= 1:  # a tensor has one ceiling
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


def _affine(node: Node, gain: Reals, offset: Reals) -> Node:
    product = node.product and replace(node.product, offset=node.product.offset * gain + offset)
    pieces = tuple(replace(piece, sum=piece.sum.affine(gain, 0 if product else offset)) for piece in node.pieces)
    low, high = sums.scale_bounds(node.low, node.high, gain)
    return replace(node, pieces=pieces, product=product, low=low + offset, high=high + offset)


def _is_one_byte(node: Node) -> bool:
    return node.integer and (node.high - node.low).max() <= MAX_POOLED


def fire_before_pooling(graph: Graph) -> None:
    """A neuron or ReLU never reorders values, so it can go before a maximum, which then compares short spike trains."""
    waiting = graph.nodes()
    while waiting:
        node = waiting.pop()
        link = node.copied
        if link is None or not link.source.maximum or _is_one_byte(link.source):
            continue
        if (link.factors < 0).any() or not (node.integer or node.clipped):
            continue
        pool = link.source.links[0]
        before = pool.source.view(pool.picked[link.picked]).affine(link.factors, node.pieces[0].sum.bias)
        fired = replace(node, size=before.size, pieces=whole(before))
        node.become(sums.maximum(fired.view(), pool.geometry, node.size, link.source.name).links[0].source)
        waiting.append(fired)


def _redirect(node: Node, old: Node, new: Node, position: Indices) -> None:
    """Makes `node` read channel `position[c]` of `new` wherever it read channel `c` of `old`."""
    node.relink(lambda link: [replace(link, source=new, inputs=position[link.inputs]) if link.source is old else link])
    if node.product and node.product.source is old:
        node.product = Product(new, position[node.product.channels], node.product.offset)


def merge_twins(graph: Graph) -> None:
    """Fires once where several branches each begin with the same neuron or pool on the same tensor."""
    readers, seen = graph.readers(), dict[Hashable, Node]()
    for node in graph.nodes():
        if not (node.copied or node.maximum):
            continue
        link = node.links[0]
        arrays = (link.picked, link.factors, node.pieces[0].sum.bias, node.low, node.high)
        key = (link.source, link.geometry, node.size, node.integer, node.maximum, *(each.tobytes() for each in arrays))
        if (twin := seen.setdefault(key, node)) is not node:
            for reader in readers[node]:
                _redirect(reader, node, twin, np.arange(node.channels))
            for output in graph.outputs:
                output.node = twin if output.node is node else output.node


def find_conversion(graph: Graph) -> None:
    """A network is converted if a weighted layer depends on a clipping without a rounding, such as a ReLU."""
    rectified: set[Node] = set()
    for node in graph.nodes():
        graph.converted |= any(link.source_op_name and link.source in rectified for link in node.links)
        if not node.integer and (node.clipped or any(source in rectified for source in node.sources)):
            rectified.add(node)


def compare_wide_values(graph: Graph) -> None:
    """Spells a maximum over values of more than 8 steps as a chain of max(a, b) = a + ReLU(b − a), axis by axis."""
    for node in graph.nodes():
        rectified = graph.converted and not node.integer and (node.low >= 0).all()  # so calibration makes it one byte
        if not node.maximum or _is_one_byte(node) or rectified:
            continue
        link = node.links[0]
        best = link.source.view(link.picked)
        for axis in (0, 1):
            best = _running_maximum(best, link.geometry, axis, node)
        node.pieces, node.maximum, node.selects = _selection(best, node.name).pieces, False, True


def _selection(total: Sum, name: str) -> Node:
    return replace(sums.make_node(name, total.size, whole(total)), selects=True)


def _running_maximum(total: Sum, geometry: ConvGeometry, axis: int, node: Node) -> Sum:
    view, length = total if total.is_view else _selection(total, node.name).view(), total.size[axis]
    taps = geometry.reads(axis, node.size[axis])
    inside = (taps >= 0) & (taps < length)
    taps = np.where(inside, taps, taps[np.arange(len(taps)), inside.argmax(axis=1)][:, None])  # a repeat never wins
    candidates = []
    for origins in taps.T:
        axes = [AxisWeights.unchanged(side) for side in total.size]
        axes[axis] = AxisWeights(origins, [np.ones(1)] * len(origins))
        candidates.append(resample(view, axes[0], axes[1], node.name))
        if (copy := candidates[-1].links[0].source) is not view.links[0].source:
            copy.selects = True
    best = candidates[0]
    for candidate in candidates[1:]:
        gain = sums.clip(sums.add(candidate, best.affine(-1)), 0, np.inf, node.name)
        best = _selection(sums.add(best, gain), node.name).view()
    return best


def order_channels(graph: Graph) -> None:
    """Stores channels so that each reader's lie together and in its order, which makes shuffles free."""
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
                _redirect(reader, node, node, np.argsort(order))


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
    """Gives every link equal groups of consecutive channels, as the core reads them, by zero weights if need be."""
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


PASSES = (
    fuse_activations,
    fire_before_pooling,
    merge_twins,
    fuse_activations,
    find_conversion,
    compare_wide_values,
    fuse_activations,
    order_channels,
    make_links_regular,
)
