"""Judges each layer alone, on the float graph's own inputs, so that no layer is blamed for another's error."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from spikedet.compiler.accuracy import ratio_in_decibels
from spikedet.compiler.evaluate import FeatureMap, column, convolve, evaluate
from spikedet.compiler.graph import ConvGeometry, Node
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.qparams import SMALLEST
from spikedet.compiler.sensitivity import gradients
from spikedet.spec.network import Layer, Tensor

FEWEST_FOR_A_MEAN = 16  # With fewer values in a channel, their mean counts as signal.
MEAN_SHARE = 1e-6  # Otherwise just this much of it does, so that a constant output has some signal.
ROUNDING_POWER = 1 / 12


def layer_decibels(quantised: QuantisedGraph, frames: Sequence[FeatureMap]) -> dict[Node, float]:
    """Return each layer's signal to error ratio.

    In a converted network, it is the ratio at the core's outputs if only that layer is rounded. In any other, one
    flipped spike can spread, so it is the ratio of the layer's own sums before they fire.
    """
    return (_at_outputs if quantised.graph.converted else _before_firing)(quantised, frames)


def _at_outputs(quantised: QuantisedGraph, frames: Sequence[FeatureMap]) -> dict[Node, float]:
    graph, random = quantised.graph, np.random.default_rng(0)
    signal, errors = 0.0, defaultdict[Node, float](float)
    for frame in frames:
        values = {node: known[node] for node, _, known in evaluate(graph, frame)}
        signal += sum(_power(values[each.node] * column(each.gain) + column(each.offset)) for each in graph.outputs)
        for node, gradient in gradients(graph, values, random):
            if _is_judged(node, quantised):
                error = _stored_values(quantised, node, values) - values[node]
                # Channels err independently, so summing their squares has the same mean with far less scatter.
                errors[node] += _power(np.einsum("cyx,cyx->c", gradient, error))
    return {node: ratio_in_decibels(signal, error) for node, error in errors.items()}


def _before_firing(quantised: QuantisedGraph, frames: Sequence[FeatureMap]) -> dict[Node, float]:
    moments: dict[Node, np.ndarray] = {}
    for frame in frames:
        for node, total, values in evaluate(quantised.graph, frame):
            if not _is_judged(node, quantised):
                continue
            if node.integer:
                low, high = column(node.low + 0.5), column(node.high + 0.5)
                expected = np.clip(total, low, high)
                error = np.clip(_nearest_sums(quantised, node, values, total), low, high) - expected
                # A layer that hardly fires has next to no signal, but an error under its own rounding is harmless.
                least_signal = int(np.count_nonzero(error)) * ROUNDING_POWER
            else:
                expected, least_signal = values[node], 0.0
                error = _stored_values(quantised, node, values) - expected
            sums = expected.sum(axis=(1, 2), dtype=float)
            moments[node] = moments.get(node, 0) + np.array([_power(expected), least_signal, _power(error), *sums])
    ratios = {}
    for node, (power, least_signal, error, *sums) in moments.items():
        count = len(frames) * node.size[0] * node.size[1]
        constant = (1 - MEAN_SHARE) * np.square(sums).sum() / count if count >= FEWEST_FOR_A_MEAN else 0
        ratios[node] = ratio_in_decibels(power - constant + least_signal, error)
    return ratios


def _is_judged(node: Node, quantised: QuantisedGraph) -> bool:
    """Tell whether a node can add error. One that only picks values has its source's."""
    return node in quantised.layers and not node.maximum and not node.selects


def _power(values: np.ndarray) -> float:
    flat = values.ravel()
    return float(np.einsum("i,i->", flat, flat, dtype=float))


def _stored_values(quantised: QuantisedGraph, node: Node, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    """Return the real values that the node's tensor would stand for, if its inputs had not been rounded."""
    stored = quantised.stored[node]
    # Unrounded inputs have fractions, for which the bias of a layer that only copies has dropped its half.
    levels, _ = _levels(quantised, node, values, half=0 if node.integer else 0.5)
    levels = np.clip(np.floor(levels), 0, stored.tensor.ceiling)
    return levels * column(stored.params.scale) + column(stored.params.offset)


def _nearest_sums(
    quantised: QuantisedGraph, node: Node, values: Mapping[Node, FeatureMap], expected: FeatureMap
) -> FeatureMap:
    """The core's sums are rounded down to their unit, so each stands for a span. Take its point nearest `expected`."""
    levels, units = _levels(quantised, node, values, half=0)
    levels -= column(quantised.stored[node].params.zero_point)
    return np.clip(expected, levels, levels + units)


def _levels(
    quantised: QuantisedGraph, node: Node, values: Mapping[Node, FeatureMap], half: float
) -> tuple[FeatureMap, FeatureMap]:
    """Run a node's integer layers in float32, up to the last rounding. Also return the unit of each channel's sums."""
    sources = ((quantised.stored[source], values[source]) for source in dict.fromkeys(node.sources))
    # A channel whose weights have decayed away has a scale that float32 cannot divide by.
    tensors = {
        each.tensor: (value - column(each.params.offset)) / column(np.maximum(each.params.scale, SMALLEST))
        for each, value in sources
    }
    levels, units = np.empty((node.channels, *node.size), np.float32), np.zeros((node.channels, 1, 1), np.float32)
    for layer in quantised.layers[node]:
        unit = column(0.5**layer.shifts)
        if layer.output is quantised.stored[node].tensor:
            region = levels[:, layer.origin[0] :: layer.step[0], layer.origin[1] :: layer.step[1]]
            region[:, : layer.size[0], : layer.size[1]] = (_total(layer, tensors) + half) * unit
            units = np.maximum(units, unit)
        else:  # This layer drops the lowest bits of a source.
            tensors[layer.output] = np.clip(np.floor(_total(layer, tensors) * unit), 0, layer.output.ceiling)
    return levels, units


def _total(layer: Layer, tensors: Mapping[Tensor, FeatureMap]) -> FeatureMap:
    total = column(layer.bias)
    for term in layer.terms:
        read = tensors[term.source][term.first_channel :][: term.channels]
        geometry = ConvGeometry(term.kernel, term.stride, term.dilation, term.origin)
        weights = term.weights * column(2.0**term.shifts)[..., None]
        total = total + convolve(read, weights, geometry, layer.size, term.pad)
    if layer.gate:
        spikes = tensors[layer.gate.source][layer.gate.first_channel :][: layer.channels]
        total = total * spikes + column(layer.gate.offset)
    return total
