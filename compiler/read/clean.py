"""Brings a model to one form: standard operators, float32, one frame of a fixed size, constants folded."""

import math
import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from spikedet.compiler.onnx_run import IR_VERSION
from spikedet.compiler.opsets import OLDEST_OPSET, ROUND_OPSET, opset_of, within_opsets
from spikedet.compiler.read.flattened import fold_into_linear_layers
from spikedet.compiler.read.frame import ANY_BATCH, Signature, check_input, read_signature
from spikedet.compiler.read.operators import READERS
from spikedet.compiler.read.qonnx import expand_quant, has_quant
from spikedet.compiler.straight_through import drop_straight_through
from spikedet.spec.network import MAX_SIDE, Pair
from spikedet.support.errors import SpikedetError

MAX_ELEMENTS = 2**28  # This limit is for one tensor.
OTHER_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.DOUBLE)


def onnx_rewrites(size: Pair | None, channels_last: bool) -> list[Callable[[ir.Model], object]]:
    """List every rewrite of the ONNX model, in order."""
    return [
        common.InlinePass(),
        common.RemoveInitializersFromInputsPass(),
        common.TopologicalSortPass(),
        expand_quant,
        partial(_fix_input_shape, size=size, channels_last=channels_last),
        _widen_to_float32,
        common.OutputFixPass(),
        common.NameFixPass(),
        _fold_constants,
        fold_into_linear_layers,
        common.NameFixPass(),
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
    ]


def clean(proto: onnx.ModelProto, size: Pair | None) -> tuple[ir.Model, Signature]:
    """Return the rewritten model, and what it declared before. `size` fixes a symbolic height and width."""
    try:
        drop_straight_through(proto.graph)
        proto = within_opsets(proto, oldest=ROUND_OPSET if has_quant(proto) else OLDEST_OPSET)
        _check_nodes(proto)
        check_input(proto.graph)
        signature = read_signature(proto.graph)
        model = ir.from_proto(proto)
        model.opset_imports.pop("ai.onnx", None)
        model.opset_imports[""], model.ir_version = opset_of(proto), IR_VERSION
        for rewrite in onnx_rewrites(size, signature.channels_last):
            rewrite(model)
    except SpikedetError:
        raise
    except Exception as error:  # The libraries raise many kinds.
        cause = textwrap.shorten(str(error.__cause__ or error), 400, placeholder="…")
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


def _check_nodes(proto: onnx.ModelProto) -> None:
    """Refuse unknown attributes and spare inputs, which the readers would pass over."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {opset.domain.replace("ai.onnx", ""): opset.version for opset in proto.opset_import}
    for node in proto.graph.node:
        if not node.domain and node.op_type in READERS:
            onnx.checker.check_node(node, context)


def _fixed_sides(value: ir.Value) -> list[int | None]:
    return [side if isinstance(side, int) and side > 0 else None for side in value.shape or ()]


def _fix_input_shape(model: ir.Model, size: Pair | None, channels_last: bool) -> None:
    frame = model.graph.inputs[0]
    sides = _fixed_sides(frame)[1:]
    spatial = slice(-1) if channels_last else slice(1, None)
    if size is not None and len(sides) == 2 and size[0] == 1:  # A sequence is a map of one row.
        sides[spatial] = [sides[spatial][0] or size[1]]
    if size is not None and len(sides) == 3:
        if any(fixed not in (None, wanted) for fixed, wanted in zip(sides[spatial], size, strict=True)):
            raise SpikedetError(f"its input is fixed at {frame.shape}. Leave out --size, or export it at that size.")
        sides[spatial] = size
    if not channels_last:
        sides[0] = sides[0] or _first_layer_inputs(frame)
    known = [side for side in sides if side is not None]
    if sides[-1 if channels_last else 0] is None:
        raise SpikedetError(
            f"its input {frame.name!r} leaves its channels open: {frame.shape}. Export it with those fixed."
        )
    if len(known) < len(sides):
        option = "--size 1 LENGTH" if len(sides) == 2 else "--size H W"
        raise SpikedetError(f"its input {frame.name!r} has no fixed size: {frame.shape}. Give one with {option}.")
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
