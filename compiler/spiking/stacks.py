"""Runs ONNX nodes on tensors that hold several time steps, so that only single steps reach the tape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import onnx
from numpy.typing import NDArray

from spikedet.compiler.onnx_run import run_node
from spikedet.compiler.spiking.algebra import Algebra
from spikedet.compiler.spiking.axes import ELEMENTWISE, attribute, working_axes
from spikedet.compiler.spiking.linear import Linear
from spikedet.compiler.spiking.tape import FLOAT, Argument, Shape, UntraceableError, Value, dtype_of, infer

RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
MOVES = {"Concat", "Expand", "Gather", "ScatterElements", "ScatterND", "Slice", "Split", "Tile", "Transpose"}
MOST_STEPS = 4096
BOOL = onnx.TensorProto.BOOL


@dataclass(frozen=True)
class Stack:
    """A tensor whose elements are those of its equally large `steps`, one after another. Most have one step.

    A step of truth values or of small integers may be held as real numbers.
    """

    steps: tuple[Linear, ...]
    shape: Shape
    dtype: int

    @classmethod
    def of(cls, value: Value) -> Stack:
        return cls((Linear.of(value),), value.shape, value.dtype)

    @property
    def outer(self) -> range:
        """Each number of first axes that together count the steps."""
        fits = [count for count in range(len(self.shape) + 1) if math.prod(self.shape[:count]) == len(self.steps)]
        return range(fits[0], fits[-1] + 1) if fits else range(0)


Tensor = Stack | NDArray | None
Results = list[tuple[Shape, int]]
Namer = Callable[[onnx.NodeProto, Sequence[Argument]], str]


class Stepper:
    def __init__(self, algebra: Algebra, layer_name: Namer) -> None:
        self.algebra, self.tape, self._layer_name = algebra, algebra.tape, layer_name

    def run(self, node: onnx.NodeProto, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        """At least one argument depends on the frame."""
        results, first = infer(node, arguments, self.tape.opset), arguments[0]
        shape = results[0][0]
        if isinstance(first, Stack) and node.op_type in RESHAPES and replace(first, shape=shape).outer:
            return [replace(first, shape=shape)]
        if node.op_type in ELEMENTWISE | {"Expand"} and node.op_type != "Clip":
            data = 1 if node.op_type == "Expand" else len(arguments)
            arguments = [*(_with_rank(each, len(shape)) for each in arguments[:data]), *arguments[data:]]
        axes = set() if node.op_type in ELEMENTWISE else working_axes(node, arguments, shape)
        if not axes and node.op_type in MOVES:
            return arguments[:1]
        outer = max(each.outer[0] for each in arguments if isinstance(each, Stack))
        if node.op_type in MOVES and (moved := self._move_steps(node, arguments, results, max(max(axes) + 1, outer))):
            return moved
        if node.op_type in ("ReduceSum", "ReduceMean") and isinstance(first, Stack) and min(axes) < outer:
            return [self._reduce(node.op_type == "ReduceMean", first, axes, outer, shape)]
        if min(axes, default=outer) < outer or not _have_outer(arguments, outer):
            arguments, outer = [self._joined(each) for each in arguments], 0
        return self._each_step(node, arguments, results, outer)

    def whole(self, tensor: Tensor) -> Argument:
        """The tensor as one value on the tape."""
        joined = self._joined(tensor)
        return self._value(joined.steps[0], joined.shape, joined.dtype) if isinstance(joined, Stack) else joined

    def _joined(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Stack) or len(tensor.steps) == 1:
            return tensor
        shape = (1, *tensor.shape[tensor.outer[0] :])
        joined = self.tape.emit("Concat", *(self._value(step, shape, tensor.dtype) for step in tensor.steps), axis=0)
        return Stack((Linear.of(joined),), tensor.shape, tensor.dtype)

    def _value(self, step: Linear, shape: Shape, dtype: int) -> Value | NDArray:
        value = self.algebra.value(step)
        if isinstance(value, np.ndarray):
            return value.reshape(shape).astype(onnx.helper.tensor_dtype_to_np_dtype(dtype))
        return self.tape.reshape(value if value.dtype == dtype else self.tape.emit("Cast", value, to=dtype), shape)

    def _shaped(self, step: Linear, shape: Shape) -> Linear:
        if step.shape == shape:
            return step
        return Linear.of(self._value(step, shape, step.plain.dtype if step.plain else FLOAT))

    def _move_steps(
        self, node: onnx.NodeProto, arguments: Sequence[Tensor], results: Results, outer: int
    ) -> list[Stack] | None:
        """onnxruntime moves the steps' numbers, if the node only rearranges whole steps."""
        kind, first = node.op_type, arguments[0]
        assert first is not None
        inner = len(first.shape) - outer
        data = range(len(arguments)) if kind == "Concat" else (0, 2) if kind.startswith("Scatter") else (0,)
        steps: list[Linear] = []
        feeds = {}
        if not inner or attribute(node, "reduction", b"none") != b"none":
            return None
        if any(math.prod(shape[:-inner]) > MOST_STEPS for shape in [first.shape, *(shape for shape, _ in results)]):
            return None
        for index, tensor in enumerate(arguments):
            if tensor is not None and index in data:
                lead = tensor.shape[:-inner]
                if not _have_outer([tensor], len(lead)) or tensor.shape[-inner:] != first.shape[-inner:]:
                    return None
                feeds[index] = len(steps) + np.arange(math.prod(lead)).reshape(lead + (1,) * inner)
                steps += _steps_of(tensor, len(lead))
            elif isinstance(tensor, Stack):
                return None
            elif tensor is not None:
                feeds[index] = tensor
        if kind == "Expand":
            feeds[1] = np.array(results[0][0][:outer] + (1,) * inner)
        if kind == "ScatterElements":
            indices = feeds[1]
            feeds[1] = indices.reshape(*feeds[2].shape[:-inner], -1)[..., :1].reshape(feeds[2].shape)
            if indices.shape[-inner:] != first.shape[-inner:] or (indices != feeds[1]).any():
                return None
        moved = run_constant(node, [feeds.get(index) for index in range(len(arguments))], self.tape.opset)
        return [Stack(tuple(steps[i] for i in each.flat), *result) for each, result in zip(moved, results, strict=True)]

    def _reduce(self, mean: bool, stack: Stack, axes: set[int], outer: int, shape: Shape) -> Stack:
        step_shape = _step_shape(stack.shape, outer)
        steps = [self._shaped(step, step_shape) for step in stack.steps]
        over_time, within = [axis for axis in axes if axis < outer], [axis for axis in axes if axis >= outer]
        count = math.prod(stack.shape[axis] for axis in over_time)
        numbers = np.arange(len(steps)).reshape(stack.shape[:outer])
        totals = []
        for row in np.moveaxis(numbers, over_time, range(-len(over_time), 0)).reshape(-1, count):
            total = reduce(Linear.__add__, (steps[number] for number in row)).affine(1 / count if mean else 1)
            if within:
                along = np.array(within) - len(stack.shape)
                total = Linear.of(self._reduce_within(mean, self.algebra.value(total), along))
            totals.append(total)
        return Stack(tuple(totals), shape, stack.dtype)

    def _reduce_within(self, mean: bool, step: Argument, axes: NDArray) -> Value:
        if mean and self.tape.opset < 18:  # its axes were an attribute until then
            return self.tape.emit("ReduceMean", step, axes=axes.tolist())
        return self.tape.emit("ReduceMean" if mean else "ReduceSum", step, axes)

    def _each_step(
        self, node: onnx.NodeProto, arguments: Sequence[Tensor], results: Results, outer: int
    ) -> list[Stack]:
        lead, rank = results[0][0][:outer], len(results[0][0])
        elementwise = node.op_type in ELEMENTWISE
        lowers_rank = elementwise or node.op_type == "MatMul" or (node.op_type == "Resize" and rank > 4)
        dropped = rank - len(_step_shape(results[0][0], outer)) if lowers_rank else 0
        columns: list[Sequence[Linear | NDArray | None]] = []
        for index, tensor in enumerate(arguments):
            stepped = (elementwise and (node.op_type != "Clip" or not index)) or node.op_type == "Concat"
            if tensor is not None and (stepped or isinstance(tensor, Stack)):
                shape = ((1,) * outer + tensor.shape[outer:])[dropped:]
                steps = [self._shaped(step, shape) for step in _steps_of(tensor, outer)]
                numbers = np.arange(len(steps)).reshape(tensor.shape[:outer])
                columns.append([steps[number] for number in np.broadcast_to(numbers, lead).flat])
            else:
                columns.append([_for_one_step(node, index, tensor, outer, dropped)] * math.prod(lead))
        types = [FLOAT if each is None else dtype_of(each) for each in arguments]
        rows = [self._step(node, operands, types) for operands in zip(*columns, strict=True)]
        return [Stack(steps, *result) for steps, result in zip(zip(*rows, strict=True), results, strict=True)]

    def _step(
        self, node: onnx.NodeProto, operands: Sequence[Linear | NDArray | None], types: list[int]
    ) -> list[Linear]:
        formulas = [each for each in operands if isinstance(each, Linear)]
        if len(formulas) == len(operands) and all(value.dtype == FLOAT for each in formulas for value in each.terms):
            found = self._cast(formulas[0], types[0], attribute(node, "to")) if node.op_type == "Cast" else None
            if found or (set(types) <= {FLOAT, BOOL} and (found := self.algebra.apply(node, formulas))):
                return [found]
        values = [
            self._value(each, each.shape, dtype) if isinstance(each, Linear) else each
            for each, dtype in zip(operands, types, strict=True)
        ]
        if not any(isinstance(value, Value) for value in values):
            return [Linear.of(each) for each in run_constant(node, values, self.tape.opset)]
        results = self.tape.record(node, values, self._layer_name(node, values))
        self.algebra.note(results[0], [each if isinstance(each, Linear) else None for each in operands])
        return [Linear.of(result) for result in results]

    def _cast(self, step: Linear, source: int, wanted: int) -> Linear | None:
        integers = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
        if wanted in (FLOAT, source) or (wanted in integers and self.algebra.is_whole(step)):
            return step
        if wanted == BOOL and step.plain in self.algebra.firings and self.algebra.firings[step.plain].ceiling == 1:
            return step
        return self.algebra.truncate(step) if wanted in integers and step.terms else None


