"""The part of a model that the host runs, as an ONNX model of its own."""

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from spikedet.compiler import onnx_run
from spikedet.compiler.graph import Output
from spikedet.compiler.integer_onnx import OPSET as INTEGER_OPSET
from spikedet.compiler.opsets import within_opsets
from spikedet.compiler.read.importer import Imported, captured
from spikedet.compiler.refusal import end_before
from spikedet.support.errors import SpikedetError

FLOAT = onnx.TensorProto.FLOAT


def build_tail(model: ir.Model, imported: Imported) -> bytes:
    """Return the tail, which is empty if the core's outputs are the model's own. Ports that it converts are renamed."""
    source = model.graph
    nodes = _needed(imported.tail, list(source.outputs))
    protos = [
        step
        for (value, order), port in zip(imported.boundary.items(), imported.graph.outputs, strict=True)
        for step in _from_port(port, value, order)
    ]
    if not nodes and not protos:
        return b""
    orders: dict[ir.Node, list[int]] = {}
    for pair in filter(None, map(_quicker_transposes, nodes)):
        if pair.keys() <= set(nodes) - orders.keys():
            orders |= pair
    for node in nodes:
        protos.append(ir.serde.serialize_node(node))
        if node in orders:
            protos[-1].attribute[0].ints[:] = orders[node]
    read = dict.fromkeys([*(value for node in nodes for value in captured(node)), *source.outputs])
    constants = [value for value in read if _is_constant(value) and value.graph is source]
    for value in constants:
        assert value.const_value is not None
        value.const_value.name = value.name
    graph = helper.make_graph(
        protos,
        "tail",
        [helper.make_tensor_value_info(port.name, FLOAT, port.shape) for port in imported.graph.outputs],
        [ir.serde.serialize_value(value) for value in source.outputs],
        [ir.serde.serialize_tensor(value.const_value) for value in constants if value.const_value is not None],
    )
    try:
        tail = within_opsets(onnx_run.make_model(graph, model.opset_imports[""]), oldest=INTEGER_OPSET)
        onnx_run.session(tail)
    except Exception as error:  # onnxruntime's errors share no base.
        raise SpikedetError(
            f"the host cannot run the {len(nodes)} nodes after the last layer ({onnx_run.cause(error)}). "
            f"{end_before(port.name.removesuffix('/core') for port in imported.graph.outputs)}"
        ) from error
    return tail.SerializeToString()


def _from_port(port: Output, value: ir.Value, order: NDArray | None) -> list[onnx.NodeProto]:
    """Give a port's values the order and the type of their ONNX tensor."""
    if order is None and value.dtype in (None, ir.DataType.FLOAT):
        return []
    name = port.name
    port.name = current = f"{name}/core"
    steps = []
    if order is not None:
        current = f"{name}/ordered"
        steps = [
            helper.make_node("Flatten", [port.name], [f"{name}/flat"], axis=4),
            helper.make_node("Constant", [], [f"{name}/order"], value=numpy_helper.from_array(order)),
            helper.make_node("Gather", [f"{name}/flat", f"{name}/order"], [f"{name}/picked"]),
            helper.make_node("Constant", [], [f"{name}/shape"], value=numpy_helper.from_array(np.array(order.shape))),
            helper.make_node("Reshape", [f"{name}/picked", f"{name}/shape"], [current]),
        ]
    return [*steps, helper.make_node("Cast", [current], [name], to=int(value.dtype or FLOAT))]


def _quicker_transposes(softmax: ir.Node) -> dict[ir.Node, list[int]]:
    """Exporters swap a softmax's axis with the last one. onnxruntime is several times quicker at moving it there."""
    if softmax.op_type != "Softmax" or (given := softmax.inputs[0]) is None:
        return {}
    (made,), before = softmax.outputs, given.producer()
    if before is None or any(len(value.uses()) != 1 or value.is_graph_output() for value in (given, made)):
        return {}
    (after,) = made.consumers()
    if not all(node.op_type == "Transpose" and "perm" in node.attributes for node in (before, after)):
        return {}
    swap, back = (list(node.attributes["perm"].as_ints()) for node in (before, after))
    axis = softmax.attributes.get_int("axis")
    if axis not in (-1, len(swap) - 1) or back != np.argsort(swap).tolist():
        return {}
    move = [*sorted(swap[:-1]), swap[-1]]
    return {before: move, after: np.argsort(move).tolist()}


def _is_constant(value: ir.Value) -> bool:
    return value.const_value is not None


def _needed(nodes: list[ir.Node], outputs: list[ir.Value]) -> list[ir.Node]:
    wanted, needed = set(outputs), []
    for node in reversed(nodes):
        if any(value in wanted and not _is_constant(value) for value in node.outputs):
            needed.append(node)
            wanted.update(captured(node))
    return needed[::-1]
