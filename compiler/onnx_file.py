"""Opens an ONNX file."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import external_data_helper

from spikedet.support.errors import SpikedetError

TFLITE_MARK = b"TFL3"  # This is the file identifier of its FlatBuffers schema.


def read_model(path: Path | str, *, with_data: bool = True) -> onnx.ModelProto:
    try:
        refuse_tflite(path)
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror}. Give the path of an ONNX model.") from error
    except DecodeError as error:
        raise SpikedetError(f"{path} is not an ONNX model, or is cut short. Export the model again.") from error
    if not model.graph.node or not model.graph.output:
        raise SpikedetError(f"{path} is not an ONNX model, or its graph is empty. Export the model again.")
    parts = list(_parts(model))
    if any(isinstance(part, bytes) for part in parts):  # Protobuf gives bytes for what is not UTF-8.
        raise SpikedetError(f"{path} is damaged: it has names that are not text. Export the model again.")
    if with_data:
        for tensor in filter(_is_external, parts):
            _load_data(tensor, Path(path))
    return model


def refuse_tflite(path: Path | str) -> None:
    with Path(path).open("rb") as file:
        if file.read(8)[4:] == TFLITE_MARK:
            raise SpikedetError(
                f"{path} is a TensorFlow Lite model. Convert it to ONNX first, with the tf2onnx package: "
                f"python -m tf2onnx.convert --tflite {shlex.quote(str(path))} --output model.onnx"
            )


def data_files(path: Path | str) -> list[Path]:
    """List the files that a model names as its external data."""
    tensors = filter(_is_external, _parts(read_model(path, with_data=False)))
    entries = (entry for tensor in tensors for entry in tensor.external_data if entry.key == "location")
    return [Path(path).parent / location for location in {entry.value for entry in entries}]


def _parts(message: Message) -> Iterator[Any]:
    """Yield every tensor and text. onnx's own walk misses some tensors, which could then be read from any path."""
    if isinstance(message, onnx.TensorProto):
        yield from (message, message.name, *(text for each in message.external_data for text in (each.key, each.value)))
        return
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING and field.name != "doc_string":
            yield from [value] if isinstance(value, str | bytes) else value
        elif field.type == field.TYPE_MESSAGE and field.name != "value_info":
            for inner in [value] if isinstance(value, Message) else value:
                yield from _parts(inner)


def _is_external(part: object) -> bool:
    return isinstance(part, onnx.TensorProto) and external_data_helper.uses_external_data(part)


def _load_data(tensor: onnx.TensorProto, model: Path) -> None:
    try:
        # It reads only inside that folder.
        external_data_helper.load_external_data_for_tensor(tensor, str(model.absolute().parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise SpikedetError(
            f"Cannot read the external data of {model}: {error} Keep it as plain files in the model's own folder."
        ) from error
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
