"""Which axes an ONNX operator works along. It treats the slices along all other axes alike, and apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

ELEMENTWISE = {
    *("Abs", "Add", "And", "Cast", "Ceil", "Clip", "Div", "Elu", "Equal", "Erf", "Exp", "Floor", "Gelu", "Greater"),
    *("GreaterOrEqual", "HardSigmoid", "HardSwish", "LeakyRelu", "Less", "LessOrEqual", "Log", "Max", "Min", "Mul"),
    *("Neg", "Not", "Or", "Pow", "PRelu", "Relu", "Round", "Sigmoid", "Sign", "Softplus", "Sqrt", "Sub", "Sum"),
    *("Tanh", "Where"),
}
BATCHED = {
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "DequantizeLinear"),
    *("GlobalAveragePool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "MaxPool"),
    *("QuantizeLinear", "SpaceToDepth"),
}
DEFAULT_AXIS = {"Concat": 0, "Gather": 0, "ScatterElements": 0, "Split": 0, "ArgMax": 0, "Softmax": -1}
DEFAULT_AXIS |= {"LogSoftmax": -1, "LayerNormalization": -1}


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def working_axes(node: onnx.NodeProto, arguments: Sequence[Any], result: tuple[int, ...]) -> set[int]:
    """Of the first argument, for a result of this shape. An operator that is not known works along all."""
    kind, shape = node.op_type, arguments[0].shape
    rank, every = len(shape), range(len(shape))

    def constant(index: int, default: Any) -> Any:
        given = arguments[index] if index < len(arguments) else None
        return default if given is None else given if isinstance(given, np.ndarray) else every

    axes: Any = every
    if kind in DEFAULT_AXIS:
        axes = [attribute(node, "axis", DEFAULT_AXIS[kind])]
    elif kind in BATCHED or (kind == "Gemm" and not attribute(node, "transA")):
        axes = every[1:]
    elif kind == "MatMul" and (isinstance(arguments[1], np.ndarray) and arguments[1].ndim == 2):
        axes = [-1]
    elif kind == "MatMul":
        axes = every[-2:]
    elif kind.startswith("Reduce"):
        axes = list(constant(1, attribute(node, "axes", every))) or every
    elif kind == "Slice":
        axes = constant(3, range(len(constant(1, every))))
    elif kind == "Transpose":
        axes = [axis for axis, source in enumerate(attribute(node, "perm", every[::-1])) if axis != source]
    elif kind == "ScatterND":
        axes = range(arguments[1].shape[-1])
    elif kind in ("Expand", "Tile", "Resize", "Pad") and len(result) == rank:
        axes = [axis for axis in every if shape[axis] != result[axis]]
    return {int(axis) % max(rank, 1) for axis in axes}
