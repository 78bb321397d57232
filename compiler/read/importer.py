"""Walks a clean model, node by node, and decides what the core runs and what is left to the host."""

import contextlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Node, Output, whole
from spikedet.compiler.read import elementwise, layout
from spikedet.compiler.read.call import Call
from spikedet.compiler.read.clean import MAX_ELEMENTS, static_shape
from spikedet.compiler.read.operand import Operand, as_planes
from spikedet.compiler.read.operators import READERS
from spikedet.compiler.refusal import Refusals, UnsupportedError, end_before
from spikedet.compiler.spiking.tape import LAYER_KEY
from spikedet.spec.frames import FrameShape
from spikedet.spec.network import MAX_SIDE
from spikedet.support.errors import SpikedetError

MOVES = (layout.move, layout.move_blocks, layout.concatenate, elementwise.unchanged)
SMOOTH = "the core has no smooth activations. Train with ReLU, ReLU6, LeakyReLU, HardSwish or TE-LIF in its place."
QOPERATOR = "it is in the QOperator form. Quantise to the QDQ form (QuantFormat.QDQ), or compile the float model."
DYNAMIC_NORM = "it takes statistics from each frame. Train with BatchNormalization."
REASONS = {
    "Sigmoid": "a later layer reads it, as in SiLU, and " + SMOOTH,
    **dict.fromkeys(["Swish", "Tanh", "Erf", "Gelu", "Mish", "Elu", "Selu", "Celu", "Softplus", "Exp"], SMOOTH),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"], QOPERATOR),
    **dict.fromkeys(["DynamicQuantizeLinear", "QLinearAdd", "QLinearGlobalAveragePool", "QGemm"], QOPERATOR),
    **dict.fromkeys(["LayerNormalization", "InstanceNormalization", "GroupNormalization", "LRN"], DYNAMIC_NORM),
    "Softmax": "a later layer reads it, and only the host has softmax. Use DSSA for attention, or end the model here.",
}
NO_SUCH_OPERATION = (
    "the core has no such operation, and a later layer needs it. Replace it, or end the model before it."
)
# No operator with such a name goes to the host.
WEIGHTED = re.compile("Conv|Gemm|MatMul|Einsum|LSTM|GRU|RNN|Attention")


@dataclass(frozen=True)
class Imported:
    graph: Graph
    tail: list[ir.Node]  # The host runs these nodes.
    boundary: dict[ir.Value, NDArray | None]  # Each of the graph's outputs has its ONNX value here, and any reordering.
    operands: dict[str, Operand]  # Each tensor that was read is here, by its name.


def import_model(model: ir.Model, channels_last: bool = False) -> Imported:
    return _Importer(model, channels_last).run()


def read_operands(model: ir.Model) -> dict[ir.Value, Operand]:
    """Read all that can be read of a model, whether the core could run the whole of it or not."""
    importer = _Importer(model)
    with contextlib.suppress(SpikedetError):
        importer.run()
    return importer.operands


def node_name(node: ir.Node) -> str:
    return node.metadata_props.get(LAYER_KEY) or node.name or node.outputs[0].name or node.op_type


def _is_expectation(node: ir.Node) -> bool:
    """Tell whether a node is Σ j · softmax[j], which box decoders spell as a convolution with the weights 0, 1, 2…"""
    if node.op_type not in ("Conv", "MatMul") or len(node.inputs) != 2 or not (data := node.inputs[0]):
        return False
    weights, producer = node.inputs[1].const_value if node.inputs[1] else None, data.producer()
    while producer and READERS.get(producer.op_type) is layout.move and producer.inputs[0]:
        producer = producer.inputs[0].producer()
    if weights is None or producer is None or producer.op_type != "Softmax":
        return False
    return np.array_equal(weights.numpy().ravel(), np.arange(weights.size))


def _has_weights(node: ir.Node) -> bool:
    inner = (
        part
        for attribute in node.attributes.values()
        if attribute.type == ir.AttributeType.GRAPH
        for part in attribute.as_graph()
    )
    return (bool(WEIGHTED.search(node.op_type)) and not _is_expectation(node)) or any(map(_has_weights, inner))


