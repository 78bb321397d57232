"""Counts the MACs of a float model's layers, and the spikes that reach them, while onnxruntime runs it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.inliner
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import helper

from spikedet.compiler.quantise.names import LayerNames
from spikedet.compiler.read.clean import clean
from spikedet.compiler.read.importer import node_name, read_operands
from spikedet.compiler.spiking.algebra import COMPARISONS
from spikedet.compiler.spiking.interpreter import WEIGHTED
from spikedet.compiler.spiking.levels import LEVELS_PER_UNIT, PIXEL_LEVELS, Lattice, LatticeReader, guess_counts
from spikedet.compiler.spiking.unroll import unroll
from spikedet.spec.network import Pair
from spikedet.spec.work import Coding, LayerWork
from spikedet.support.errors import SpikedetError

NEURONS = {"Ceil", "Floor", "Round", *COMPARISONS}
UNCOUNTED = {"Attention", "ConvInteger", "DeformConv", "Einsum", "GRU", "If", "LSTM", "Loop", "MatMulInteger"}
UNCOUNTED |= {"QLinearConv", "QLinearMatMul", "RNN", "Scan"}


@dataclass
class _Operand:
    """A tensor that a weighted layer reads."""

    lattice: Lattice | None  # Without one, only the values can tell what it holds.
    stem: bool
    spikes: float | None = 0.0  # The mean of each frame is added here, until a frame has real values.


@dataclass
class _Call:
    """One time step of a weighted layer."""

    op_type: str
    tensors: list[str]  # its two operands and its result
    macs: int = 0


class Probe:
    """`model` computes what the weighted layers of the source read. Give its outputs for each frame to `add`."""

    def __init__(self, source: onnx.ModelProto, size: Pair | None, coding: Coding, pixels_as_spikes: bool) -> None:
        self.coding, self.frames = coding, 0
        unrolled = unroll(source, size)
        self.steps = unrolled.steps if unrolled else 1
        model, lattices = _read(unrolled.model if unrolled else source, size)
        if uncounted := {n.op_type for n in model.graph if n.op_type in UNCOUNTED or n.domain == "com.microsoft"}:
            raise SpikedetError(
                f"The work in {', '.join(sorted(uncounted))} nodes cannot be counted. "
                "Export the model with plain Conv, Gemm and MatMul nodes."
            )
        self._calls: dict[str, list[_Call]] = defaultdict(list)
        self._operands: dict[str, _Operand] = {}
        self._find_layers(model.graph, lattices, pixels_as_spikes)
        if not self._calls:
            raise SpikedetError("The model has no convolution or linear layer, so the paper's protocol counts nothing.")
        self.model = ir.to_proto(model)
        self._expose(self.model.graph)

    def _find_layers(self, graph: ir.Graph, lattices: Mapping[ir.Value, Lattice], pixels_as_spikes: bool) -> None:
        names = LayerNames()
        past_stem = {value: False for value in graph.inputs if not value.is_initializer()}
        for node in graph:
            varying = [value for value in node.inputs if value and value in past_stem]
            if node.op_type == "Shape" or not varying:
                continue
            weighted = node.op_type in WEIGHTED
            past_stem |= dict.fromkeys(
                node.outputs, weighted or node.op_type in NEURONS or any(past_stem[value] for value in varying)
            )
            if weighted:
                tensors = [value.name or "" for value in (*node.inputs[:2], node.outputs[0]) if value]
                self._calls[names.layer(node_name(node))].append(_Call(node.op_type, tensors))
                for value in set(varying) & set(node.inputs[:2]):
                    lattice, stem = lattices.get(value), not past_stem[value]
                    real = (stem and not pixels_as_spikes) or (lattice and np.isnan(lattice.step).any())
                    self._operands[value.name or ""] = _Operand(lattice, stem, None if real else 0.0)

    def _expose(self, graph: onnx.GraphProto) -> None:
        shaped = dict.fromkeys(name for calls in self._calls.values() for call in calls for name in call.tensors)
        graph.node.extend(helper.make_node("Shape", [name], [f"{name}:shape"]) for name in shaped)
        read = [name for name, operand in self._operands.items() if operand.spikes is not None]
        del graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in [*read, *(f"{name}:shape" for name in shaped)])

    def add(self, outputs: Mapping[str, NDArray], divisor: float | None) -> None:
        """Count one frame. If it is known to hold pixels ÷ `divisor`, a 1.0 in it is not taken for one spike."""
        for call in (call for calls in self._calls.values() for call in calls if not self.frames):
            call.macs = _macs(call, outputs)
        self.frames += 1
        for name, operand in self._operands.items():
            if operand.spikes is None:
                continue
            values = outputs[name].astype(np.float32, copy=False)
            if operand.lattice:
                counts = operand.lattice.counts(values)
            else:
                stated = [divisor] if operand.stem and divisor and values.max() * divisor <= PIXEL_LEVELS + 0.5 else []
                counts = guess_counts(values, [*stated, *LEVELS_PER_UNIT])
            if counts is None:
                operand.spikes = None
            else:
                operand.spikes += float((np.bitwise_count(counts) if self.coding == "binary" else counts).mean())

    def layers(self) -> list[LayerWork]:
        layers = []
        for name, calls in self._calls.items():
            read = [[self._operands[each] for each in call.tensors[:2] if each in self._operands] for call in calls]
            spikes = [next((each.spikes for each in operands if each.spikes is not None), None) for operands in read]
            rate = None if None in spikes else sum(filter(None, spikes)) / self.frames
            layers.append(LayerWork(name, calls[0].macs, len(calls), rate, all(each.stem for each in read[0])))
        return layers


def _read(source: onnx.ModelProto, size: Pair | None) -> tuple[ir.Model, dict[ir.Value, Lattice]]:
    """Return the model as the compiler cleans it, and what the compiler can say of each weighted layer's inputs."""
    try:
        model, _ = clean(source, size)
    except SpikedetError:  # onnxruntime may run it all the same, and says what is wrong if not.
        return ir.from_proto(onnx.inliner.inline_local_functions(source) if source.functions else source), {}
    operands, reader = read_operands(model), LatticeReader()
    read = (value for node in model.graph if node.op_type in WEIGHTED for value in node.inputs[:2])
    found = {value: reader.of_operand(operands[value]) for value in read if value and value in operands}
    return model, {value: lattice for value, lattice in found.items() if lattice}


def _macs(call: _Call, outputs: Mapping[str, NDArray]) -> int:
    first, second, result = (outputs[f"{name}:shape"].tolist() for name in call.tensors)
    match call.op_type:
        case "Conv":
            return math.prod(result) * math.prod(second[1:])
        case "ConvTranspose":
            return math.prod(first) * math.prod(second[1:])
        case "Gemm":
            return math.prod(first) * result[1]
        case _:
            return math.prod(result) * first[-1]
