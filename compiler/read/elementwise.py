"""Readers of operators that work on each element by itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from spikedet.compiler import sums
from spikedet.compiler.graph import Reals, Sum
from spikedet.compiler.read.call import Call, reads
from spikedet.compiler.read.operand import Operand, as_planes
from spikedet.compiler.refusal import UnsupportedError

NO_BOUND = 1e30  # Exporters write float32's limits to mean that there is no bound.
INTEGER_RANGES = {
    ir.DataType.UINT2: (0, 3),
    ir.DataType.INT2: (-2, 1),
    ir.DataType.UINT4: (0, 15),
    ir.DataType.INT4: (-8, 7),
    ir.DataType.UINT8: (0, 255),
    ir.DataType.INT8: (-128, 127),
    ir.DataType.UINT16: (0, 2**16 - 1),
    ir.DataType.INT16: (-(2**15), 2**15 - 1),
}


def _arguments(call: Call) -> list[Operand | NDArray]:
    if call.node.outputs[0].dtype not in (None, ir.DataType.FLOAT):
        raise UnsupportedError("it computes in an integer type. Cast to float first.")
    return [call.operand(i) if isinstance(each, Operand) else call.constant(i) for i, each in enumerate(call.arguments)]


def _with_constant(operand: Operand, constant: NDArray, apply: Callable[[Sum, Reals], Sum]) -> Operand:
    result = operand.with_sum(apply(operand.sum, operand.per_channel(constant)))
    shape = np.broadcast_shapes(operand.shape, constant.shape)
    return replace(result, shape=shape, order=None if operand.order is None else operand.order.reshape(shape))


def _aligned(first: Operand, second: Operand, name: str) -> tuple[Operand, Sum, Sum]:
    """Return a tensor that has the result's layout, and both inputs as sums that match element by element."""
    same_sums = (first.sum.channels, first.sum.size) == (second.sum.channels, second.sum.size)
    plain = first.order is None and second.order is None
    if same_sums and first.shape == second.shape and (plain or np.array_equal(first.indices(), second.indices())):
        return first, first.sum, second.sum
    if len(first.shape) != len(second.shape):
        raise UnsupportedError("its inputs differ in rank. Give both as N×C×H×W.")
    shape = np.broadcast_shapes(first.shape, second.shape)
    channels, height, width = as_planes(shape[1:])
    left, right = (sums.broadcast(each.as_map(name), channels, (height, width), name) for each in (first, second))
    return Operand(left, shape), left, right


def _add(first: Operand | NDArray, second: Operand | NDArray, name: str) -> Operand | NDArray:
    if not isinstance(first, Operand):
        return _add(second, first, name) if isinstance(second, Operand) else first + second
    if not isinstance(second, Operand):
        return _with_constant(first, second, lambda total, values: total.affine(offset=values))
    result, left, right = _aligned(first, second, name)
    return result.with_sum(sums.add(left, right))


def _negated(argument: Operand | NDArray) -> Operand | NDArray:
    return argument.with_sum(argument.sum.affine(-1)) if isinstance(argument, Operand) else -argument


@reads("Add", "Sum", "Sub")
def add(call: Call) -> Operand:
    """Tensors may broadcast. A constant has one value for each channel."""
    arguments = _arguments(call)
    if call.node.op_type == "Sub":
        arguments[1] = _negated(arguments[1])
    result = reduce(lambda first, second: _add(first, second, call.name), arguments)
    assert isinstance(result, Operand)
    return result


@reads("Mul")
def multiply(call: Call) -> Operand:
    """One factor is a constant for each channel, or a tensor of at most 8 steps that is never negative (DSSA's ⊙V)."""
    first, second = sorted(_arguments(call), key=lambda argument: not isinstance(argument, Operand))
    assert isinstance(first, Operand)
    if not isinstance(second, Operand):
        return _with_constant(first, second, lambda total, values: total.affine(values))
    result, left, right = _aligned(first, second, call.name)
    gate, other = sorted((left, right), key=_fitness_as_gate, reverse=True)
    if all(0 in link.geometry.stride and link.geometry.kernel == (1, 1) for link in gate.links):
        gate = (first if gate is left else second).as_map(call.name)  # It is rounded before it is broadcast.
    return result.with_sum(sums.multiply(other, gate, call.name))


def _fitness_as_gate(total: Sum) -> tuple[float, ...]:
    """Rank a factor. A gate has a single byte, so the best one is never negative and has the fewest values."""
    if any(link.source_op_name for link in total.links):
        return (False,)
    low, high = sums.bounds(total)
    levels = max(((link.source.high - link.source.low).max() for link in total.links), default=np.inf)
    unsigned = bool((low >= -sums.FLOAT32_NOISE * np.abs(high)).all())
    one_byte = levels <= 255 and (unsigned or all(link.source.integer for link in total.links))
    return True, one_byte, unsigned, total.is_view, -levels


@reads("Div")
def divide(call: Call) -> Operand:
    """The divisor is a constant for each channel."""
    _arguments(call)
    return _with_constant(call.operand(), call.constant(1), lambda total, values: total.affine(1 / values))


@reads("Neg")
def negate(call: Call) -> Operand:
    """It folds into the weights."""
    return call.operand().with_sum(call.operand().sum.affine(-1))


def _along(operand: Operand, values: NDArray, axis: int) -> Reals:
    """Turn values that lie along one axis of the tensor into one value for each channel."""
    trailing = len(operand.shape) - 1 - axis % len(operand.shape)
    return operand.per_channel(values.astype(float).reshape(-1, *[1] * trailing))


