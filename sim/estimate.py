"""The paper's energy for any ONNX model, from its float graph and without compiling it.

A layer whose input is spikes costs its MACs × the mean spikes of an input × the price of an accumulate. Any other
layer costs its MACs × the price of a MAC. Spikes are found by structure: integers that come from rounding or from a
comparison, perhaps scaled by a constant, clipped, moved about or max-pooled since.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx
import onnx.inliner
from onnx import helper

from spikedet.sim.energy import MJ_PER_PJ, Prices
from spikedet.support.errors import SpikedetError

Coding = Literal["binary", "unary"]
SYNAPTIC = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
UNCOUNTED = {"Attention", "ConvInteger", "DeformConv", "Einsum", "GRU", "If", "LSTM", "Loop", "MatMulInteger"}
UNCOUNTED |= {"QLinearConv", "QLinearMatMul", "RNN", "Scan"}
ROUNDINGS = {"Ceil", "Floor", "Round"}
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
CLIPS = {"Clip", "Max", "Min", "Relu"}
MOVES = {"DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GlobalMaxPool", "Identity", "MaxPool", "Pad"}
MOVES |= {"Reshape", "Resize", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
PIXEL_LEVELS = 255


@dataclass(frozen=True)
class LayerEstimate:
    name: str
    input: Literal["spikes", "pixels", "real"]  # pixels are charged as spikes, and real values as MACs
    dense_macs: int
    spikes_per_input: float | None
    ac_ops: float
    mac_ops: int
    energy_mj: dict[str, float]


@dataclass(frozen=True)
class Estimate:
    """For the mean frame."""

    coding: Coding
    frames: int
    stem: str  # how the layers that read the input were charged
    layers: list[LayerEstimate]
    prices: Prices
    skipped: Mapping[str, str] = field(default_factory=dict)  # each image that could not be read, and why

    def to_json(self) -> dict[str, Any]:
        counts = {key: sum(getattr(layer, key) for layer in self.layers) for key in ("dense_macs", "ac_ops", "mac_ops")}
        return {
            "version": 1,
            "coding": self.coding,
            "frames": self.frames,
            "stem": self.stem,
            **counts,
            "energy_mj": {key: sum(layer.energy_mj[key] for layer in self.layers) for key in ("paper", "paper_ann")},
            "energy_table": self.prices.model_dump(include={"paper_accumulate", "paper_mac"}),
            "layers": [vars(layer) for layer in self.layers],
            "skipped": self.skipped,
        }


class Probe:
    """`model` is the source model with, as its outputs, each layer's shapes and the integers that it reads."""

    def __init__(self, source: onnx.ModelProto, coding: Coding, pixels_as_spikes: bool) -> None:
        self.model = onnx.inliner.inline_local_functions(source) if source.functions else source
        self.coding, self.frames = coding, 0
        graph = self.model.graph
        if uncounted := {n.op_type for n in graph.node if n.op_type in UNCOUNTED or n.domain == "com.microsoft"}:
            raise SpikedetError(
                f"The work in {', '.join(sorted(uncounted))} nodes cannot be counted. "
                "Export the model with plain Conv, Gemm and MatMul nodes."
            )
        inputs = {entry.name for entry in graph.input} - {constant.name for constant in graph.initializer}
        self._varying = set(inputs)
        self._integers: dict[str, str] = {}  # for each tensor of spikes, the tensor that holds them unscaled
        self._scalings: dict[str, list[onnx.NodeProto]] = {}  # all that lies between the two, if it only scales
        self._pixels = set(inputs)  # the input, and what merely moves or scales it
        self._layers: list[onnx.NodeProto] = []
        if pixels_as_spikes:
            self._hold_integers(inputs)
        for node in list(graph.node):  # a copy, since following adds nodes
            if node.op_type != "Shape" and self._varying.intersection(node.input):
                self._varying.update(node.output)
                self._follow(node)
        if not self._layers:
            raise SpikedetError("The model has no convolution or linear layer, so the paper's protocol counts nothing.")
        self._expose()
        self._macs = [0] * len(self._layers)
        self._spikes = dict.fromkeys(filter(None, map(self._spikes_of, self._layers)), 0.0)

    def _follow(self, node: onnx.NodeProto) -> None:
        kind = node.op_type
        operands = [name for name in node.input if name in self._varying]
        moves = (kind in MOVES and operands == node.input[:1]) or kind == "Concat"
        scales = len(operands) == 1 and (kind == "Mul" or (kind == "Div" and operands[0] == node.input[0]))
        if (moves or scales or kind == "Cast") and self._pixels.issuperset(operands):
            self._pixels.update(node.output)
        if kind in SYNAPTIC:
            self._layers.append(node)
        elif kind in ROUNDINGS | COMPARISONS:
            self._hold_integers(node.output)
        elif not all(name in self._integers for name in operands):
            return
        elif scales or kind == "Cast":
            self._integers[node.output[0]] = self._integers[operands[0]]
            if operands[0] in self._scalings:
                self._scalings[node.output[0]] = self._scalings[operands[0]] + ([node] if scales else [])
        elif (moves or kind in CLIPS) and all(self._integers[name] == name for name in operands):
            self._hold_integers(node.output)
        elif moves:
            self._move_unscaled(node)
        elif kind in CLIPS and len(operands) == 1 and operands[0] in self._scalings:
            self._unscale(node.output[0], self._scalings[operands[0]])

    def _hold_integers(self, names: Iterable[str]) -> None:
        for name in names:
            self._integers[name], self._scalings[name] = name, []

    def _unscale(self, clipped: str, scalings: list[onnx.NodeProto]) -> None:
        """For a neuron that is clipped after it is scaled, as in `clamp(floor(x·L + ½) / L, 0, 1)`."""
        integers = clipped
        for scaling in scalings:
            (factor,) = set(scaling.input) - self._varying
            integers = self._append("Div" if scaling.op_type == "Mul" else "Mul", integers, factor)
        self._integers[clipped], self._scalings[clipped] = integers, scalings

    def _move_unscaled(self, node: onnx.NodeProto) -> None:
        """Do to the integers what `node` does to their scaled copies."""
        inputs = [
            self._append("Cast", self._integers[name], to=onnx.TensorProto.FLOAT) if name in self._integers else name
            for name in node.input
        ]
        twin = helper.make_node(node.op_type, inputs, [f"{name}:unscaled" for name in node.output])
        twin.attribute.extend(node.attribute)
        self.model.graph.node.append(twin)
        self._integers.update(zip(node.output, twin.output, strict=True))

    def _append(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"{inputs[0]}:{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def _spikes_of(self, layer: onnx.NodeProto) -> str | None:
        """The first operand that may be spikes."""
        return next((name for name in layer.input[:2] if name in self._integers), None)

    def _expose(self) -> None:
        graph = self.model.graph
        shaped = dict.fromkeys(name for layer in self._layers for name in (*layer.input[:2], layer.output[0]))
        graph.node.extend(helper.make_node("Shape", [name], [f"{name}:shape"]) for name in shaped)
        read = dict.fromkeys(self._integers[name] for name in map(self._spikes_of, self._layers) if name)
        del graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in [*read, *(f"{name}:shape" for name in shaped)])

    def add(self, outputs: Mapping[str, np.ndarray]) -> None:
        """Count one frame, from the outputs of `model`."""
        self.frames += 1
        self._macs = [_macs(layer, outputs) for layer in self._layers]
        for name in list(self._spikes):
            values = outputs[self._integers[name]].astype(np.float32, copy=False)
            levels = _as_counts(values)
            if name in self._pixels and (pixels := _as_counts(values * PIXEL_LEVELS)) is not None:
                levels = pixels if values.max() <= 1 else levels
            if levels is None:
                del self._spikes[name]
            else:
                self._spikes[name] += float((np.bitwise_count(levels) if self.coding == "binary" else levels).mean())

    def estimate(self, prices: Prices) -> Estimate:
        layers = []
        for node, macs in zip(self._layers, self._macs, strict=True):
            name = self._spikes_of(node) or ""
            rate = self._spikes[name] / self.frames if name in self._spikes else None
            accumulates, multiplications = (0.0, macs) if rate is None else (macs * rate, 0)
            paper = accumulates * prices.paper_accumulate.pj + multiplications * prices.paper_mac.pj
            energy = {"paper": paper * MJ_PER_PJ, "paper_ann": macs * prices.paper_mac.pj * MJ_PER_PJ}
            kind: Any = "real" if rate is None else "pixels" if name in self._pixels else "spikes"
            label = node.name.removesuffix(f"/{node.op_type}").strip("/") or node.output[0]
            layers.append(LayerEstimate(label, kind, macs, rate, accumulates, multiplications, energy))
        spiking = any(layer.input == "pixels" for layer in layers)
        stem = f"as accumulates, of the input's values in {self.coding} code" if spiking else "as MACs"
        return Estimate(self.coding, self.frames, stem, layers, prices)


def _as_counts(values: np.ndarray) -> np.ndarray | None:
    """The values as unsigned integers, if that is what they are."""
    with np.errstate(invalid="ignore"):
        as_bytes = values.astype(np.uint8)
    if (as_bytes == values).all():  # the usual case, several times faster
        return as_bytes
    whole = np.rint(values)
    fits = whole.min() >= 0 and whole.max() < 2**24 and np.abs(values - whole).max() < 1e-3
    return whole.astype(np.uint32) if fits else None


def _macs(layer: onnx.NodeProto, outputs: Mapping[str, np.ndarray]) -> int:
    first, second, result = (outputs[f"{name}:shape"].tolist() for name in (*layer.input[:2], layer.output[0]))
    match layer.op_type:
        case "Conv":
            return math.prod(result) * math.prod(second[1:])
        case "ConvTranspose":
            return math.prod(first) * math.prod(second[1:])
        case "Gemm":
            return math.prod(first) * result[1]
        case _:
            return math.prod(result) * first[-1]
