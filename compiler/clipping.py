"""Shortens the windows of a spiking network, without retraining: a neuron that would fire more saturates."""

import numpy as np

from spikedet.compiler.graph import Graph, Node

SHORTEST_WINDOW, LONGEST_WINDOW = 2, 8  # A user may ask for these windows. The longest clips nothing.


def longest_window(graph: Graph) -> int | None:
    """Return the most time steps that a hidden neuron has, if there are such neurons."""
    return max((int(node.high.max()).bit_length() for node in _hidden_neurons(graph)), default=None)


def clip_windows(graph: Graph, window: int) -> None:
    """Give the hidden neurons at most `window` time steps. The longest window leaves them as they are."""
    if window < LONGEST_WINDOW:
        for node in _hidden_neurons(graph):
            node.high = np.minimum(node.high, 2**window - 1)


def _hidden_neurons(graph: Graph) -> list[Node]:
    """List the neurons between weighted layers. Pixels, outputs and signed or unbounded values keep their range."""
    nodes = graph.nodes()
    after_synapses: set[Node] = set()
    for node in nodes:
        if any(link.source_op_name for link in node.links) or after_synapses.intersection(node.sources):
            after_synapses.add(node)
    before_synapses: set[Node] = set()
    for node in reversed(nodes):
        before_synapses.update(
            node.sources if node in before_synapses else [k.source for k in node.links if k.source_op_name]
        )
    hidden = (after_synapses & before_synapses) - {output.node for output in graph.outputs}
    return [node for node in nodes if node in hidden and _fires(node)]


def _fires(node: Node) -> bool:
    return node.integer and not node.low.any() and bool(np.isfinite(node.high).all())
