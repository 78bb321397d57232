"""Opening an ONNX file."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from spikedet.spec.errors import SpikedetError


def read_model(path: Path | str, *, with_data: bool = True) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror}. Give the path of an ONNX model.") from error
    except DecodeError as error:
        raise SpikedetError(f"{path} is not an ONNX model, or is cut short. Export the model again.") from error
    if not model.graph.node or not model.graph.output:
        raise SpikedetError(f"{path} is not an ONNX model, or its graph is empty. Export the model again.")
    if not all(isinstance(text, str) for text in _names(model)):  # protobuf gives bytes for what is not UTF-8
        raise SpikedetError(f"{path} is damaged: it has names that are not text. Export the model again.")
    if with_data:
        try:
            onnx.load_external_data_for_model(model, str(Path(path).absolute().parent))  # stays inside that folder
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise SpikedetError(
                f"Cannot read the external data of {path}: {error} Keep it as plain files in the model's own folder."
            ) from error
    return model


def _names(model: onnx.ModelProto) -> Iterator[str]:
    graph = model.graph
    yield from (each.name for each in (*graph.input, *graph.output, *graph.initializer, *graph.node))
    yield from (text for node in graph.node for text in (node.op_type, node.domain, *node.input, *node.output))
    yield from (text for entry in model.metadata_props for text in (entry.key, entry.value))


def read_metadata(path: Path | str) -> dict[str, str]:
    return {entry.key: entry.value for entry in read_model(path, with_data=False).metadata_props}
