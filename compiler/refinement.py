"""Quantises a graph, and gives more precision to the layers that need it."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from spikedet.compiler.calibration import Calibration
from spikedet.compiler.clipping import LONGEST_WINDOW
from spikedet.compiler.graph import Graph, Node
from spikedet.compiler.layer_errors import layer_decibels
from spikedet.compiler.quantise.exact import ExactQuantiser
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.post_training import PostTrainingQuantiser
from spikedet.compiler.quantise.scales import Quantiser, QuantiserSettings
from spikedet.compiler.report import EXACT_DB

MOST_REFINEMENTS = 2  # A layer is refined at most this many times.
LAYER_DB = 30  # Where the graph rounds its own activations, a layer under this ratio is refined.
USUAL_LAYER_DB = 40  # Such a layer is refined again if it stays under what int8 weights usually give.
CONVERSION_DB = 33  # A conversion's worst layers are refined until the others together leave this ratio.
ALWAYS_REFINED_DB = 37  # A better layer than this has to be cheaper than the usual share of the work, in proportion.
USUAL_SHARE = 0.01
TUNING_FRAMES = 3
CHEAP_MACS = 2e9  # A network up to this size is calibrated whenever there are frames, whether it has to be or not.


def choose_quantiser(
    graph: Graph, calibration: Calibration, settings: QuantiserSettings, refinements: Mapping[Node, int] | None = None
) -> Quantiser:
    kind = PostTrainingQuantiser if graph.converted else ExactQuantiser
    return kind(graph, calibration, settings, Counter(refinements))


def quantise(
    graph: Graph, calibration: Calibration, settings: QuantiserSettings
) -> tuple[QuantisedGraph, dict[Node, float]]:
    """Return the integer network, and each layer's ratio on frames that calibration has not seen.

    A conversion is refined by its calibration frames, or else the ratios would flatter it. A short window is a wish for
    fewer spikes, so a conversion with one is not refined.
    """
    if calibration.frames and sum(graph.dense_macs.values()) <= CHEAP_MACS:
        calibration.statistics()
    refinements = Counter[Node]()
    for attempt in range(MOST_REFINEMENTS + 1):
        quantised = QuantisedGraph(choose_quantiser(graph, calibration, settings, refinements), calibration.progress)
        calibration.progress("Measuring the layers", 0, None)
        if not graph.converted:
            ratios = layer_decibels(quantised, calibration.unseen(quantised.network.inputs[0]))
            poor = [node for node in ratios if ratios[node] < (USUAL_LAYER_DB if refinements[node] else LAYER_DB)]
            poor += [
                node for node in _layers_before(poor) if ratios.get(node, EXACT_DB) < EXACT_DB and not refinements[node]
            ]
        elif attempt < MOST_REFINEMENTS and settings.window == LONGEST_WINDOW:
            poor = _worst_of_conversion(layer_decibels(quantised, calibration.frames[:TUNING_FRAMES]))
        else:
            break
        if not poor:
            break
        refinements.update(set(poor))
    if graph.converted:
        ratios = layer_decibels(quantised, calibration.unseen(quantised.network.inputs[0]))
    return quantised, ratios


def _layers_before(nodes: list[Node]) -> set[Node]:
    """Find the weighted layers that feed these. The outsized weights that make a layer poor magnify their errors."""
    found, seen, waiting = set(), set(), [source for node in nodes for source in node.sources]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            if any(link.source_op_name for link in node.links):
                found.add(node)
            else:
                waiting += node.sources
    return found


def _worst_of_conversion(ratios: Mapping[Node, float]) -> list[Node]:
    """List the layers that keep a conversion under its goal, but not those that would gain little for much work."""
    best_first = sorted(ratios, key=ratios.__getitem__, reverse=True)
    together = np.cumsum([10 ** (-ratios[node] / 10) for node in best_first])
    work = {node: _products(node) for node in ratios}
    usual = USUAL_SHARE * sum(work.values())
    return [
        node
        for node in best_first[np.searchsorted(together, 10 ** (-CONVERSION_DB / 10)) :]
        if ratios[node] < ALWAYS_REFINED_DB + max(10 * np.log10(usual / work[node]), 0)
    ]


def _products(node: Node) -> int:
    return sum(
        node.channels * link.inputs.shape[1] * math.prod(piece.sum.size + link.geometry.kernel)
        for piece in node.pieces
        for link in piece.sum.links
    )
