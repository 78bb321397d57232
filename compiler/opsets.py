"""Brings a model to an opset that we can use, by ONNX's own converter and never by changing only its label."""

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from spikedet.support.errors import SpikedetError

OLDEST_OPSET = 7  # Before it, broadcasting had other rules.
ROUND_OPSET = 11  # It brought `Round` and today's `Resize`.
NEWEST_OPSET = 28  # The oldest onnxruntime that we allow runs this one.


def opset_of(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)


def within_opsets(model: onnx.ModelProto, oldest: int = OLDEST_OPSET) -> onnx.ModelProto:
    """Convert a model whose opset is before `oldest` or past what onnxruntime runs."""
    opset, known = opset_of(model), onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= known:
        raise SpikedetError(f"it uses opset {opset}. Export it with one from {OLDEST_OPSET} to {known}.")
    wanted = min(max(opset, oldest), NEWEST_OPSET)
    if wanted == opset:
        return model
    try:
        converted = version_converter.convert_version(model, wanted)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise SpikedetError(f"its opset {opset} does not convert to {wanted}. Export it with opset 17.") from error
    if opset < ROUND_OPSET <= wanted:
        _keep_old_sampling(converted.graph)
    return converted


def _keep_old_sampling(graph: onnx.GraphProto) -> None:
    """The converter leaves `Resize` with the new defaults, which sample elsewhere.

    The old nearest neighbour rounded up along an axis that shrinks, and down along one that grows. Each of the two
    therefore gets a node, whose scale on the other's axes is 1.
    """
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _keep_old_sampling(attribute.g)
        if node.op_type != "Resize" or node.domain:
            nodes.append(node)
            continue
        value, region, scales = node.input[:3]
        mode = next((attribute.s for attribute in node.attribute if attribute.name == "mode"), b"nearest")
        old = {"name": node.name, "mode": mode, "coordinate_transformation_mode": "asymmetric"}
        if mode != b"nearest":
            nodes.append(helper.make_node("Resize", node.input, node.output, **old))
            continue
        one, down, up, shrunk = (f"{node.output[0]}/{part}" for part in ("one", "down", "up", "shrunk"))
        nodes += [
            helper.make_node("Constant", [], [one], value=numpy_helper.from_array(np.ones(1, np.float32))),
            helper.make_node("Min", [scales, one], [down]),
            helper.make_node("Max", [scales, one], [up]),
            helper.make_node("Resize", [value, region, down], [shrunk], nearest_mode="ceil", **old | {"name": shrunk}),
            helper.make_node("Resize", [shrunk, region, up], node.output, nearest_mode="floor", **old),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
