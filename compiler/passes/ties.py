"""Rounds ties to the even side, exactly, with layers that can only round down.

A rounding counts the thresholds that a sum has passed. One node counts those that lead to an even number, which a tie
passes. The rounding's own node adds those that lead to an odd number, which a tie does not pass. For a sum `w` that
already holds the half, and a `margin` smaller than the distance between its values:

    pairs  = floor((w + margin) / 2)
    result = floor((w + 1 − margin) / 2 + pairs)
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Node, Reals, Sum, whole
from spikedet.compiler.quantise.exact_scale import find_exact_scale
from spikedet.compiler.quantise.qparams import unclipped_range
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.refusal import Refusals

MOST_LEVELS = 2**22  # A sum with more levels cannot be stored and still leave its readers room in the accumulator.
CHEAP_TAPS = 4  # A sum of this many values is cheaper to compute twice than to store.
DENOMINATORS = np.union1d(np.arange(1, 1025), 2 ** np.arange(25)).astype(float)
NUDGE = 2**-10


def round_ties_to_even(graph: Graph, make_quantiser: Callable[[], Quantiser]) -> None:
    """Rewrite each rounding whose sum can be exactly halfway. The quantiser tells which values each sum can take."""
    roundings = [node for node in graph.nodes() if node.tie_origin is not None]
    if not roundings:
        return
    quantiser, refusals = make_quantiser(), Refusals()
    on_host = {port.node for port in quantiser.input.ports}
    for node in (node for node in roundings if node not in on_host):
        levels = _levels_per_unit(node, quantiser)
        if not levels.any():
            _settle_resting_ties(node)
        elif (total := _exact_sum(node, levels, quantiser)) is None:
            refusals.add("Node", node.name, "its sums are too wide to round ties to even. Write Floor(x + 0.5).")
        else:
            _count_thresholds(node, total, np.divide(0.5, levels, out=np.zeros_like(levels), where=levels > 0))
            quantiser.calibration.gathered = None  # The statistics lack the new nodes.
    refusals.raise_any()


def _levels_per_unit(node: Node, quantiser: Quantiser) -> Reals:
    """Return how many values each channel's sum can take from one integer to the next, or 0 if it never ties."""
    found = quantiser.exact.issuperset(node.sources) and find_exact_scale(node, quantiser.params_of, [])
    if not found:
        return np.zeros(node.channels)
    spacing, anchor = (each[:, None] * DENOMINATORS for each in found)
    small = np.where(DENOMINATORS <= 1024, 1e-6, 1e-12)  # Any number is near some fraction with a large denominator.
    even = (np.abs(spacing - np.rint(spacing)) <= small * spacing) & ((spacing < 256) | (DENOMINATORS == 1))
    first = even.argmax(axis=1)
    anchor = anchor[np.arange(node.channels), first]
    reached = np.abs(anchor - np.rint(anchor)) <= np.clip(sums.FLOAT32_NOISE * np.abs(anchor), 1e-9, 1e-3)
    return np.where(even.any(axis=1) & reached, DENOMINATORS[first], 0)


def _settle_resting_ties(node: Node) -> None:
    """A sum that is not exact ties only by chance, or where its inputs are silent and its bias alone is halfway."""
    assert node.tie_origin is not None
    if node.product is None:
        downs = (sums.floor(piece.sum.bias) - sums.floor(piece.sum.bias, node.tie_origin) for piece in node.pieces)
        node.pieces = tuple(
            replace(piece, sum=piece.sum.affine(offset=-NUDGE * down))
            for piece, down in zip(node.pieces, downs, strict=True)
        )


def _exact_sum(node: Node, levels: Reals, quantiser: Quantiser) -> Sum | None:
    """Return the node's sum in a form that two nodes can read: as it is if that is cheap, or else stored exactly."""
    repeatable = len(node.pieces) == 1 and node.product is None
    taps = sum(link.inputs.shape[1] * math.prod(link.geometry.kernel) for link in node.links)
    factor = np.maximum(levels, 1)
    low, high = node.low * factor, (node.high + 1) * factor
    least, most = (np.clip(end * factor, low, high) for end in unclipped_range(node, quantiser.params_of))
    span = (most - np.where(np.isfinite(low), low, least.min())).max()
    too_wide = span >= min(MOST_LEVELS, 2 ** (quantiser.settings.accumulator_bits - 2))
    if too_wide or (repeatable and taps <= CHEAP_TAPS and sums.is_whole(np.log2(factor))):
        return node.pieces[0].sum if repeatable else None
    # Where there are ties, the scaled sum is whole already, and the half keeps float noise from lowering it.
    stored = replace(node.affine(factor, 0.5 * (levels > 0)), low=low, high=high, tie_origin=None)
    return stored.view().affine(1 / factor, 0.5 * (levels == 0))


def _count_thresholds(node: Node, total: Sum, margin: Reals) -> None:
    origin = node.tie_origin
    assert origin is not None
    low, high = np.floor((node.low - origin) / 2), np.ceil((node.high - origin) / 2)
    pairs = Node(node.name, node.size, whole(total.affine(0.5, (margin - origin) / 2)), low, high, integer=True)
    pairs.relink(lambda link: [replace(link, source_op_name="")])  # The source network has these synapses only once.
    node.pieces = whole(sums.add(total.affine(0.5, (1 - margin + origin) / 2), pairs.view()))
    node.product = node.tie_origin = None
