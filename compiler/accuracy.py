"""Measures how far the integer network's outputs are from the float model's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from spikedet.compiler import onnx_run
from spikedet.compiler.evaluate import FeatureMap, GraphInput, column, evaluate
from spikedet.compiler.graph import Graph
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.spec.network import Network
from spikedet.support.errors import SpikedetError

BEST_DB = 150.0  # This stands for no error at all, which JSON cannot say.


@dataclass(frozen=True)
class OutputErrors:
    of_model: dict[str, float]  # It is empty if onnxruntime cannot run the source model.
    of_core: dict[str, float]  # These are before the tail, which may sort or threshold. Only a conversion has them.


def ratio_in_decibels(signal: float, error: float) -> float:
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(10 * np.log10(np.divide(signal, error)), nan=-BEST_DB) if error else BEST_DB
    return round(float(np.clip(ratio, -BEST_DB, BEST_DB)), 1)


def decibels(expected: Sequence[NDArray], actual: Sequence[NDArray]) -> float:
    with np.errstate(all="ignore"):
        signal = sum(np.square(each, dtype=float).sum() for each in expected)
        error = sum(np.square(np.subtract(a, b, dtype=float)).sum() for a, b in zip(expected, actual, strict=True))
    return ratio_in_decibels(signal, error)


def output_errors(
    source: onnx.ModelProto, graph: Graph, network: Network, frames: Sequence[FeatureMap]
) -> OutputErrors:
    """Return each output's signal to error ratio, with both models run by onnxruntime."""
    model, port = integer_onnx(network), network.inputs[0]
    names = [output.name for output in model.graph.output]
    inner = [port for port in network.outputs if port.name not in names]
    model.graph.output.extend(helper.make_tensor_value_info(port.name, TensorProto.FLOAT, port.shape) for port in inner)
    batches = [port.frame_shape.to_model(frame.reshape(1, *port.frame_shape)) for frame in frames]
    try:
        actual = _run(model, batches)
    except Exception as error:  # onnxruntime's errors share no base.
        raise SpikedetError(
            f"the host cannot run the nodes after the last layer ({onnx_run.cause(error)}). End the model before them."
        ) from error
    try:
        expected = _run(source, batches)
    except Exception:
        expected = {}
    of_model = {
        name: decibels(wanted, actual[name])
        for name, wanted in expected.items()
        if name in names and [each.shape for each in wanted] == [each.shape for each in actual[name]]
    }
    if not graph.converted:
        return OutputErrors(of_model, {})
    before_tail = core_outputs(graph, frames) if network.tail or not expected else expected
    return OutputErrors(of_model, {name: decibels(wanted, actual[name]) for name, wanted in before_tail.items()})


def _run(model: onnx.ModelProto, batches: Sequence[NDArray]) -> dict[str, Sequence[NDArray]]:
    session, frame = onnx_run.session(model), model.graph.input[0]
    kind = helper.tensor_dtype_to_np_dtype(frame.type.tensor_type.elem_type)
    results = [session.run(None, {frame.name: np.ascontiguousarray(batch, kind)}) for batch in batches]
    return dict(zip((output.name for output in model.graph.output), zip(*results, strict=True), strict=True))


def core_outputs(graph: Graph, frames: Sequence[GraphInput]) -> dict[str, Sequence[NDArray]]:
    wanted = {output.node for output in graph.outputs}
    found = [{node: values[node] for node, _, values in evaluate(graph, frame) if node in wanted} for frame in frames]
    return {
        output.name: [
            (each[output.node] * column(output.gain) + column(output.offset)).reshape(output.shape) for each in found
        ]
        for output in graph.outputs
    }
