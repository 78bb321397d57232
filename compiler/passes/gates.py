"""Splits a gate that 8 bits hold too coarsely into two, a whole part and the rest.

The gates of HardSwish and of squeeze-and-excite cannot be refined as other tensors are, since a gate has one byte.
"""

from collections.abc import Callable

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.accuracy import ratio_in_decibels
from spikedet.compiler.clipping import LONGEST_WINDOW
from spikedet.compiler.evaluate import column, evaluate
from spikedet.compiler.graph import Graph, Node, whole
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.sensitivity import gradients, output_power

COARSE_DB = 50  # A gate is split if its rounding alone leaves the outputs less than this ratio.
WHOLE_LEVELS = 15
FRAMES = 12


def split_coarse_gates(graph: Graph, make_quantiser: Callable[[], Quantiser]) -> None:
    gates = {node: gate for node in graph.nodes() if graph.converted and (gate := _bounded_gate(node))}
    if not gates or (quantiser := make_quantiser()).settings.window < LONGEST_WINDOW:
        return
    ratios = _rounding_decibels(quantiser, set(gates.values()))
    for node, gate in gates.items():
        if ratios[gate] < COARSE_DB:
            _split(node, gate)
            quantiser.calibration.gathered = None  # The statistics lack the new nodes.


def _bounded_gate(node: Node) -> Node | None:
    """Return the node whose real values, from zero to a bound, gate this one as they are or broadcast."""
    if node.product is None or len(node.pieces) > 1:
        return None
    gate = node.product.source
    if gate.selects and len(gate.links) == 1 and gate.links[0].source.size == (1, 1):
        gate = gate.links[0].source
    bounded = not gate.low.any() and np.isfinite(gate.high).all() and gate.high.all()
    return gate if bounded and not gate.integer and not gate.maximum else None


def _rounding_decibels(quantiser: Quantiser, gates: set[Node]) -> dict[Node, float]:
    graph, random = quantiser.graph, np.random.default_rng(0)
    signal, errors = 0.0, dict.fromkeys(gates, 0.0)
    for frame in quantiser.calibration.frames[:FRAMES]:
        values = {node: known[node] for node, _, known in evaluate(graph, frame)}
        signal += output_power(graph, values)
        for node, gradient in gradients(graph, values, random):
            if node in gates:
                rounded = (values[node] > 0) & (values[node] < column(node.high))
                errors[node] += np.square(gradient * rounded * column(quantiser.params_of[node].scale)).sum() / 12
    return {node: ratio_in_decibels(signal, error) for node, error in errors.items()}


def _split(node: Node, gate: Node) -> None:
    assert node.product
    source, channels = node.product.source, node.product.channels
    channels = channels if source is gate else source.links[0].picked[channels]
    unit, zeros = gate.high[channels] / WHOLE_LEVELS, np.zeros(node.channels)
    levels = gate.view(channels).affine(1 / unit)
    # The whole part errs on the low side, so that the rest is never negative.
    upper = Node(gate.name, gate.size, whole(levels.affine(offset=-0.2)), zeros, zeros + WHOLE_LEVELS, integer=True)
    lower = Node(gate.name, gate.size, whole(sums.add(levels, upper.view().affine(-1))), zeros, zeros + 1.5)
    scaled = sums.as_view(node.pieces[0].sum, node.name).affine(unit)
    total = sums.add(*(sums.multiply(scaled, part.view(), node.name) for part in (upper, lower)))
    node.pieces = sums.make_node(node.name, node.size, whole(total.affine(offset=node.product.offset))).pieces
    node.product = None
