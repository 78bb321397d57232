"""Gives the odd channel with a huge range a wide tensor of its own.

Left among the others, it would cause most of its readers' rounding error, and make all their weights coarse.
"""

from dataclasses import replace

import numpy as np

from spikedet.compiler.calibration import Calibration
from spikedet.compiler.graph import Graph, Link, Node
from spikedet.compiler.quantise.statistics import Statistics

MOST_OUTLIERS = 3  # Each outlier of a tensor costs its readers two passes.
OVER_MEDIAN = 25  # An outlier's rounding error has this many times the median channel's power.
SHARE = 0.1  # It also has at least this share of the whole tensor's error.


def set_outliers_apart(graph: Graph, calibration: Calibration) -> None:
    """Split such channels off in a network that is being converted, and bring the statistics up to date."""
    if not graph.converted:
        return
    readers, statistics = graph.readers(), calibration.statistics()
    for node in graph.nodes():  # In this order, a channel is copied with its own sources already split.
        if node.integer or node.maximum or node.selects or not node.pieces:
            continue
        if not any(_is_dense(link, node) for reader in readers[node] for link in reader.links):
            continue
        stats = statistics.channels_of[node]
        spans = np.clip(stats.maximum, node.low, node.high) - np.clip(stats.minimum, node.low, node.high)
        errors = spans**2 * stats.influence
        for channel in np.argsort(-errors)[:MOST_OUTLIERS]:
            if errors[channel] > max(OVER_MEDIAN * np.median(errors), SHARE * errors.sum()):
                _set_apart(node, channel, readers[node], statistics)


def _is_dense(link: Link, source: Node) -> bool:
    return link.source is source and bool(link.source_op_name) and len(link.inputs) == 1


def _set_apart(node: Node, channel: int, readers: list[Node], statistics: Statistics) -> None:
    apart = node.take(np.array([channel]))
    apart.relink(lambda link: [replace(link, source_op_name="")])
    statistics.channels_of[apart] = statistics.channels_of[node].take(channel)
    statistics.channels_of[node].influence[channel] = 0

    def split(link: Link) -> list[Link]:
        if not _is_dense(link, node) or channel not in link.inputs:
            return [link]
        column = link.inputs[0] == channel
        rest = replace(link, weights=link.weights * ~column[:, None, None])
        statistics.patches[rest] = statistics.patches.pop(link)
        inputs = np.zeros((1, 1), np.intp)
        return [
            rest,
            replace(
                link, source=apart, inputs=inputs, weights=link.weights[:, column], outside=None, source_op_name=""
            ),
        ]

    for reader in readers:
        reader.relink(split)
