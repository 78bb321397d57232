"""The part of a model that the host runs, as an ONNX model of its own."""

import onnx
import onnx_ir as ir
from onnx import helper

from spikedet.compiler import runtime
from spikedet.compiler.read.importer import Imported, captured, node_name
from spikedet.spec.errors import SpikedetError

OLDEST_OPSET = 11  # that of the integer model, which the tail joins
FLOAT = onnx.TensorProto.FLOAT


def build_tail(model: ir.Model, imported: Imported) -> bytes:
    """Empty if the core's outputs are the model's own. Renames a port whose tensor is not float32."""
    source = model.graph
    nodes = _needed(imported.tail, list(source.outputs))
    if not nodes and all(value.dtype in (None, ir.DataType.FLOAT) for value in imported.boundary):
        return b""
    protos = []
    for value, port in zip(imported.boundary, imported.graph.outputs, strict=True):
        if value.dtype not in (None, ir.DataType.FLOAT):
            port.name = f"{value.name}/float"
            protos.append(helper.make_node("Cast", [port.name], [value.name or ""], to=int(value.dtype or 0)))
    protos += [ir.serde.serialize_node(node) for node in nodes]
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
        tail = _upgraded(runtime.make_model(graph, model.opset_imports[""]))
        runtime.session(tail)
    except Exception as error:  # onnxruntime's errors share no base
        names = ", ".join(f"{node.op_type} {node_name(node)!r}" for node in nodes)
        raise SpikedetError(
            f"the host cannot run the nodes after the last layer ({names}): {error} End the model before them."
        ) from error
    return tail.SerializeToString()


def _is_constant(value: ir.Value) -> bool:
    return value.const_value is not None


def _needed(nodes: list[ir.Node], outputs: list[ir.Value]) -> list[ir.Node]:
    wanted, needed = set(outputs), []
    for node in reversed(nodes):
        if any(value in wanted and not _is_constant(value) for value in node.outputs):
            needed.append(node)
            wanted.update(captured(node))
    return needed[::-1]


def _upgraded(tail: onnx.ModelProto) -> onnx.ModelProto:
    if tail.opset_import[0].version >= OLDEST_OPSET:
        return tail
    tail = onnx.version_converter.convert_version(tail, OLDEST_OPSET)
    for node in tail.graph.node:
        if node.op_type == "Resize":  # the converter leaves the new defaults, which sample elsewhere
            old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            kept = [attribute for attribute in node.attribute if attribute.name not in old]
            del node.attribute[:]
            node.attribute.extend(kept + [helper.make_attribute(name, value) for name, value in old.items()])
    return tail
