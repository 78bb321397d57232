"""Orders each tensor's channels so that those which fire together go to different ports of the array.

The order changes no output and no count but cycles. It is chosen for the default target's words and ports.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.evaluate import FeatureMap, column, evaluate
from spikedet.compiler.graph import Graph, Indices, Node
from spikedet.compiler.quantise.layers import Stored
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from spikedet.spec.packing import packings
from spikedet.spec.passes import SLICES, slice_of
from spikedet.spec.target import Target

MOST_FRAMES = 8
MOST_MACS = 1e10  # This limit is for all frames together.
PIXELS = 1024  # So many pixels are sampled from each tensor in each frame.

TiedTensors = frozenset[Tensor]  # Shortcuts, depthwise layers or gates tie these tensors to one order.


def balance(network: Network, graph: Graph, stored: Mapping[Node, Stored], frames: Sequence[FeatureMap]) -> Network:
    """Reorder the channels. Without frames, noise of mixed brightness shows most of those that fire readily."""
    target, families = Target(), _free_families(network)
    work = Counter[Tensor]()
    for layer in network.layers:
        for term in layer.terms:
            if term.source in families and not term.depthwise:
                work[term.source] += term.tap_weights.size // term.channels * layer.size[0] * layer.size[1]
    if not work:
        return network
    count = int(np.clip(MOST_MACS / max(sum(graph.dense_macs.values()), 1), 1, MOST_FRAMES))
    together: dict[TiedTensors, NDArray] = {}
    for tensor, spikes in _samples(graph, stored, frames[:count] or [_noise(network.inputs[0])]):
        if tensor in work:
            family = families[tensor]
            together[family] = together.get(family, 0) + spikes @ spikes.T * (work[tensor] / spikes.shape[1])
    packing = packings(network, target)
    orders = {
        family: _spread_out(moments, target, max(map(packing.__getitem__, family)))
        for family, moments in together.items()
    }
    by_tensor = {tensor: order for family, order in orders.items() for tensor in family}
    return replace(network, layers=tuple(_reordered(layer, by_tensor) for layer in network.layers))


def _free_families(network: Network) -> dict[Tensor, TiedTensors]:
    """Find the tensors whose order is not fixed by the host, a split, a concatenation or a grouped convolution."""
    families = {tensor: frozenset([tensor]) for tensor in network.tensors}
    fixed = {port.tensor for port in network.inputs + network.outputs}
    for layer in network.layers:
        tied = [term.source for term in layer.terms if term.depthwise] + ([layer.gate.source] if layer.gate else [])
        family = families[layer.output].union(*(families[source] for source in tied))
        families.update(dict.fromkeys(family, family))
        if any(tensor.channels != layer.channels for tensor in (layer.output, *tied)):
            fixed.add(layer.output)
        for term in layer.terms:
            if term.groups > 1 and not term.depthwise:
                fixed |= {term.source, layer.output}
            elif term.channels != term.source.channels:
                fixed.add(term.source)
    return {tensor: family for tensor, family in families.items() if fixed.isdisjoint(family)}


def _noise(port: Port) -> FeatureMap:
    tensor, rng = port.tensor, np.random.default_rng(0)

    def patches(side: int) -> NDArray:
        rows, columns = (np.arange(length) // side for length in (tensor.height, tensor.width))
        return rng.random((rows[-1] + 1, columns[-1] + 1))[rows][:, columns]

    levels = np.minimum(patches(32) ** 3 * patches(2) * 2, 1) * tensor.ceiling
    return ((levels - column(port.zero)) * column(port.scale)).astype(np.float32)


def _samples(
    graph: Graph, stored: Mapping[Node, Stored], frames: Iterable[FeatureMap]
) -> Iterator[tuple[Tensor, NDArray[np.float32]]]:
    """Yield each tensor's spike counts, as channels × pixels."""
    rng = np.random.default_rng(0)
    for frame in frames:
        for node, _, values in evaluate(graph, frame):
            if node in stored:
                tensor, params, pixels = (
                    stored[node].tensor,
                    stored[node].params,
                    values[node].reshape(node.channels, -1),
                )
                levels = (
                    pixels[:, rng.permutation(pixels.shape[1])[:PIXELS]] / params.scale[:, None]
                    + params.zero_point[:, None]
                )
                levels = np.clip(np.rint(levels), 0, tensor.ceiling).astype(np.uint32)
                yield tensor, np.bitwise_count(levels).astype(np.float32)


def _spread_out(together: NDArray, target: Target, packing: int) -> Indices:
    """Return the old channel at each new place. The busiest go first, each to the slice where it clashes least."""
    places = np.arange(len(together))
    slices = slice_of(target, places // packing)
    free = [list(places[slices == each]) for each in range(SLICES)]
    # Two slices clash in so many of the array's shapes as they share a port in.
    apart = np.subtract.outer(np.arange(SLICES), np.arange(SLICES))
    sharing = sum(apart % ports == 0 for ports in (2, 4, 8))
    clashes = np.zeros((SLICES, len(together)))
    order = np.empty_like(places)
    for channel in np.argsort(-together.diagonal(), kind="stable"):
        best = np.where(list(map(bool, free)), sharing @ clashes[:, channel], np.inf).argmin()
        order[free[best].pop()] = channel
        clashes[best] += together[channel]
    return order


def _reordered(layer: Layer, orders: Mapping[Tensor, Indices]) -> Layer:
    outputs = orders.get(layer.output, slice(None))

    def reordered_term(term: Term) -> Term:
        inputs = slice(None) if term.depthwise else orders.get(term.source, slice(None))
        return replace(
            term, weights=np.ascontiguousarray(term.weights[outputs][:, inputs]), shifts=term.shifts[outputs]
        )

    return replace(
        layer,
        terms=tuple(map(reordered_term, layer.terms)),
        bias=layer.bias[outputs],
        shifts=layer.shifts[outputs],
        gate=layer.gate and replace(layer.gate, offset=layer.gate.offset[outputs]),
    )
