"""Brings a model to one form: standard operators, float32, one frame of a fixed size, constants folded."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from spikedet.compiler.onnx_run import IR_VERSION
from spikedet.compiler.read.operators import READERS
from spikedet.compiler.read.qonnx import expand_quant
from spikedet.compiler.straight_through import drop_straight_through
from spikedet.spec.network import MAX_SIDE, Pair
from spikedet.support.errors import SpikedetError

OLDEST_OPSET = 7  # Before it, broadcasting had other rules.
NEWEST_OPSET = 23  # later ones add only data types to the operators that we read, and onnxruntime lags behind them
MAX_ELEMENTS = 2**28  # This limit is for one tensor.
ANY_BATCH = "batch"
OTHER_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.DOUBLE)


@dataclass(frozen=True)
class Signature:
    """What the source model declared before it was cleaned."""

    input_type: int
    batch: int | str


def onnx_rewrites(size: Pair | None) -> list[Callable[[ir.Model], object]]:
    """List every rewrite of the ONNX model, in order."""
    return [
        common.InlinePass(),
        common.RemoveInitializersFromInputsPass(),
        common.TopologicalSortPass(),
        expand_quant,
        partial(_fix_input_shape, size=size),
        _widen_to_float32,
        common.OutputFixPass(),
        common.NameFixPass(),
        _fold_constants,
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
    ]


def clean(proto: onnx.ModelProto, size: Pair | None) -> tuple[ir.Model, Signature]:
    """Return the rewritten model, and what it declared before. `size` fixes a symbolic height and width."""
    try:
        drop_straight_through(proto.graph)
        model = ir.from_proto(proto)
        _settle_opset(model)
        _check_nodes(proto)
        signature = _signature(model.graph)
        for rewrite in onnx_rewrites(size):
            rewrite(model)
    except SpikedetError:
        raise
    except Exception as error:  # The libraries raise many kinds.
        cause = " ".join(str(error.__cause__ or error).split())
        raise SpikedetError(f"it is not a valid ONNX model ({cause}). Export it again.") from error
    if signature.batch not in (1, ANY_BATCH) and any(each.shape and each.shape[0] != 1 for each in model.graph.outputs):
        raise SpikedetError(f"its batch of {signature.batch} is built into its shapes. Export it with a batch of 1.")
    return model, signature


def static_shape(value: ir.Value) -> tuple[int, ...] | None:
    return value.shape.numpy() if value.shape is not None and value.shape.is_static() else None


def _fold_constants(model: ir.Model) -> None:
    optimizer.fold_constants(
        model, onnx_shape_inference=True, output_size_limit=MAX_ELEMENTS, should_fold=_worth_folding
    )


def _worth_folding(node: ir.Node) -> bool | None:
    shapes = [static_shape(output) for output in node.outputs]
    if any(shape is None for shape in shapes):
        return None
    return all(math.prod(shape or ()) <= MAX_ELEMENTS for shape in shapes)


def _settle_opset(model: ir.Model) -> None:
    opset = model.opset_imports.pop("ai.onnx", model.opset_imports.get("", 0))
    if not OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise SpikedetError(
            f"it uses opset {opset}. Export it with one from {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}."
        )
    model.opset_imports[""] = min(opset, NEWEST_OPSET)
    model.ir_version = IR_VERSION


def _check_nodes(proto: onnx.ModelProto) -> None:
    """Refuse unknown attributes and spare inputs, which the readers would pass over."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {opset.domain.replace("ai.onnx", ""): opset.version for opset in proto.opset_import}
    for node in proto.graph.node:
        if not node.domain and node.op_type in READERS:
            onnx.checker.check_node(node, context)


def _signature(graph: ir.Graph) -> Signature:
    inputs = [value for value in graph.inputs if not value.is_initializer()]
    if len(inputs) != 1:
        names = ", ".join(repr(value.name) for value in inputs)
        raise SpikedetError(f"it has {len(inputs)} inputs ({names}). Export it with the frame as its only input.")
    frame = inputs[0]
    if frame.shape is None or frame.dtype is None or len(frame.shape) not in (2, 4):
        raise SpikedetError(f"its input {frame.name!r} has shape {frame.shape}. Export it for N×C×H×W frames.")
    if frame.dtype not in (ir.DataType.FLOAT, *OTHER_FLOATS):
        raise SpikedetError(f"its input {frame.name!r} is {frame.dtype}. Export it for frames of float32.")
    return Signature(int(frame.dtype), _fixed_sides(frame)[0] or ANY_BATCH)


def _fixed_sides(value: ir.Value) -> list[int | None]:
    return [side if isinstance(side, int) and side > 0 else None for side in value.shape or ()]


def _fix_input_shape(model: ir.Model, size: Pair | None) -> None:
    frame = model.graph.inputs[0]
    sides = _fixed_sides(frame)[1:]
    if size is not None and len(sides) == 3:
        if any(fixed not in (None, wanted) for fixed, wanted in zip(sides[1:], size, strict=True)):
            raise SpikedetError(f"its input is fixed at {frame.shape}. Leave out --size, or export it at that size.")
        sides[1:] = size
    sides[0] = sides[0] or _first_layer_inputs(frame)
    known = [side for side in sides if side is not None]
    if len(known) < len(sides):
        raise SpikedetError(f"its input {frame.name!r} has no fixed size: {frame.shape}. Give one with --size H W.")
    if not all(0 < side <= MAX_SIDE for side in known) or math.prod(known) > MAX_ELEMENTS:
        raise SpikedetError(f"its input of {known} is past {MAX_SIDE} a side or 2^28 values. Use a smaller size.")
    frame.shape = ir.Shape([1, *known])
    for node in model.graph:  # Stored shapes may be stale or symbolic.
        for output in node.outputs:
            output.shape = None


def _first_layer_inputs(frame: ir.Value) -> int | None:
    for node in frame.consumers():
        if node.op_type == "Conv" and (weights := node.inputs[1]) and (shape := static_shape(weights)):
            return shape[1] * node.attributes.get_int("group", 1)
    return None


def _widen_to_float32(model: ir.Model) -> None:
    graph = model.graph

    def widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.dtype not in OTHER_FLOATS:
            return tensor
        return ir.tensor(tensor.numpy().astype(np.float32), name=tensor.name)

    for value in [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]:
        if value.dtype in OTHER_FLOATS:
            value.type = ir.TensorType(ir.DataType.FLOAT)
        if value.const_value is not None:
            value.const_value = widened(value.const_value)
    for node in graph:
        for name, attribute in list(node.attributes.items()):
            if attribute.type == ir.AttributeType.TENSOR:
                node.attributes[name] = ir.AttrTensor(name, widened(attribute.as_tensor()))
            elif name in ("to", "output_dtype") and attribute.value in OTHER_FLOATS:
                node.attributes[name] = ir.AttrInt64(name, ir.DataType.FLOAT)
