"""The integer network in standard ONNX operators, so that onnxruntime alone can check the simulator and the core.

Tensors are float32, which holds their integers exactly. Convolutions are `ConvInteger` on one byte at a time, with
both operands unsigned because uint8 × int8 kernels saturate on processors without VNNI. Sums are float64.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from spikedet.compiler.onnx_run import make_model
from spikedet.spec.lif import NO_LEAK, THRESHOLD_BIT, Carry
from spikedet.spec.network import Layer, Network, Port, Tensor, Term

OPSET = 11
PREFIX = "spikedet/"


def integer_onnx(
    network: Network,
    metadata: Mapping[str, str] | None = None,
    *,
    batch: int | str = 1,
    input_type: int = TensorProto.FLOAT,
) -> onnx.ModelProto:
    """Write a model with the source graph's inputs and outputs. With a `batch` other than 1, it scans the frames."""
    writer = _Writer()
    inputs = {port.name: port.shape for port in network.inputs}
    for port in network.inputs:
        writer.encode(port)
    by_output: dict[Tensor, list[Layer]] = defaultdict(list)
    for layer in network.layers:
        by_output[layer.output].append(layer)
    for tensor, layers in by_output.items():
        writer.compute(tensor, layers)
    for port in network.outputs:
        writer.decode(port)
    outputs = [helper.make_tensor_value_info(port.name, TensorProto.FLOAT, port.shape) for port in network.outputs]
    opset = OPSET
    if network.tail:
        tail = onnx.load_from_string(network.tail)
        writer.nodes += tail.graph.node
        writer.constants += tail.graph.initializer
        outputs, opset = list(tail.graph.output), max(OPSET, tail.opset_import[0].version)
    frames = [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()]
    graph = helper.make_graph(writer.nodes, "integer network", frames, outputs, writer.constants)
    model = make_model(graph if batch == 1 else _scanned(graph, batch, len(network.states)), opset)
    helper.set_model_props(model, dict(metadata or {}))
    return model


