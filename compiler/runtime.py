"""onnxruntime as the compiler's authority on what an operator does."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

IR_VERSION = 10
FATAL_ONLY = 4


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """A session that runs the graph as written: fused int8 kernels can saturate on processors without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="spikedet")


def node_session(node: onnx.NodeProto, opset: int, types: Mapping[str, np.dtype]) -> onnxruntime.InferenceSession:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in types.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    return session(make_model(helper.make_graph([node], "node", inputs, outputs), opset))


def run_node(node: onnx.NodeProto, opset: int, feeds: Mapping[str, NDArray]) -> list[NDArray]:
    return node_session(node, opset, {name: array.dtype for name, array in feeds.items()}).run(None, feeds)
