"""Judges each layer alone, on the float graph's own inputs, so that no layer is blamed for another's error."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spikedet.compiler.accuracy import ratio_in_decibels
from spikedet.compiler.evaluate import FeatureMap, GraphInput, column, convolve, evaluate
from spikedet.compiler.graph import ConvGeometry, Node
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.qparams import SMALLEST
from spikedet.compiler.report import EXACT_DB
from spikedet.compiler.sensitivity import gradients, output_power
from spikedet.spec.network import Layer, Tensor

FEWEST_FOR_A_MEAN = 16  # With fewer values in a channel, their mean counts as signal.
MEAN_SHARE = 1e-6  # Otherwise just this much of it does, so that a constant output has some signal.
ROUNDING_POWER = 1 / 12


@dataclass(frozen=True)
class LayerError:
    """In a converted network, `decibels` is the ratio at the core's outputs if only this layer is rounded.

    In any other, one flipped spike can spread, so it is the ratio of the layer's own sums before they fire.
    """

    decibels: float
    weights_share: float = 1.0  # The rest of the error comes from rounding and clipping the layer's output.


def layer_errors(quantised: QuantisedGraph, frames: Sequence[GraphInput]) -> dict[Node, LayerError]:
    return (_at_outputs if quantised.graph.converted else _before_firing)(quantised, frames)


def by_layer_name(quantised: QuantisedGraph, ratios: Mapping[Node, float]) -> dict[str, float]:
    """Name the ratios of the layers that are not exact. Where several nodes have one name, the worst stays."""
    best_first = sorted(ratios, key=ratios.__getitem__, reverse=True)
    return {quantised.names.layer(node.name): ratios[node] for node in best_first if ratios[node] < EXACT_DB}


def _at_outputs(quantised: QuantisedGraph, frames: Sequence[GraphInput]) -> dict[Node, LayerError]:
    graph, random = quantised.graph, np.random.default_rng(0)
    signal, powers = 0.0, defaultdict[Node, np.ndarray](lambda: np.zeros(2))
    for frame in frames:
        values = {node: known[node] for node, _, known in evaluate(graph, frame)}
        signal += output_power(graph, values)
        for node, gradient in gradients(graph, values, random):
            if _is_judged(node, quantised):
                errors = _output_errors(quantised, node, values)
                # Channels err independently, so summing their squares has the same mean with far less scatter.
                powers[node] += [_power(np.einsum("cyx,cyx->c", gradient, error)) for error in errors]
    return {
        node: LayerError(ratio_in_decibels(signal, whole), min(of_weights / (whole or 1), 1))
        for node, (whole, of_weights) in powers.items()
    }


def _before_firing(quantised: QuantisedGraph, frames: Sequence[GraphInput]) -> dict[Node, LayerError]:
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
                error, _ = _output_errors(quantised, node, values)
                if not expected.any():  # Against no signal at all, mere rounding would seem an infinite error.
                    error = error * (np.abs(error) > column(quantised.stored[node].params.scale))
            sums = expected.sum(axis=(1, 2), dtype=float)
            moments[node] = moments.get(node, 0) + np.array([_power(expected), least_signal, _power(error), *sums])
    ratios = {}
    for node, (power, least_signal, error, *sums) in moments.items():
        count = len(frames) * node.size[0] * node.size[1]
        constant = (1 - MEAN_SHARE) * np.square(sums).sum() / count if count >= FEWEST_FOR_A_MEAN else 0
        ratios[node] = LayerError(ratio_in_decibels(power - constant + least_signal, error))
    return ratios


def _is_judged(node: Node, quantised: QuantisedGraph) -> bool:
    """Tell whether a node can add error. One that only picks values has its source's."""
    return node in quantised.layers and not node.maximum and not node.selects


def _power(values: np.ndarray) -> float:
    flat = values.ravel()
    return float(np.einsum("i,i->", flat, flat, dtype=float))


def _output_errors(
    quantised: QuantisedGraph, node: Node, values: Mapping[Node, FeatureMap]
) -> tuple[FeatureMap, FeatureMap]:
    """Return the error of a node's tensor if its inputs are not rounded, and the part that its weights cause."""
    params = quantised.stored[node].params
    scale, offset = column(params.scale), column(params.offset)
    # Unrounded inputs have fractions, for which the bias of a layer that only copies has dropped its half.
    levels, _ = _levels(quantised, node, values, half=0 if node.integer else 0.5)
    whole = np.clip(np.floor(levels), 0, params.qmax) * scale + offset - values[node]
    if node.integer:
        return whole, whole
    within = np.clip(values[node] - offset, 0, params.qmax * scale)
    return whole, np.clip(levels - 0.5, 0, params.qmax) * scale - within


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
