"""Finds out how a model takes its frames."""

from collections import defaultdict
from dataclasses import dataclass

import onnx
from onnx import TensorProto

from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.support.errors import SpikedetError

ANY_BATCH = "batch"
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
PIXELS: dict[int, Preprocessing] = {
    TensorProto.UINT8: Preprocessing(divisor=1),
    TensorProto.INT8: Preprocessing(divisor=1, mean=(128,)),
}
"""A model that takes bytes takes pixels as they are, less 128 if they are signed, as in TensorFlow Lite."""

CHANNELS_FIRST = (
    "Conv",
    "ConvTranspose",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "BatchNormalization",
    "Resize",
)
RESHAPINGS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Gemm", "Shape")


@dataclass(frozen=True)
class Signature:
    """What the source model declares of its input."""

    input_type: int
    batch: int | str
    channels_last: bool


def frame_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """List the inputs that are not weights. Old exporters declare those as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def read_signature(graph: onnx.GraphProto) -> Signature:
    """Describe the first input, whether or not the compiler takes it."""
    frame = next(iter(frame_inputs(graph)), onnx.ValueInfoProto())
    sides = [side.dim_value for side in frame.type.tensor_type.shape.dim]
    batch = sides[0] if sides and sides[0] > 0 else ANY_BATCH
    return Signature(frame.type.tensor_type.elem_type, batch, _has_channels_last(graph, frame.name, sides))


def read_host(model: onnx.ModelProto, source: object) -> Host:
    """Return what a model's metadata states, with the preprocessing that its input's type implies if it states none."""
    stated = next((entry.value for entry in model.metadata_props if entry.key == METADATA_KEY), None)
    host = Host.from_json(stated, source) if stated else Host()
    return host.model_copy(
        update={"preprocessing": host.preprocessing or PIXELS.get(read_signature(model.graph).input_type)}
    )


def check_input(graph: onnx.GraphProto) -> None:
    inputs = frame_inputs(graph)
    if len(inputs) != 1:
        names = ", ".join(repr(value.name) for value in inputs[:5]) + (", …" if inputs[5:] else "")
        raise SpikedetError(f"it has {len(inputs)} inputs ({names}). Export it with the frame as its only input.")
    name, kind = inputs[0].name, inputs[0].type.tensor_type
    if len(kind.shape.dim) not in (2, 3, 4):
        raise SpikedetError(f"its input {name!r} has {len(kind.shape.dim)} axes. Export it for N×C×H×W frames.")
    if kind.elem_type not in (*FLOATS, *PIXELS):
        found = TensorProto.DataType.Name(kind.elem_type).lower()
        raise SpikedetError(f"its input {name!r} is {found}. Export it for frames of float32, uint8 or int8.")


def _has_channels_last(graph: onnx.GraphProto, frame: str, sides: list[int]) -> bool:
    """Follow the frame through elementwise operators, to the first one that treats some axis as the channels."""
    if len(sides) not in (3, 4):
        return False
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    last_to_first = [0, len(sides) - 1, *range(1, len(sides) - 1)]
    waiting = [frame]
    while waiting:
        for node in readers.pop(waiting.pop(0), []):
            if node.op_type == "Transpose":
                return any(each.name == "perm" and each.ints == last_to_first for each in node.attribute)
            if node.op_type in (*CHANNELS_FIRST, "MatMul"):
                return node.op_type == "MatMul"
            if node.op_type not in RESHAPINGS:
                waiting += node.output
    # The frame is only reshaped, as tf2onnx does with a grey image, so its layout matters to images alone.
    return len(sides) == 4 and sides[-1] in (1, 3) and sides[1] not in (1, 3)
