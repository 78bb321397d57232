"""Folds a batch norm or scaling of a flattened map into the linear layer after it.

Such constants vary with the position, and the core has a bias only for each channel. The linear layer has a weight for
each position anyway.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

Affine = tuple[NDArray | float, NDArray | float]  # It is a gain and an offset for each element.


def fold_into_linear_layers(model: ir.Model) -> None:
    for node in list(model.graph):
        transposed = node.attributes.get_int("transA", 0) if node.op_type == "Gemm" else 0
        if node.domain or node.op_type not in ("Gemm", "MatMul") or transposed:
            continue
        source, (gain, offset) = _scaling_before(node.inputs[0])
        flattened = source and (producer := source.producer()) and producer.op_type in ("Flatten", "Reshape")
        varies = np.size(gain) > 1 or np.size(offset) > 1
        if flattened and varies and (weights := _constant(node, 1)) is not None and weights.ndim == 2:
            _fold(model.graph, node, source, weights, gain, offset)


def _scaling_before(value: ir.Value | None) -> tuple[ir.Value | None, Affine]:
    """Go back through elementwise scalings of one row. Return the tensor before them, and what they do to it."""
    gain: NDArray | float = 1.0
    offset: NDArray | float = 0.0
    while value and value.shape and len(value.shape) == 2 and (node := value.producer()) and not node.domain:
        data = int(node.op_type in ("Add", "Mul") and _constant(node, 0) is not None)
        if (step := _affine(node, 1 - data)) is None:
            break
        value, gain, offset = node.inputs[data], gain * step[0], gain * step[1] + offset
    return value, (gain, offset)


def _affine(node: ir.Node, other: int) -> Affine | None:
    if node.op_type == "BatchNormalization" and not node.attributes.get_int("training_mode", 0):
        scale, shift, mean, variance = (_constant(node, index) for index in range(1, 5))
        if scale is None or shift is None or mean is None or variance is None:
            return None
        gain = scale / np.sqrt(variance + np.float32(node.attributes.get_float("epsilon", 1e-5)))
        return gain, shift - mean * gain
    if node.op_type not in ("Add", "Sub", "Mul", "Div") or (values := _constant(node, other)) is None:
        return None
    if values.size != max(values.shape[-1:], default=1):
        return None
    if node.op_type in ("Add", "Sub"):
        return 1.0, values.ravel() * (1 if node.op_type == "Add" else -1)
    with np.errstate(divide="ignore"):
        return values.ravel() ** (1 if node.op_type == "Mul" else -1), 0.0


def _fold(
    graph: ir.Graph,
    node: ir.Node,
    source: ir.Value | None,
    weights: NDArray,
    gain: NDArray | float,
    offset: NDArray | float,
) -> None:
    weights = weights if node.attributes.get_int("transB", 0) else weights.T
    bias = (weights * offset).sum(axis=1) * node.attributes.get_float("alpha", 1.0)
    weights = weights * gain
    tape = ir.tape.Tape()

    def constant(values: NDArray) -> ir.Value:
        return tape.op("Constant", [], {"value": ir.tensor(np.ascontiguousarray(values, np.float32))})

    inputs = [source, constant(weights if node.attributes.get_int("transB", 0) else weights.T), *node.inputs[2:]]
    product = tape.op(node.op_type, inputs, dict(node.attributes), name=node.name)
    result = tape.op("Add", [product, constant(bias)])
    ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, [result])


def _constant(node: ir.Node, index: int) -> NDArray | None:
    value = node.inputs[index] if index < len(node.inputs) else None
    tensor = ir.convenience.get_const_tensor(value) if value else None
    return None if tensor is None else tensor.numpy().astype(float)
