"""How far the integer network is from the float model, and which layers are to blame."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from spikedet.compiler import onnx_run
from spikedet.compiler.evaluate import FeatureMap, column, convolve, evaluate
from spikedet.compiler.graph import ConvGeometry, Graph, Node
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.statistics import Statistics
from spikedet.spec.network import Network
from spikedet.support.errors import SpikedetError

SUSPECTS = 16
REFINED_BELOW_DB = 37
BEST_DB = 150.0  # stands for no error at all, which JSON cannot say


def decibels(expected: Sequence[NDArray], actual: Sequence[NDArray]) -> float:
    with np.errstate(all="ignore"):
        signal = sum(np.square(each, dtype=float).sum() for each in expected)
        error = sum(np.square(np.subtract(a, b, dtype=float)).sum() for a, b in zip(expected, actual, strict=True))
        ratio = np.nan_to_num(10 * np.log10(np.divide(signal, error)), nan=-BEST_DB) if error else BEST_DB
    return round(float(np.clip(ratio, -BEST_DB, BEST_DB)), 1)


def output_errors(source: onnx.ModelProto, network: Network, frames: Sequence[FeatureMap]) -> dict[str, float]:
    """Each output's signal to error ratio, with both models run by onnxruntime. Empty if it cannot run the source."""
    integer = onnx_run.session(integer_onnx(network))
    try:
        actual = [integer.run(None, {network.inputs[0].name: frame}) for frame in frames]
    except Exception as error:
        raise SpikedetError(
            f"the host cannot run the nodes after the last layer: {error} End the model before them."
        ) from error
    try:
        reference = onnx_run.session(source)
        expected = [reference.run(None, {network.inputs[0].name: frame}) for frame in frames]
    except Exception:  # onnxruntime's errors share no base
        return {}
    return {
        output.name: decibels([each[index] for each in expected], [each[index] for each in actual])
        for index, output in enumerate(integer.get_outputs())
        if all(one[index].shape == other[index].shape for one, other in zip(expected, actual, strict=True))
    }


def layer_errors(quantised: QuantisedGraph, statistics: Statistics, frame: FeatureMap) -> dict[Node, float]:
    """The ratio at the core's outputs when just one layer is rounded, for those that disturb their readers most."""
    graph, own, rounded = quantised.graph, {}, {}
    for node, _, values in evaluate(graph, frame):
        if node in quantised.layers and not node.maximum:
            rounded[node] = _as_the_core_computes(quantised, node, values)
            power = np.square(rounded[node] - values[node], dtype=float).mean(axis=(1, 2))
            own[node] = -power @ statistics.channels_of[node].influence / node.channels
            rounded = {each: rounded[each] for each in sorted(rounded, key=own.__getitem__)[:SUSPECTS]}
    expected = _outputs(graph, frame, {})
    errors = {node: decibels(expected, _outputs(graph, frame, {node: rounded[node]})) for node in rounded}
    return {
        node: errors[node] for node in sorted(errors, key=errors.__getitem__, reverse=True) if errors[node] < BEST_DB
    }


def worth_refining(quantised: QuantisedGraph, statistics: Statistics, frame: FeatureMap) -> frozenset[Node]:
    """The few layers that alone cause much error, but for those whose outputs have to stay single bytes."""
    nodes = quantised.graph.nodes()
    narrow = {node.sources[-1] for node in nodes if node.maximum or node.product}
    errors = layer_errors(quantised, statistics, frame)
    return frozenset(node for node, ratio in errors.items() if ratio < REFINED_BELOW_DB and node not in narrow)


def _outputs(graph: Graph, frame: FeatureMap, given: Mapping[Node, FeatureMap]) -> list[FeatureMap]:
    wanted = {output.node for output in graph.outputs}
    found = {node: values[node] for node, _, values in evaluate(graph, frame, given) if node in wanted}
    return [found[output.node] * column(output.gain) + column(output.offset) for output in graph.outputs]


def _as_the_core_computes(quantised: QuantisedGraph, node: Node, values: Mapping[Node, FeatureMap]) -> FeatureMap:
    """A node's integer layers, run in float32 on inputs that have not been rounded."""
    stored = [(quantised.stored[source], values[source]) for source in node.sources]
    tensors = {
        each.tensor: value / column(each.params.scale) + column(each.params.zero_point) for each, value in stored
    }
    half = 0 if node.integer else 0.5  # the bias has dropped it if the layer only copies
    for layer in quantised.layers[node]:
        total = column(layer.bias)
        for term in layer.terms:
            read = tensors[term.source][term.first_channel :][: term.channels]
            geometry = ConvGeometry(term.kernel, term.stride, term.dilation, term.origin)
            total = total + convolve(read, term.weights, geometry, layer.size, term.pad) * column(2.0**term.shifts)
        if layer.gate:
            spikes = tensors[layer.gate.source][layer.gate.first_channel :][: layer.channels]
            total = total * spikes + column(layer.gate.offset)
        output = layer.output
        result = tensors.setdefault(output, np.zeros((output.channels, output.height, output.width), np.float32))
        region = result[:, layer.origin[0] :: layer.step[0], layer.origin[1] :: layer.step[1]]
        level = np.floor((total + half) / column(2.0**layer.shifts))
        region[:, : layer.size[0], : layer.size[1]] = np.clip(level, 0, output.ceiling)
    params = quantised.stored[node].params
    return (tensors[quantised.stored[node].tensor] - column(params.zero_point)) * column(params.scale)