def _ancestors(roots: Iterable[ir.Node]) -> set[ir.Node]:
    found, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.predecessors()
    return found


class _Importer:
    def __init__(self, model: ir.Model, channels_last: bool = False) -> None:
        self.source, self.opset = model.graph, model.opset_imports[""]
        frame = self.source.inputs[0]
        shape, limits = static_shape(frame) or (), elementwise.INTEGER_RANGES.get(frame.dtype or ir.DataType.FLOAT)
        self.frame_shape = FrameShape.of_model(shape[1:], channels_last=channels_last, takes_integers=bool(limits))
        channels, *size = as_planes(self.frame_shape)
        self.input = Node.unbounded(frame.name or "input", channels, (size[0], size[1]))
        if limits:
            self.input.integer, self.input.low[:], self.input.high[:] = True, *limits
        self.operands = {frame: Operand(self.input.view(), shape)}
        if channels_last:
            order = np.arange(math.prod(shape), dtype=np.int32).reshape(1, *self.frame_shape)
            self.operands[frame] = Operand.arranged(self.input.view(), self.frame_shape.to_model(order))
        self.dense_macs: dict[str, int] = {}
        self.refusals = Refusals()
        self.refused: list[ir.Node] = []

    def run(self) -> Imported:
        required = _ancestors(filter(_has_weights, self.source))
        on_core = {node for node in self.source if self._read(node, node in required)}
        self.refusals.raise_any(self._shorter_model(on_core))
        for node in reversed(self.source):  # The host rearranges its inputs at no cost.
            idle = not any(reader in on_core for reader in node.successors())
            if idle and node not in required and READERS.get(node.op_type) in MOVES:
                on_core.discard(node)
        tail = [node for node in self.source if node not in on_core]
        wanted = [*(value for node in tail for value in captured(node)), *self.source.outputs]
        boundary = [
            value
            for value in dict.fromkeys(wanted)
            if value in self.operands and (value.producer() in on_core or value.is_graph_input())
        ]
        outputs = [output for value in boundary if (output := self._output(value))]
        if not boundary:
            self.refusals.add("Output", self.source.outputs[0].name or "", "it is a constant. Export the model again.")
        self.refusals.raise_any()
        graph = Graph(self.input, self.frame_shape, outputs, self.dense_macs)
        by_name = {value.name or "": operand for value, operand in self.operands.items()}
        return Imported(graph, tail, {value: self.operands[value].order for value in boundary}, by_name)

    def _shorter_model(self, on_core: set[ir.Node]) -> str:
        """Say where to cut the model, if a good part of its weighted layers needs no node that is refused."""
        spoiled = set(self.refused)
        for node in self.source:
            if not spoiled.isdisjoint(node.predecessors()):
                spoiled.add(node)
        sound = on_core - spoiled
        if not spoiled or 2 * sum(map(_has_weights, sound)) < sum(map(_has_weights, spoiled)):
            return ""
        ends = [value for node in self.source if node in spoiled for value in node.inputs if value]
        names = [value.name or "" for value in ends if value.producer() in sound]
        return end_before(names) if names and any(map(_has_weights, sound)) else ""

    def _read(self, node: ir.Node, required: bool) -> bool:
        """Read a node, and tell whether the core runs it. It has to if a weighted layer depends on it."""
        try:
            with np.errstate(all="ignore"):  # What is not finite is refused below.
                results = self._results(node, required)
        except UnsupportedError as reason:
            if required:
                self.refusals.add(node.op_type, node_name(node), reason)
                self.refused.append(node)
                self._stand_in(node)
            return False
        if results is None or (not required and any(each.order is not None for each in results)):
            return False
        for value, operand in zip(node.outputs, results, strict=False):
            # Storing it means that no convolution is computed twice.
            if len(value.uses()) + value.is_graph_output() > 1:
                operand = operand.with_sum(sums.as_view(operand.sum, node_name(node)))
            self.operands[value] = operand
        return True

    def _results(self, node: ir.Node, required: bool) -> list[Operand] | None:
        """Return the node's results, or None if one of its inputs is not on the core."""
        arguments = [self.operands.get(value, _constant(value)) if value else None for value in node.inputs]
        known = all(value is None or found is not None for value, found in zip(node.inputs, arguments, strict=True))
        call = Call(node, node_name(node), self.opset, arguments)
        for shape in map(static_shape, node.outputs):
            _check_size(shape or ())
        has_graphs = any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
        if required and known and not has_graphs and not any(isinstance(each, Operand) for each in arguments):
            # The optimiser leaves a few constants unfolded.
            for value, array in zip(node.outputs, call.run(), strict=True):
                value.const_value = ir.tensor(array, name=value.name)
            return None
        if node.domain or node.op_type not in READERS:
            raise UnsupportedError(REASONS.get(node.op_type, NO_SUCH_OPERATION))
        if not known or not any(isinstance(each, Operand) for each in arguments):
            return None
        if not required and READERS[node.op_type] in (elementwise.leak, elementwise.hard_sigmoid):
            return None
        try:
            found = READERS[node.op_type](call)
        except (ValueError, TypeError, IndexError, AttributeError, ZeroDivisionError) as error:
            raise UnsupportedError(f"its inputs or attributes are not valid ({error}). Export it again.") from error
        results = found if isinstance(found, list) else [found]
        if any(value.uses() or value.is_graph_output() for value in node.outputs[len(results) :]):
            raise UnsupportedError("only its first output is implemented. Export the model in inference mode.")
        for result in results:
            _check_size((result.sum.channels, *result.sum.size), MAX_SIDE)
            _check_finite(call, result)
        if call.dense_macs:
            self.dense_macs[call.name] = call.dense_macs
        return results

    def _stand_in(self, node: ir.Node) -> None:
        """Make up results for a refused node, so that the nodes after it are checked too."""
        for value in node.outputs:
            shape = static_shape(value)
            if shape and len(shape) == 4 and shape[0] == 1 and 0 < math.prod(shape) <= MAX_ELEMENTS:
                stand_in = Node("", (shape[2], shape[3]), (), np.zeros(shape[1]), np.ones(shape[1]))
                self.operands[value] = Operand.of(stand_in.view())

    def _output(self, value: ir.Value) -> Output | None:
        operand, producer = self.operands[value], value.producer()
        name = node_name(producer) if producer else self.input.name
        try:
            view = sums.as_single_view(operand.without_margin(name).sum, name)
            link = view.links[0]
            entire = np.array_equal(link.picked, np.arange(link.source.channels))
            if not entire or link.source is self.input or not link.factors.all():
                view = sums.make_node(name, view.size, whole(view)).view()
        except UnsupportedError as reason:
            self.refusals.add("Tensor", value.name or "", reason)
            return None
        shape = operand.shape if operand.order is None else (1, view.channels, *view.size)
        return Output(value.name or "", shape, view.links[0].source, view.links[0].factors, view.bias)


