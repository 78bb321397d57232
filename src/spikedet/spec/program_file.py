"""The `.spk` file: a safetensors file of a program's arrays, with the rest as JSON in its metadata."""

from __future__ import annotations

import dataclasses
import json
import logging
import pkgutil
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from spikedet.spec import isa
from spikedet.spec.bounds import enforce
from spikedet.spec.consistency import network_rules, schedule_rules
from spikedet.spec.lif import Carry
from spikedet.spec.network import Gate, Layer, Network, Port, Tensor, Term
from spikedet.spec.program import WORK, CodedTensor, Placement, Program, Scan, Schedule
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing

FORMAT_VERSION = 2  # of the file and the network in it
SCHEDULE_REVISION = 1  # raise it when an instruction, a weight block or a `Scan` changes its meaning but not its layout
SCHEDULER = "spikedet.compiler.schedule:schedule"  # by name, since it lies above this package
METADATA_KEY = "spikedet.program"
SCHEDULE_RECORDS = (Schedule, Scan, Placement, CodedTensor)
RECORDS = {kind.__name__: kind for kind in (Network, Layer, Term, Gate, Carry, Port, Tensor, *SCHEDULE_RECORDS)}

Arrays = dict[str, NDArray[Any]]


def save_program(program: Program, path: Path | str) -> None:
    arrays: Arrays = {}
    text = json.dumps(_flatten(program, arrays) | {"instruction_set": instruction_set()}, separators=(",", ":"))
    header = f"{FORMAT_VERSION} {_checksum(text, arrays)} {text}"
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {METADATA_KEY: header}))


def load_program(path: Path | str) -> Program:
    """Of a program for another release's instruction set only the network still holds, so it is scheduled again."""
    try:
        content, arrays = _read(Path(path))
        current, fields = content.get("instruction_set") == instruction_set(), content["Program"]
        network, host = (_field(Program, name, fields[name], arrays) for name in ("network", "host"))
        keys = fields["target"]["Target"]
        target = Target.model_validate({key: keys[key] for key in keys if current or key in Target.model_fields})
        stored = _field(Program, "schedule", fields["schedule"], arrays) if current else None
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error}. Check its permissions.") from error
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise SpikedetError(
            f"{path} is not a spikedet program, or is damaged or cut short. Make one with `spikedet compile`."
        ) from error
    enforce(network_rules(network, target), path)
    if stored is None:
        logging.getLogger(__name__).warning("%s is for another release's core, so it is scheduled again.", path)
        stored = pkgutil.resolve_name(SCHEDULER)(network, target)
    program = Program(network, target, stored, host)
    enforce(schedule_rules(program), path)
    return program


def instruction_set() -> int:
    """Changes with all that a stored schedule relies on. A target's keys are part of its signature."""
    layouts = [(op.value, [(each.bits, each.signed, each.least) for each in isa.LAYOUTS[op]]) for op in isa.Op]
    records = [list(kind.__annotations__) for kind in SCHEDULE_RECORDS]
    return zlib.crc32(repr((SCHEDULE_REVISION, layouts, records, WORK.names, list(Target.model_fields))).encode())


def _read(path: Path) -> tuple[dict[str, Any], Arrays]:
    if not path.is_file():
        missing = f"{path} is a folder" if path.is_dir() else f"There is no file {path}"
        raise SpikedetError(f"{missing}. Give a program that `spikedet compile` wrote.")
    with safe_open(path, "numpy") as file:
        version, checksum, text = (file.metadata() or {})[METADATA_KEY].split(" ", 2)
        if int(version) > FORMAT_VERSION:
            raise SpikedetError(
                f"{path} has program format {version}; this release reads up to {FORMAT_VERSION}. Upgrade spikedet."
            )
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    if int(version) < 1 or int(checksum) != _checksum(text, arrays):
        raise SpikedetError(f"{path} is damaged: its checksum is wrong. Copy or compile it again.")
    return json.loads(text), arrays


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
        case {"bytes": content}:
            return _rebuild(content, arrays).tobytes()
        case {"work": content}:
            return _rebuild(content, arrays).view(WORK)
        case {"array": name}:
            return arrays[name]
        case dict():
            ((kind, fields),) = value.items()
            if kind == "Port":  # Version 1 does not state this, but names such a tensor after its input.
                fields = {"holds_frame": fields["name"] == fields["tensor"]["Tensor"]["name"]} | fields
            return RECORDS[kind](**{name: _field(RECORDS[kind], name, item, arrays) for name, item in fields.items()})
    return value


def _field(record: type, name: str, stored: Any, arrays: Arrays) -> Any:
    """A checksum shows that a file is whole, but not that spikedet wrote it."""
    value = _rebuild(stored, arrays)
    if not _type_tests(record)[name](value):
        raise TypeError(f"{record.__name__}.{name} has the wrong type")
    return value


@cache
def _type_tests(record: type) -> dict[str, Callable[[Any], bool]]:
    return {name: _type_test(kind) for name, kind in get_type_hints(record).items()}


def _type_test(kind: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple:
        item, count = _type_test(arguments[0]), None if ... in arguments else len(arguments)
        return lambda value: isinstance(value, tuple) and count in (None, len(value)) and all(map(item, value))
    if origin in (None, UnionType):
        return lambda value: type(value) in (arguments or (kind,))
    (element,) = get_args(arguments[-1]) or arguments[-1:]  # NumPy's releases spell NDArray in two ways
    return lambda value: isinstance(value, np.ndarray) and value.dtype.type is element
