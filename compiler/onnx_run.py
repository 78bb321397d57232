"""Runs models and single nodes in onnxruntime, the compiler's authority on what an operator does."""

import textwrap
from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from spikedet.support.onnx_session import open_session

IR_VERSION = 10
LONGEST_CAUSE = 200


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    return open_session(model.SerializeToString())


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


def cause(error: Exception) -> str:
    """Return the gist of one of onnxruntime's messages, without its source lines and signatures."""
    text = str(error).rpartition("Status Message: ")[2].rpartition(" was false. ")[2].rpartition("] : ")[2]
    return textwrap.shorten(text, LONGEST_CAUSE, placeholder="…").rstrip(".")
