"""The `.spk` file: a safetensors file of a program's arrays, with the rest as JSON in its metadata."""

from __future__ import annotations

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from spikedet.spec.errors import SpikedetError
from spikedet.spec.files import replacing
from spikedet.spec.network import Gate, Layer, Network, Port, Tensor, Term
from spikedet.spec.program import WORK, Placement, Program, Scan, Schedule
from spikedet.spec.target import Target

FORMAT_VERSION = 1
METADATA_KEY = "spikedet.program"
RECORDS = {
    kind.__name__: kind for kind in (Program, Network, Layer, Term, Gate, Port, Tensor, Schedule, Scan, Placement)
}

Arrays = dict[str, NDArray[Any]]


def save_program(program: Program, path: Path | str) -> None:
    arrays: Arrays = {}
    text = json.dumps(_flatten(program, arrays), separators=(",", ":"))
    header = f"{FORMAT_VERSION} {_checksum(text, arrays)} {text}"
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {METADATA_KEY: header}))


def load_program(path: Path | str) -> Program:
    if not Path(path).is_file():
        raise SpikedetError(f"There is no file {path}. Give a program that `spikedet compile` wrote.")
    try:
        with safe_open(path, "numpy") as file:
            version, checksum, text = (file.metadata() or {})[METADATA_KEY].split(" ", 2)
            if int(version) > FORMAT_VERSION:
                raise SpikedetError(
                    f"{path} has program format {version}; this release reads up to {FORMAT_VERSION}. Upgrade spikedet."
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if int(version) < 1 or int(checksum) != _checksum(text, arrays):
            raise SpikedetError(f"{path} is damaged: its checksum is wrong. Copy or compile it again.")
        program = _rebuild(json.loads(text), arrays)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error}. Check its permissions.") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise SpikedetError(
            f"{path} is not a spikedet program, or is damaged or cut short. Make one with `spikedet compile`."
        ) from error
    assert isinstance(program, Program)
    return program


def _checksum(text: str, arrays: Arrays) -> int:
    checksum = zlib.crc32(text.encode())
    for name, values in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{values.dtype}{values.shape}".encode(), checksum)
        checksum = zlib.crc32(values.reshape(-1).data, checksum)
    return checksum


def _flatten(value: Any, arrays: Arrays) -> Any:
    """As JSON, in which an object has one key: the kind of its content."""
    match value:
        case Target():
            return {"Target": value.model_dump()}
        case bytes():
            return {"bytes": _flatten(np.frombuffer(value, np.uint8), arrays)}
        case np.ndarray() if value.dtype == WORK:
            return {"work": _flatten(value.view("<i4"), arrays)}
        case np.ndarray():
            name = str(len(arrays))
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        case np.generic():
            return value.item()
        case tuple() | list():
            return [_flatten(item, arrays) for item in value]
        case _ if dataclasses.is_dataclass(value):
            fields = {field.name: _flatten(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
            return {type(value).__name__: fields}
    return value


def _rebuild(value: Any, arrays: Arrays) -> Any:
    match value:
        case list():
            return tuple(_rebuild(item, arrays) for item in value)
        case {"Target": keys}:
            return Target.model_validate(keys)
        case {"bytes": content}:
            return _rebuild(content, arrays).tobytes()
        case {"work": content}:
            return _rebuild(content, arrays).view(WORK)
        case {"array": name}:
            return arrays[name]
        case dict():
            ((kind, fields),) = value.items()
            return RECORDS[kind](**{name: _rebuild(item, arrays) for name, item in fields.items()})
    return value
