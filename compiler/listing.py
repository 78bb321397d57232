"""Prints the typed graph as text, which can be compared before and after a pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spikedet.compiler.graph import Graph, Indices, Link, Node, Reals


def format_graph(graph: Graph) -> str:
    """List each node after its sources, with a line for each of its links. Weights are left out."""
    labels = {node: f"%{number}" for number, node in enumerate(graph.nodes())}
    lines = [line for node in labels for line in _node_lines(node, labels)]
    lines += [f"output {output.name!r} {_sides(output.shape)} = {labels[output.node]}" for output in graph.outputs]
    return "\n".join(lines)


def _node_lines(node: Node, labels: Mapping[Node, str]) -> Iterator[str]:
    value = "input" if not node.pieces else "max" if node.maximum else "sum"
    if node.product:
        value += f" · {labels[node.product.source]}[{_channels(node.product.channels)}]"
    if node.integer and not node.maximum:
        value = f"floor({value}{'' if node.tie_origin is None else ', ties to even'})"
    if node.clipped:
        value = f"clip({value}, {_range(node.low)}, {_range(node.high)})"
    yield f"{labels[node]} {node.name!r} {_sides((node.channels, *node.size))} = {value}"
    for piece in node.pieces:
        if len(node.pieces) > 1:
            yield f"  at [{', '.join(f'{each.start}:{each.stop}:{each.step}' for each in (piece.ys, piece.xs))}]"
        yield from (f"    {_link(link, labels)}" for link in piece.sum.links)
        if piece.sum.bias.any():
            yield f"    bias {_range(piece.sum.bias)}"


def _link(link: Link, labels: Mapping[Node, str]) -> str:
    words = [f"{labels[link.source]}[{_channels(link.inputs)}]"]
    usual = vars(type(link.geometry)())
    words += [f"{key}={_sides(pair)}" for key, pair in vars(link.geometry).items() if pair != usual[key]]
    if link.inputs.shape[1] == 1 and link.weights[0].size == 1:
        words.append(f"times {_range(link.factors)}")
    elif len(link.inputs) > 1:
        words.append(f"groups={len(link.inputs)}")
    return " ".join([*words, f"from {link.source_op_name!r}"] if link.source_op_name else words)


def _sides(sides: tuple[int, ...]) -> str:
    return "×".join(map(str, sides))


def _range(values: Reals) -> str:
    return f"{values.min():g}" if values.min() == values.max() else f"{values.min():g}…{values.max():g}"


def _channels(channels: Indices) -> str:
    """Write channels as slices of consecutive ones."""
    flat = channels.ravel()
    runs = np.split(flat, np.flatnonzero(np.diff(flat) != 1) + 1)
    return ",".join(f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in runs)
