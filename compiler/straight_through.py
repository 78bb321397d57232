"""Takes straight-through estimators out of an ONNX graph, so that the neuron inside each one shows."""

from collections import Counter

import onnx

Terms = list[tuple[str, int]]  # Each term is a tensor's name with its sign.


def drop_straight_through(graph: onnx.GraphProto) -> None:
    """PyTorch exports `x + (round(x) - x).detach()` as it is written. In any order of its terms, that is `round(x)`."""
    originals: dict[str, str] = {}
    sums: dict[str, Terms] = {}
    for node in graph.node:
        inputs = [originals.get(name, name) for name in node.input]
        if node.domain or len(node.output) != 1:
            continue
        if node.op_type == "Identity" and inputs:
            originals[node.output[0]] = inputs[0]
        elif node.op_type in ("Add", "Sub") and len(inputs) == 2:
            first, second = (inputs[0], 1), (inputs[1], 1 if node.op_type == "Add" else -1)
            if survivor := _survivor(first, second, sums) or _survivor(second, first, sums):
                node.op_type, node.input[:] = "Identity", [survivor]
            else:
                sums[node.output[0]] = [first, second]


def _survivor(inner: tuple[str, int], other: tuple[str, int], sums: dict[str, Terms]) -> str | None:
    """Return the one tensor that is left, if `inner` is itself a sum and `other` cancels one of its terms."""
    name, outer_sign = inner
    totals = Counter(dict([other]))
    for term, sign in sums.get(name, [(name, 1)]):
        totals[term] += outer_sign * sign
    left = [(term, total) for term, total in totals.items() if total]
    return left[0][0] if len(left) == 1 and left[0][1] == 1 else None