@reads("BatchNormalization")
def normalise(call: Call) -> Operand:
    """It must be in inference mode, and folds into the weights."""
    call.require("training_mode", 0)
    call.require("spatial", 1)
    operand = call.operand()
    if not operand.is_map and len(operand.shape) == 4:
        operand = Operand.of(call.map())
    scale, shift, mean, variance = (_along(operand, call.constant(index), 1) for index in range(1, 5))
    gain = scale / np.sqrt(variance + np.float32(call.attribute("epsilon", 1e-5)))
    return operand.with_sum(operand.sum.affine(gain, shift - mean * gain))


@reads("Floor", "Round", "Ceil")
def to_integer(call: Call) -> Operand:
    """With a `Clip` before or after, it is a TE-LIF neuron. `Round` takes ties to the even side."""
    operand = call.operand()
    if call.node.op_type == "Round":
        return operand.with_sum(sums.round_to_even(operand.sum, call.name))
    sign = -1 if call.node.op_type == "Ceil" else 1
    return operand.with_sum(sums.round_down(operand.sum.affine(sign), call.name).affine(sign))


def _clip(call: Call, total: Sum, low: ArrayLike, high: ArrayLike) -> Sum:
    low = np.where(np.less(low, -NO_BOUND), -np.inf, low)
    return sums.clip(total, low, np.where(np.greater(high, NO_BOUND), np.inf, high), call.name)


@reads("Relu", "Clip")
def clip(call: Call) -> Operand:
    """The bounds are constants. Without a rounding beside it (ReLU, ReLU6), it needs `--calibrate`."""
    operand = call.operand()
    low = 0.0 if call.node.op_type == "Relu" else call.constant(1, "min", -np.inf).item()
    return operand.with_sum(_clip(call, operand.sum, low, call.constant(2, "max", np.inf).item()))


@reads("Min", "Max")
def bound(call: Call) -> Operand:
    """It takes one tensor and constants, and counts as a `Clip`."""
    arguments = _arguments(call)
    operand, *others = (argument for argument in arguments if isinstance(argument, Operand))
    if others:
        raise UnsupportedError("it compares two tensors. Write max(a, b) as a + Relu(b − a).")
    for constant in (argument for argument in arguments if not isinstance(argument, Operand)):
        if call.node.op_type == "Max":
            operand = _with_constant(operand, constant, lambda total, low: _clip(call, total, low, np.inf))
        else:
            operand = _with_constant(operand, constant, lambda total, high: _clip(call, total, -np.inf, high))
    return operand


@reads("LeakyRelu", "PRelu")
def leak(call: Call) -> Operand:
    """It is computed as α·x + (1 − α)·ReLU(x), and needs `--calibrate`."""
    operand = call.operand()
    slope = operand.per_channel(call.constant(1, "alpha", np.float32(0.01)))
    view = sums.as_view(operand.sum, call.name)
    leaky = sums.add(view.affine(slope), _clip(call, view, 0, np.inf).affine(1 - slope))
    return operand.with_sum(sums.as_view(leaky, call.name))


@reads("HardSigmoid", "HardSwish")
def hard_sigmoid(call: Call) -> Operand:
    """The first is a clipped line, and the second is its input gated by that line. Both need `--calibrate`."""
    operand = call.operand()
    view = sums.as_view(operand.sum, call.name)
    swish = call.node.op_type == "HardSwish"
    line = view.affine(1 / 6 if swish else call.attribute("alpha", 0.2), call.attribute("beta", 0.5))
    gate = _clip(call, line, 0, 1)
    return operand.with_sum(sums.multiply(view, gate, call.name) if swish else gate)


def _scale_and_zero(call: Call, operand: Operand) -> tuple[Reals, Reals]:
    call.require("block_size", 0)
    axis = call.attribute("axis", 1)
    return _along(operand, call.constant(1), axis), _along(operand, call.constant(2, default=0), axis)


@reads("QuantizeLinear")
def quantise(call: Call) -> Operand:
    """It gives integers of 2, 4, 8 or 16 bits, per tensor or per channel, and counts as a neuron."""
    operand = call.operand()
    scale, zero = _scale_and_zero(call, operand)
    call.require("precision", 0, ir.DataType.FLOAT)
    implied = ir.DataType.from_numpy(call.constant(2, default=np.uint8(0)).dtype)
    kind = ir.DataType(call.attribute("output_dtype") or implied)
    limits = INTEGER_RANGES.get(kind)
    if limits is None:
        raise UnsupportedError(f"it quantises to {kind}. Use int8 or uint8.")
    rounded = sums.round_to_even(operand.sum.affine(1 / scale), call.name)
    return operand.with_sum(_clip(call, rounded.affine(offset=zero), *limits))


@reads("DequantizeLinear")
def dequantise(call: Call) -> Operand:
    """Its scale is per tensor or per channel."""
    operand = call.operand()
    scale, zero = _scale_and_zero(call, operand)
    return operand.with_sum(operand.sum.affine(offset=-zero).affine(scale))


@reads("Identity", "Dropout", "Cast", "CastLike")
def unchanged(call: Call) -> Operand:
    """`Cast` must go to a floating-point type, and `Dropout` must be in inference mode."""
    if call.node.op_type.startswith("Cast") and call.node.outputs[0].dtype != ir.DataType.FLOAT:
        raise UnsupportedError(f"it casts to {call.node.outputs[0].dtype}. Stay in float, and round with Floor.")
    if call.node.op_type == "Dropout" and call.constant(2, default=False):
        raise UnsupportedError("it is in training mode. Call model.eval() before exporting.")
    return call.padded_operand()
