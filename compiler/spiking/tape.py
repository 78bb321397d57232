"""A flat ONNX graph that is written node by node, with every shape known and nothing computed twice."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT
LAYER_KEY = "spikedet.layer"  # in a node's metadata: the layer that it belongs to, whatever its time step
MOST_NODES = 200_000
LONGEST_ARGUMENT = 64  # shape inference reads no longer constants

Shape = tuple[int, ...]


class UntraceableError(Exception):
    """A shape or a branch depends on the frame, or a node is not valid."""


@dataclass(eq=False)
class Value:
    """A tensor that depends on the frame."""

    name: str
    shape: Shape
    dtype: int
    node: onnx.NodeProto | None = field(default=None, repr=False)
    inputs: Sequence[Argument] = field(default=(), repr=False)
    layer: str = ""  # the nearest weighted layer before it
    origins: int = 0  # a bit for each step of the input that it depends on

    @property
    def op_type(self) -> str:
        return self.node.op_type if self.node else ""


Argument = Value | NDArray | None


def dtype_of(tensor: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(tensor.dtype) if isinstance(tensor, np.ndarray) else tensor.dtype


def infer(node: onnx.NodeProto, arguments: Sequence[Any], opset: int) -> list[tuple[Shape, int]]:
    """The shape and type of each output. An argument is None, a constant, or anything with a shape and a type."""
    bare = helper.make_node(
        node.op_type,
        ["" if each is None else f"in{index}" for index, each in enumerate(arguments)],
        [f"out{index}" for index in range(len(node.output))],
    )
    bare.attribute.extend(node.attribute)
    given = {name: each for name, each in zip(bare.input, arguments, strict=True) if name}
    types = {name: helper.make_tensor_type_proto(dtype_of(each), each.shape) for name, each in given.items()}
    small = {name: each for name, each in given.items() if isinstance(each, np.ndarray)}
    data = {name: numpy_helper.from_array(each) for name, each in small.items() if each.size <= LONGEST_ARGUMENT}
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        found = onnx.shape_inference.infer_node_outputs(schema, bare, types, data)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UntraceableError(f"{node.op_type} {node.name!r} is not valid ({error})") from error
    tensors = [found.get(name, onnx.TypeProto()).tensor_type for name in bare.output]
    if not all(each.HasField("shape") and all(d.HasField("dim_value") for d in each.shape.dim) for each in tensors):
        raise UntraceableError(f"the shape after {node.op_type} {node.name!r} depends on the frame")
    results = [(tuple(side.dim_value for side in each.shape.dim), each.elem_type) for each in tensors]
    if node.op_type == "Reshape" and math.prod(results[0][0]) != math.prod(arguments[0].shape):  # ONNX lets this pass.
        raise UntraceableError("its batch is built into its shapes")
    return results


class Tape:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._results: dict[Hashable, list[Value]] = {}
        self._constants: dict[str, NDArray] = {}
        self._names_by_identity: dict[int, tuple[NDArray, str]] = {}

    def name_of(self, argument: Argument) -> str:
        """Equal constants have one name."""
        if not isinstance(argument, np.ndarray):
            return argument.name if argument else ""
        if id(argument) not in self._names_by_identity:
            digest = hashlib.blake2b(f"{argument.dtype}{argument.shape}".encode() + argument.tobytes(), digest_size=12)
            self._names_by_identity[id(argument)] = argument, digest.hexdigest()
            self._constants[digest.hexdigest()] = argument
        return self._names_by_identity[id(argument)][1]

    def record(self, node: onnx.NodeProto, arguments: Sequence[Argument], layer: str = "") -> list[Value]:
        """What `node` makes of these arguments. Its own inputs and outputs are not looked at."""
        names = tuple(map(self.name_of, arguments))
        key = (node.op_type, names, tuple(each.SerializeToString() for each in node.attribute), len(node.output))
        if key not in self._results:
            if (number := len(self._results)) > MOST_NODES:
                raise UntraceableError(f"it unrolls to more than {MOST_NODES:,} nodes")
            values = [each for each in arguments if isinstance(each, Value)]
            layer = layer or next((value.layer for value in reversed(values) if value.layer), "")
            outputs = [f"unrolled.{number}.{index}" for index in range(len(node.output))]
            copy = helper.make_node(node.op_type, names, outputs, f"{node.name or node.op_type}.{number}")
            copy.attribute.extend(node.attribute)
            if layer:
                helper.set_metadata_props(copy, {LAYER_KEY: layer})
            origins = 0
            for value in values:
                origins |= value.origins
            self._results[key] = [
                Value(name, shape, dtype, copy, arguments, layer, origins)
                for name, (shape, dtype) in zip(outputs, infer(node, arguments, self.opset), strict=True)
            ]
        return self._results[key]

    def emit(self, op_type: str, *arguments: Argument, **attributes: Any) -> Value:
        return self.record(helper.make_node(op_type, [], ["result"], **attributes), arguments)[0]

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape != shape and value.op_type == "Reshape" and isinstance(value.inputs[0], Value):
            value = value.inputs[0]
        assert math.prod(value.shape) == math.prod(shape)
        return value if value.shape == shape else self.emit("Reshape", value, np.array(shape, np.int64))

    def graph(self, frame: Value, outputs: Mapping[str, Argument]) -> onnx.GraphProto:
        """Only what the outputs need."""
        nodes = [helper.make_node("Identity", [self.name_of(value)], [name]) for name, value in outputs.items()]
        needed = {node.input[0] for node in nodes}
        for value, *_ in reversed(self._results.values()):
            if value.node and needed.intersection(value.node.output):
                needed.update(value.node.input)
                nodes.append(value.node)
        constants = [numpy_helper.from_array(array, name) for name, array in self._constants.items() if name in needed]

        def declared(name: str, tensor: Any) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, dtype_of(tensor), tensor.shape)

        results = [declared(name, value) for name, value in outputs.items()]
        return helper.make_graph(nodes[::-1], "unrolled", [declared(frame.name, frame)], results, constants)
