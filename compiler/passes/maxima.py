"""Passes that suit a maximum to the core, which compares only single bytes."""

from dataclasses import replace

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import ConvGeometry, Graph, Node, Sum, whole
from spikedet.compiler.resample import AxisWeights, resample

MAX_POOLED = 255


def _is_one_byte(node: Node) -> bool:
    return node.integer and (node.high - node.low).max() <= MAX_POOLED


def fire_before_pooling(graph: Graph) -> None:
    """Move a neuron or ReLU before a maximum, which then compares short spike trains. Neither reorders values."""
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


def compare_wide_values(graph: Graph) -> None:
    """Spell a maximum over values of more than 8 steps as a chain of max(a, b) = a + ReLU(b − a), axis by axis."""
    for node in graph.nodes():
        # Calibration will make such a node one byte.
        rectified = graph.converted and not node.integer and (node.low >= 0).all()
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
    # A repeated tap never wins.
    taps = np.where(inside, taps, taps[np.arange(len(taps)), inside.argmax(axis=1)][:, None])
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
