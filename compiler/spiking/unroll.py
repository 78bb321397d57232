"""Rewrites a model that has time steps as one that has none: each step of each layer becomes a node for one frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import onnx
import onnx.inliner

from spikedet.compiler.onnx_run import make_model
from spikedet.compiler.read.frame import frame_inputs
from spikedet.compiler.spiking.algebra import COMPARISONS
from spikedet.compiler.spiking.chains import Chain, find_chains, longest_chain
from spikedet.compiler.spiking.interpreter import MOST_ELEMENTS, WEIGHTED, Interpreter
from spikedet.compiler.spiking.linear import Linear
from spikedet.compiler.spiking.stacks import MOST_STEPS, Stack
from spikedet.compiler.spiking.tape import FLOAT, Shape, UntraceableError, Value
from spikedet.spec.network import Pair
from spikedet.support.errors import SpikedetError

OLDEST_OPSET = 13  # From this one on, axes and bounds are inputs.
ROUNDINGS = {"Floor", "Round"}
OVER_TIME = {"Expand", "Loop", "ScatterElements", "ScatterND", "Tile"}


@dataclass(frozen=True)
class Unrolled:
    """`model` takes the source's input as 1×C×H×W or 1×C. If that has time steps, they lie along the channels."""

    model: onnx.ModelProto
    steps: int
    input_shape: Shape  # of the source, for one frame
    chains: tuple[Chain, ...]


def unroll(source: onnx.ModelProto, size: Pair | None = None) -> Unrolled | None:
    """Return None for a model with neither time steps nor threshold neurons. `size` fixes symbolic sides."""
    shape = _input_shape(source.graph, size)
    if shape is None or not _may_have_steps(source, shape):
        return None
    model = onnx.inliner.inline_local_functions(source) if source.functions else source
    if _opset(model) < OLDEST_OPSET:
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    # A first axis that is longer than 1 is a batch or it is time. Only as time does it tie its slices together.
    for reading in dict.fromkeys([shape, (1, *shape[1:]), (shape[0], 1, *shape[2:])]):
        try:
            return _unrolled(model, reading)
        except UntraceableError as error:
            failure = error
        except _BatchError:
            failure = UntraceableError("its batch is built into its shapes")
    if any(node.op_type in COMPARISONS and before for node, before in _before_weights(source.graph)):
        raise UnrollError(f"its time steps cannot be unrolled: {failure}. Export it with a batch of 1 and fixed steps.")
    return None


class UnrollError(SpikedetError):
    """The model has neurons, and what they do cannot be told step by step."""


class _BatchError(Exception):
    """No output depends on all of the input's steps, so they are not steps."""


def _opset(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), OLDEST_OPSET)


def _input_shape(graph: onnx.GraphProto, size: Pair | None) -> Shape | None:
    """A symbolic axis before the channels is the batch."""
    frames = frame_inputs(graph)
    if len(frames) != 1 or frames[0].type.tensor_type.elem_type != FLOAT:
        return None
    sides = [max(side.dim_value, 0) for side in frames[0].type.tensor_type.shape.dim]
    if size and len(sides) >= 4:
        sides[-2:] = [side or wanted for side, wanted in zip(sides[-2:], size, strict=True)]
    outer = _outer_axes(len(sides))
    shape = (*(side or 1 for side in sides[:outer]), *sides[outer:])
    fits = 0 < math.prod(shape) <= MOST_ELEMENTS and math.prod(shape[:outer]) <= MOST_STEPS
    return shape if 2 <= len(shape) <= 5 and fits else None


def _outer_axes(rank: int) -> int:
    return 1 + rank % 2


def _nodes_within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _nodes_within(inner)


def _before_weights(graph: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, bool]]:
    """Yield each node that depends on the frame's values, and whether a weighted layer depends on it."""
    varying, nodes = {entry.name for entry in frame_inputs(graph)}, []
    for node in graph.node:
        within = list(_nodes_within(node))
        if node.op_type != "Shape" and any(name in varying for inner in within for name in inner.input):
            varying.update(node.output)
            nodes.append(within)
    needed: set[str] = set()
    for within in reversed(nodes):
        before = not needed.isdisjoint(within[0].output)
        if before or any(inner.op_type in WEIGHTED for inner in within):
            needed.update(name for inner in within for name in inner.input)
        yield from ((inner, before) for inner in within)


def _may_have_steps(model: onnx.ModelProto, shape: Shape) -> bool:
    """A quick look that spares ordinary networks the unrolling."""
    nodes = list(_before_weights(model.graph))
    everywhere = {node.op_type for node, _ in nodes} | {n.op_type for each in model.functions for n in each.node}
    early = {node.op_type for node, before in nodes if before}
    if everywhere.isdisjoint(COMPARISONS.keys() | ROUNDINGS):
        return False
    weights = [node.input[1] for node, _ in nodes if node.op_type in WEIGHTED and len(node.input) > 1]
    repeats = len(set(weights)) < len(weights) or any(node.op_type == "Identity" for node in model.graph.node)
    # A model with 1-D convolutions takes N×C×L, which has no axis of time steps.
    takes_rows = any(len(each.dims) == 3 and each.name in weights for each in model.graph.initializer)
    sequence = (len(shape) % 2 == 1 and not takes_rows) or shape[0] > 1
    return sequence or repeats or bool(early & OVER_TIME) or not everywhere.isdisjoint(COMPARISONS)


def _unrolled(source: onnx.ModelProto, shape: Shape) -> Unrolled | None:
    interpreter, name = Interpreter(_opset(source)), frame_inputs(source.graph)[0].name
    tape, outer = interpreter.tape, _outer_axes(len(shape))
    count, (channels, *sides) = math.prod(shape[:outer]), shape[outer:]
    frame = Value(name, (1, count * channels, *sides), FLOAT, origins=1)
    steps = [frame]
    if count > 1:
        bounds = np.arange(count + 1)[:, None] * channels
        steps = [tape.emit("Slice", frame, bounds[step], bounds[step + 1], np.array([1])) for step in range(count)]
        for step, value in enumerate(steps):
            value.origins = 1 << step
    results = interpreter.run(source.graph, {name: Stack(tuple(map(Linear.of, steps)), shape, FLOAT)})
    last_steps = [step for each in results if isinstance(each, Stack) for step in each.steps]
    if not any(reduce(or_, (v.origins for v in each.terms), 0) == 2**count - 1 for each in last_steps):
        raise _BatchError
    outputs = {
        entry.name: interpreter.stepper.whole(each) for entry, each in zip(source.graph.output, results, strict=True)
    }
    calls, chain = max(map(len, interpreter.calls.values()), default=1), longest_chain(interpreter.algebra)
    early = {node.op_type for node, before in _before_weights(source.graph) if before}
    if max(chain, count, outer) == 1 and early.isdisjoint(OVER_TIME - {"Expand"} | COMPARISONS.keys()):
        return None
    model = make_model(tape.graph(frame, outputs), tape.opset)
    model.metadata_props.extend(source.metadata_props)
    names = {each: each for node in model.graph.node for each in node.input}
    names |= {tape.name_of(value): output for output, value in outputs.items()}
    chains = tuple(find_chains(interpreter.algebra, names))
    return Unrolled(model, count if count > 1 else calls if calls > 1 else chain, shape, chains)