class _Writer:
    def __init__(self, prefix: str = PREFIX) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.values: dict[Tensor, str] = {}
        self.kept = ""  # These are the membranes that the last layer has left, if it is a time step of LIF neurons.

    def op(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(values, dtype), f"{self.prefix}c{len(self.constants)}")
        )
        return self.constants[-1].name

    def per_channel(self, values: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        return self.constant(np.reshape(values, (-1, 1, 1)), dtype)

    def reshape(self, value: str, shape: Sequence[int], output: str = "") -> str:
        return self.op("Reshape", value, self.constant(shape), output=output)

    def clamp(self, value: str, ceiling: int) -> str:
        return self.op("Clip", value, self.constant(0, np.float32), self.constant(ceiling, np.float32))

    def encode(self, port: Port) -> None:
        frame, rank = self.op("Cast", port.name, to=TensorProto.FLOAT), len(port.shape)
        if port.channels_last:
            frame = self.op("Transpose", frame, perm=[0, rank - 1, *range(1, rank - 1)])
        frame = self.reshape(frame, _shape(port.tensor))
        scaled = self.op("Div", frame, self.per_channel(port.scale, np.float32))
        if port.tie_origin:
            level = self.op("Round", self.op("Add", scaled, self.per_channel(port.zero - port.tie_origin, np.float32)))
            level = self.op("Add", level, self.per_channel(port.tie_origin, np.float32))
        else:
            level = self.op("Floor", self.op("Add", scaled, self.per_channel(port.zero + np.float32(0.5), np.float32)))
        self.values[port.tensor] = self.clamp(level, port.tensor.ceiling)

    def decode(self, port: Port) -> None:
        centred = self.op("Sub", self.values[port.tensor], self.per_channel(port.zero, np.float32))
        self.reshape(self.op("Mul", centred, self.per_channel(port.scale, np.float32)), port.shape, port.name)

    def compute(self, tensor: Tensor, layers: list[Layer]) -> None:
        parts = [self.maximum(layer) if layer.maximum else self.fire(layer) for layer in layers]
        if len(parts) == 1:
            self.values[tensor] = parts[0]
            return
        order, start = np.empty(_shape(tensor), np.int32), 0
        for layer in layers:
            count = layer.channels * layer.size[0] * layer.size[1]
            ys, xs = (layer.origin[axis] + layer.step[axis] * np.arange(layer.size[axis]) for axis in (0, 1))
            places = np.ix_(layer.first_channel + np.arange(layer.channels), ys, xs)
            order[0][places] = np.arange(start, start + count).reshape(layer.channels, *layer.size)
            start += count
        joined = self.op("Concat", *(self.reshape(part, [-1]) for part in parts), axis=0)
        self.values[tensor] = self.op("Gather", joined, self.constant(order, np.int32))

    def channels(self, tensor: Tensor, first: int, count: int) -> str:
        if count == tensor.channels:
            return self.values[tensor]
        return self.op("Slice", self.values[tensor], *map(self.constant, ([first], [first + count], [1])))

    def covered(self, term: Term, layer: Layer) -> str:
        """Cut out what the term's taps reach, and pad it where that is outside its source."""
        value, sides = self.channels(term.source, term.first_channel, term.channels), _shape(term.source)[2:]
        first = np.array(term.origin)
        end = first + np.subtract(layer.size, 1) * term.stride + np.subtract(term.kernel, 1) * term.dilation + 1
        before, after = np.maximum(-first, 0), np.maximum(end - sides, 0)
        if before.any() or after.any():
            value = self.op(
                "Pad", value, self.constant([0, 0, *before, 0, 0, *after]), self.constant(term.pad, np.float32)
            )
        if (first > 0).any() or (end < sides).any():
            value = self.op("Slice", value, *map(self.constant, (first + before, end + before, [2, 3])))
        return value

    def maximum(self, layer: Layer) -> str:
        term = layer.terms[0]
        # Otherwise the optimiser gives MaxPool more pads than it accepts.
        covered = self.op("Abs", self.covered(term, layer))
        pooled = self.op("MaxPool", covered, kernel_shape=term.kernel, **_steps(term))
        return self.clamp(self.spread(pooled, layer), layer.output.ceiling)

    def spread(self, value: str, layer: Layer) -> str:
        """Repeat a value along the axes whose stride is 0, where it has been computed only once."""
        if all(min(term.stride) > 0 for term in layer.terms):
            return value
        return self.op("Expand", value, self.constant([1, layer.channels, *layer.size]))

    def fire(self, layer: Layer) -> str:
        total = self.per_channel(layer.bias)
        for term in layer.terms:
            total = self.op("Add", total, self.term(term, layer))
        total = self.spread(total, layer)
        if self.kept:
            total = self.op("Add", total, self.kept)
        if layer.gate:
            spikes = self.channels(layer.gate.source, layer.gate.first_channel, layer.channels)
            total = self.op("Mul", total, self.op("Cast", spikes, to=TensorProto.DOUBLE))
            total = self.op("Add", total, self.per_channel(layer.gate.offset))
        level = self.op("Floor", self.op("Mul", total, self.per_channel(np.exp2(-layer.shifts.astype(float)))))
        spikes = self.clamp(self.op("Cast", level, to=TensorProto.FLOAT), layer.output.ceiling)
        self.kept = self.keep(layer.carry, total, spikes) if layer.carry else ""
        return spikes

    def keep(self, carry: Carry, total: str, spikes: str) -> str:
        fired = self.op("Cast", self.clamp(spikes, 1) if carry.hard else spikes, to=TensorProto.DOUBLE)
        lost = self.op("Mul", fired, total if carry.hard else self.constant(2**THRESHOLD_BIT, np.float64))
        left = self.op("Sub", total, lost)
        return self.op("Floor", self.op("Mul", left, self.constant(carry.leak / NO_LEAK, np.float64)))

    def term(self, term: Term, layer: Layer) -> str:
        weights = self.constant(term.tap_weights.astype(np.int16) + 128, np.uint8)
        zeros = self.constant(0, np.uint8), self.constant(128, np.uint8)
        rest, parts = self.covered(term, layer), []
        for byte in range(term.source.value_bytes):
            low = rest
            if byte + 1 < term.source.value_bytes:
                rest = self.op("Floor", self.op("Mul", rest, self.constant(1 / 256, np.float32)))
                low = self.op("Sub", low, self.op("Mul", rest, self.constant(256, np.float32)))
            spikes = self.op("Cast", low, to=TensorProto.UINT8)
            sums = self.op("ConvInteger", spikes, weights, *zeros, group=term.groups, **_steps(term))
            worth = self.per_channel(np.exp2(term.shifts + 8.0 * byte))
            parts.append(self.op("Mul", self.op("Cast", sums, to=TensorProto.DOUBLE), worth))
        total = parts[0]
        for part in parts[1:]:
            total = self.op("Add", total, part)
        return total


def _shape(tensor: Tensor) -> tuple[int, int, int, int]:
    return 1, tensor.channels, tensor.height, tensor.width


def _steps(term: Term) -> dict[str, Any]:
    return {"strides": [max(stride, 1) for stride in term.stride], "dilations": term.dilation}


def _scanned(graph: onnx.GraphProto, batch: int | str, states: int) -> onnx.GraphProto:
    """Run a graph for one frame on each frame of a batch, and join the results along their first axis.

    Its last `states` inputs and outputs go from each frame to the next. Those inputs are zero unless they are given.
    """
    writer = _Writer(PREFIX + "batch/")
    ends = {value.name: f"{PREFIX}frame/{value.name}" for value in (*graph.input, *graph.output)}
    sides = []
    for values in (graph.input, graph.output):
        copies = [copy.deepcopy(value) for value in values]
        own, carried = copies[: len(copies) - states], copies[len(copies) - states :]
        sides.append(([_with_batch(value, batch) for value in own], carried))
        del values[:]
        values.extend([*carried, *own])  # Scan takes the states first.
    (inputs, before), (outputs, after) = sides
    _rename(graph, ends)
    frames = [
        writer.reshape(value.name, [-1, *_sides(inner)])
        for value, inner in zip(inputs, graph.input[states:], strict=True)
    ]
    writer.constants += [numpy_helper.from_array(np.zeros(_sides(value), np.float32), value.name) for value in before]
    stacks = [f"{PREFIX}stack/{value.name}" for value in outputs]
    given, results = [value.name for value in before] + frames, [value.name for value in after] + stacks
    writer.nodes.append(helper.make_node("Scan", given, results, body=graph, num_scan_inputs=len(frames)))
    for stack, value in zip(stacks, outputs, strict=True):
        rest = writer.op("Slice", writer.op("Shape", stack), writer.constant([2]), writer.constant([2**31]))
        writer.op("Reshape", stack, writer.op("Concat", writer.constant([-1]), rest, axis=0), output=value.name)
    return helper.make_graph(writer.nodes, graph.name, inputs + before, outputs + after, writer.constants)


def _sides(value: onnx.ValueInfoProto) -> list[int]:
    return [side.dim_value for side in value.type.tensor_type.shape.dim]


def _with_batch(value: onnx.ValueInfoProto, batch: int | str) -> onnx.ValueInfoProto:
    first, *rest = _sides(value) or [0]
    shape = [batch if first == 1 else None, *(side or None for side in rest)]
    return helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape)


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for named in (*graph.input, *graph.output, *graph.initializer):
        named.name = names.get(named.name, named.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)