def run_constant(node: onnx.NodeProto, arguments: Sequence[Argument], opset: int) -> list[NDArray]:
    names = ["" if each is None else f"in{index}" for index, each in enumerate(arguments)]
    bare = onnx.helper.make_node(node.op_type, names, [f"out{index}" for index in range(len(node.output))])
    bare.attribute.extend(node.attribute)
    feeds = {name: np.asarray(each) for name, each in zip(names, arguments, strict=True) if name}
    try:
        return run_node(bare, opset, feeds)
    except Exception as error:  # onnxruntime's errors share no base.
        cause = str(error).rpartition("Status Message: ")[2].strip()
        raise UntraceableError(f"onnxruntime rejects {node.op_type} {node.name!r} ({cause})") from error


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    if tensor is None:
        return None
    shape = (1,) * (rank - len(tensor.shape)) + tensor.shape
    return replace(tensor, shape=shape) if isinstance(tensor, Stack) else tensor.reshape(shape)


def _have_outer(tensors: Sequence[Tensor], outer: int) -> bool:
    return all(outer in tensor.outer for tensor in tensors if isinstance(tensor, Stack))


def _steps_of(tensor: Stack | NDArray, outer: int) -> Sequence[Linear]:
    if isinstance(tensor, Stack):
        return tensor.steps
    return [Linear.of(step.reshape(tensor.shape[outer:])) for step in tensor.reshape(-1, *tensor.shape[outer:])]


def _step_shape(shape: Shape, outer: int) -> Shape:
    """As 1×C×H×W or 1×C where it can be, which is how the compiler reads tensors."""
    step = (1,) * outer + shape[outer:]
    while step[:2] == (1, 1) and len(step) not in (2, 4):
        step = step[1:]
    return step


def _for_one_step(
    node: onnx.NodeProto, index: int, constant: NDArray | None, outer: int, dropped: int
) -> NDArray | None:
    """A constant argument, which may state a size or a scale for each axis."""
    if constant is None or not constant.size:
        return constant
    if (node.op_type, index) in (("Resize", 3), ("Expand", 1)) and outer:
        constant = np.concatenate([np.ones(outer, np.int64), constant[outer:]])
    return constant[dropped:] if node.op_type == "Resize" and index > 1 else constant