def _constant(value: ir.Value) -> NDArray | None:
    try:
        return None if value.const_value is None else value.const_value.numpy()
    except (ValueError, TypeError) as error:
        raise UnsupportedError(f"its constant {value.name!r} is damaged. Export the model again.") from error


def captured(node: ir.Node) -> list[ir.Value]:
    """List a node's inputs, and whatever its subgraphs read."""
    values = [value for value in node.inputs if value]
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            values += [value for part in attribute.as_graph() for value in captured(part)]
    return values


def _check_size(shape: tuple[int, ...], longest: int = MAX_ELEMENTS) -> None:
    if math.prod(shape) > MAX_ELEMENTS or max(shape, default=0) > longest:
        raise UnsupportedError(f"its result is past {MAX_SIDE} a side or 2^28 values. Use a smaller input size.")


def _check_finite(call: Call, result: Operand) -> None:
    stored = [piece.sum for link in result.sum.links for piece in link.source.pieces]
    arrays = [array for total in (result.sum, *stored) for array in (total.bias, *(link.gain for link in total.links))]
    if call.dense_macs:
        arrays.append(call.constant(1))
    constants = [each for each in call.arguments[1:] if isinstance(each, np.ndarray) and each.size < MAX_SIDE]
    if not all(np.isfinite(array).all() for array in arrays) or any((each != each).any() for each in constants):
        raise UnsupportedError("it has or makes values that are infinite or NaN. Check the training, and export again.")
