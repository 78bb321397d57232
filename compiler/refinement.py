"""Quantises a graph, and gives more precision to the layers that need it."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from spikedet.compiler.calibration import Calibration
from spikedet.compiler.clipping import LONGEST_WINDOW
from spikedet.compiler.graph import Graph, Node
from spikedet.compiler.layer_errors import LayerError, layer_errors
from spikedet.compiler.quantise.exact import ExactQuantiser
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.post_training import PostTrainingQuantiser
from spikedet.compiler.quantise.scales import Quantiser, QuantiserSettings, Refinements
from spikedet.compiler.report import EXACT_DB

MOST_REFINEMENTS = 2  # A layer is refined at most this many times.
LAYER_DB = 30  # Where the graph rounds its own activations, a layer under this ratio is refined.
USUAL_LAYER_DB = 40  # Such a layer is refined again if it stays under what int8 weights usually give.
CONVERSION_DB = 37  # A conversion's worst layers are refined until the others together leave this ratio.
ALWAYS_REFINED_DB = 37  # Better layers than this are refined only within a budget.
REFINED_SHARE = 0.25  # That budget is this share of all the work, for all refined layers together.
WORTHWHILE_SHARE = 0.25  # Weights or outputs that cause less of a layer's error than this are left as they are.
TUNING_FRAMES = 6
CHEAP_MACS = 2e9  # A network up to this size is calibrated whenever there are frames, whether it has to be or not.


def choose_quantiser(
    graph: Graph, calibration: Calibration, settings: QuantiserSettings, refinements: Refinements | None = None
) -> Quantiser:
    kind = PostTrainingQuantiser if graph.converted else ExactQuantiser
    return kind(graph, calibration, settings, refinements or Refinements())


def quantise(
    graph: Graph, calibration: Calibration, settings: QuantiserSettings
) -> tuple[QuantisedGraph, dict[Node, LayerError]]:
    """Return the integer network, and each layer's error on frames that calibration has not seen.

    A conversion is refined by its calibration frames, or else the errors would flatter it. A short window is a wish for
    fewer spikes, so a conversion with one is not refined.
    """
    if calibration.frames and sum(graph.dense_macs.values()) <= CHEAP_MACS:
        calibration.statistics()
    refinements = Refinements()
    for attempt in range(MOST_REFINEMENTS + 1):
        quantised = QuantisedGraph(choose_quantiser(graph, calibration, settings, refinements), calibration.progress)
        calibration.progress("Measuring the layers", 0, None)
        unseen = calibration.unseen(quantised.network.inputs[0])
        if not graph.converted:
            errors = layer_errors(quantised, unseen)
            wanted = _for_own_neurons(errors, refinements)
        elif attempt < MOST_REFINEMENTS and settings.window == LONGEST_WINDOW:
            errors = layer_errors(quantised, calibration.frames[:TUNING_FRAMES])
            wanted = _for_conversion(graph, errors, refinements)
        else:
            break
        if wanted == refinements:
            break
        refinements = wanted
    return quantised, layer_errors(quantised, unseen) if graph.converted else errors


def _for_own_neurons(errors: Mapping[Node, LayerError], so_far: Refinements) -> Refinements:
    inexact = {node for node in errors if errors[node].decibels < EXACT_DB}
    poor = {node for node in inexact if errors[node].decibels < (USUAL_LAYER_DB if so_far.digits[node] else LAYER_DB)}
    feeding = {node for node in _layers_before(list(poor)) & inexact if not so_far.digits[node]}
    return Refinements(so_far.digits + Counter(poor | feeding))


def _for_conversion(graph: Graph, errors: Mapping[Node, LayerError], so_far: Refinements) -> Refinements:
    """Give the worst layers a second digit or more time steps, whichever they lack."""
    # Close classes swap places at errors that leave a detector's score as it is, so a classifier has no budget.
    classifies = all(output.node.size == (1, 1) for output in graph.outputs)
    worst = _worst_of_conversion(errors, so_far, 1 if classifies else REFINED_SHARE)
    digits = Counter(node for node in worst if errors[node].weights_share > WORTHWHILE_SHARE)
    steps = Counter(node for node in worst if errors[node].weights_share < 1 - WORTHWHILE_SHARE)
    return Refinements(so_far.digits | digits, so_far.steps + steps)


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


def _worst_of_conversion(errors: Mapping[Node, LayerError], so_far: Refinements, budget: float) -> list[Node]:
    """List the layers that keep a conversion under its goal, those first that have the most error for their work."""
    power = {node: 10 ** (-error.decibels / 10) for node, error in errors.items()}
    best_first = sorted(power, key=power.__getitem__)
    together = np.cumsum([power[node] for node in best_first])
    candidates = best_first[np.searchsorted(together, 10 ** (-CONVERSION_DB / 10)) :]
    work, refined = {node: _products(node) for node in errors}, {*so_far.digits, *so_far.steps}
    refined |= {node for node in candidates if errors[node].decibels < ALWAYS_REFINED_DB}
    spare = budget * sum(work.values()) - sum(work[node] for node in refined)
    for node in sorted((node for node in candidates if node not in refined), key=lambda node: work[node] / power[node]):
        if (spare := spare - work[node]) >= 0:
            refined.add(node)
    return [node for node in candidates if node in refined]


def _products(node: Node) -> int:
    return sum(
        node.channels * link.inputs.shape[1] * math.prod(piece.sum.size + link.geometry.kernel)
        for piece in node.pieces
        for link in piece.sum.links
    )
