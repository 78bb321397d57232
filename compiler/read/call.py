"""One ONNX node as its reader sees it, and the table of readers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from spikedet.compiler.graph import Sum
from spikedet.compiler.onnx_run import cause, run_node
from spikedet.compiler.read.operand import Operand
from spikedet.compiler.refusal import UnsupportedError

SHAPED_BY_BATCH = ("Reshape", "Expand", "Split", "Gather")


@dataclass
class Call:
    node: ir.Node
    name: str
    opset: int
    arguments: list[Operand | NDArray | None]
    overrides: dict[str, Any] = field(default_factory=dict)  # These stand in for attributes of the node.
    dense_macs: int = 0  # The reader fills this in.

    def attribute(self, name: str, default: Any = None) -> Any:
        if name in self.overrides:
            return self.overrides[name]
        return self.node.attributes[name].value if name in self.node.attributes else default

    def require(self, name: str, *allowed: Any) -> Any:
        """Return an attribute that must be one of the `allowed` values. The first of them is its default."""
        value = self.attribute(name, allowed[0])
        if value not in allowed:
            raise UnsupportedError(f"{name} = {value!r} is not implemented. Use {' or '.join(map(repr, allowed))}.")
        return value

    def constant(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """Return a constant input, which older opsets may spell as an attribute."""
        argument = self.arguments[index] if index < len(self.arguments) else None
        if isinstance(argument, Operand):
            raise UnsupportedError(f"its input {index + 1} is computed from the frame. Make it a constant.")
        if argument is None:
            argument = self.attribute(attribute, default)
        return None if argument is None else np.asarray(argument)

    def padded_operand(self, index: int = 0) -> Operand:
        argument = self.arguments[index]
        if not isinstance(argument, Operand):
            raise UnsupportedError(f"its input {index + 1} is a constant. Put the activations first.")
        return argument

    def operand(self, index: int = 0) -> Operand:
        return self.padded_operand(index).without_margin(self.name)

    def map(self, index: int = 0) -> Sum:
        operand = self.operand(index)
        if len(operand.shape) != 4:
            raise UnsupportedError(f"its input has shape {list(operand.shape)}. Use the 2-D form, on N×C×H×W.")
        return operand.as_map(self.name)

    def run(self, first: NDArray | None = None, constants: dict[int, NDArray] | None = None) -> list[NDArray]:
        """Run this node in onnxruntime, with stand-ins for the first input and some of the constants."""
        arrays = {index: self.constant(index) for index in range(first is not None, len(self.arguments))}
        arrays |= ({} if first is None else {0: first}) | (constants or {})
        proto = ir.serde.serialize_node(self.node)
        proto.input[:] = ["" if arrays[index] is None else f"in{index}" for index in range(len(arrays))]
        proto.output[:] = [f"out{index}" for index in range(len(proto.output))]
        try:
            return run_node(proto, self.opset, {f"in{i}": array for i, array in arrays.items() if array is not None})
        except Exception as error:  # onnxruntime's errors share no base.
            remedy = "Export with batch 1" if proto.op_type in SHAPED_BY_BATCH else "Export the model again"
            raise UnsupportedError(f"onnxruntime rejects it for one frame ({cause(error)}). {remedy}.") from error


Reader = Callable[[Call], Operand | list[Operand]]
READERS: dict[str, Reader] = {}


def reads(*op_types: str) -> Callable[[Reader], Reader]:
    """Register a reader. Its docstring is its row in the manual's table of operators."""

    def register(reader: Reader) -> Reader:
        if taken := READERS.keys() & op_types:
            raise ValueError(f"{sorted(taken)} already have a reader.")
        READERS.update(dict.fromkeys(op_types, reader))
        return reader

    return register
