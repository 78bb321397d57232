"""Walks an ONNX graph with its loops and branches, computing all that does not depend on the frame."""

import ast
import math
from collections import ChainMap, Counter
from collections.abc import Hashable, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from spikedet.compiler.spiking.algebra import Algebra
from spikedet.compiler.spiking.axes import attribute
from spikedet.compiler.spiking.stacks import MOST_STEPS, Stack, Stepper, Tensor, run_constant
from spikedet.compiler.spiking.tape import MOST_NODES, Argument, Tape, UntraceableError, Value, dtype_of, infer

WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
SCOPES_KEY = "pkg.torch.onnx.name_scopes"  # PyTorch's current exporter lists here the modules that were running.
MOST_ELEMENTS = 2**28

Scope = ChainMap[str, Tensor]


class Interpreter:
    def __init__(self, opset: int) -> None:
        self.tape = Tape(opset)
        self.algebra = Algebra(self.tape)
        self.stepper = Stepper(self.algebra, self._layer_name)
        self.calls: dict[str, set[tuple[str, ...]]] = {}  # The different inputs that each weighted layer has had.
        self._layers: dict[Hashable, str] = {}
        self._namesakes: Counter[str] = Counter()
        self._nodes_run = 0

    def run(self, graph: onnx.GraphProto, given: dict[str, Tensor], outer: Scope | None = None) -> list[Tensor]:
        constants: dict[str, Tensor] = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        scope = (outer or Scope()).new_child(constants | given | {"": None})
        for node in graph.node:
            self._nodes_run += 1
            if self._nodes_run > 5 * MOST_NODES or any(name not in scope for name in node.input):
                raise UntraceableError(f"{node.op_type} {node.name!r} comes before its inputs, or after too many nodes")
            scope.update(
                zip(node.output, self._results(node, [scope[name] for name in node.input], scope), strict=False)
            )
            scope[""] = None
        return [scope[output.name] for output in graph.output]

    def _results(self, node: onnx.NodeProto, arguments: list[Tensor], scope: Scope) -> Sequence[Tensor]:
        first = arguments[0] if arguments else None
        match node.op_type:
            case "Identity" | "Dropout":
                return [first]
            case "Constant" if value := attribute(node, "value"):
                return [numpy_helper.to_array(value)]
            case "Shape" if first is not None:
                return [np.array(first.shape[attribute(node, "start") : attribute(node, "end")], np.int64)]
            case "Size" if first is not None:
                return [np.array(math.prod(first.shape), np.int64)]
            case "CastLike":
                cast = helper.make_node("Cast", ["value"], ["result"], to=dtype_of(arguments[1]))
                return self._results(cast, [first], scope)
            case "If":
                return self.run(attribute(node, "then_branch" if _known(node, first) else "else_branch"), {}, scope)
            case "Loop":
                return self._loop(node, arguments, scope)
        if any(isinstance(each, Stack) for each in arguments):
            return self.stepper.run(node, arguments)
        grows = node.op_type in ("ConstantOfShape", "Expand", "Tile")
        if grows and math.prod(infer(node, arguments, self.tape.opset)[0][0]) > MOST_ELEMENTS:
            raise UntraceableError(f"{node.op_type} {node.name!r} makes more than 2^28 values")
        return run_constant(node, [each for each in arguments if not isinstance(each, Stack)], self.tape.opset)

    def _loop(self, node: onnx.NodeProto, arguments: list[Tensor], scope: Scope) -> list[Tensor]:
        body, (trips, going, *carried) = attribute(node, "body"), arguments
        going = np.array(True) if going is None else going
        rows: list[list[Tensor]] = []
        while _known(node, going) and (trips is None or len(rows) < _known(node, trips)):
            if len(rows) == MOST_STEPS:
                raise UntraceableError(f"Loop {node.name!r} runs more than {MOST_STEPS} times")
            given = zip(body.input, [np.array(len(rows), np.int64), going, *carried], strict=True)
            going, *results = self.run(body, {entry.name: tensor for entry, tensor in given}, scope)
            rows.append(results[len(carried) :])
            carried = results[: len(carried)]
        unsqueeze = helper.make_node("Unsqueeze", [], ["step"])
        concat = helper.make_node("Concat", [], ["steps"], axis=0)
        for column in zip(*rows, strict=True):
            steps = [self._results(unsqueeze, [step, np.array([0])], scope)[0] for step in column]
            carried += self._results(concat, steps, scope)
        return carried

    def _layer_name(self, node: onnx.NodeProto, arguments: Sequence[Argument]) -> str:
        """Name a weighted layer after its first call. Equal weights on equal shapes are another step of that layer."""
        if node.op_type not in WEIGHTED:
            return ""
        values = [each for each in arguments if isinstance(each, Value)]
        constants = [self.tape.name_of(each) for each in arguments if not isinstance(each, Value)]
        key = (node.op_type, *(constants or [value.layer for value in values]), *(value.shape for value in values))
        if key not in self._layers:
            name = module_name(node)
            self._namesakes[name] += 1
            self._layers[key] = name if self._namesakes[name] == 1 else f"{name}~{self._namesakes[name] - 1}"
        self.calls.setdefault(self._layers[key], set()).add(tuple(value.name for value in values))
        return self._layers[key]


def module_name(node: onnx.NodeProto) -> str:
    scopes = next((entry.value for entry in node.metadata_props if entry.key == SCOPES_KEY), "")
    try:
        return str(ast.literal_eval(scopes)[-2]) or node.name
    except (ValueError, SyntaxError, TypeError, LookupError):
        return node.name or node.output[0]


def _known(node: onnx.NodeProto, tensor: Tensor) -> int:
    if not isinstance(tensor, np.ndarray):
        raise UntraceableError(f"the course of {node.op_type} {node.name!r} depends on the frame")
    return int(tensor.item())
