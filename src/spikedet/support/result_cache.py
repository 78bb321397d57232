"""Finished pieces of long work, kept in the user's cache under a digest of all that they depend on."""

import dataclasses
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel

from spikedet.support.cache import CACHE_VARIABLE, cache_root
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing

MAX_READ_BYTES = 2**24  # a larger file is known by its place, size and times

Record = Mapping[str, Any]  # It holds what JSON can, and arrays, which come back as lists.

log = logging.getLogger(__name__)


def fingerprint(*things: object) -> str:
    """A digest of plain values, arrays and records of them. A `Path` stands for its file's content."""
    digest = hashlib.sha256()
    for piece in _pieces(things, {}):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()[:32]


def _pieces(thing: Any, files: dict[Path, bytes]) -> Iterator[bytes]:
    match thing:
        case bytes():
            yield thing
        case None | str() | int() | float() | np.generic() | BaseModel():
            yield ascii(thing).encode()
        case np.ndarray():
            yield from (f"{thing.dtype}{thing.shape}".encode(), thing.tobytes())
        case Path():
            yield files.get(thing) or files.setdefault(thing, _stamp(thing))
        case tuple() | list():
            yield b"%d items" % len(thing)
            for item in thing:
                yield from _pieces(item, files)
        case Mapping():
            yield from _pieces(sorted(thing.items()), files)
        case _:
            yield from _pieces([getattr(thing, field.name) for field in dataclasses.fields(thing)], files)


def _stamp(file: Path) -> bytes:
    try:
        status = file.stat()
        if status.st_size > MAX_READ_BYTES:
            return ascii((file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
        return hashlib.sha256(file.read_bytes()).digest()
    except OSError:
        return b"unreadable"  # whoever reads it says why


@cache
def code_fingerprint() -> str:
    """Of spikedet's own source, and the versions of the libraries that touch its pixels and outputs."""
    package = Path(__file__).parents[1]
    walk = os.walk(package, followlinks=True)
    sources = sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(".py"))
    return fingerprint(sources, cv2.__version__, np.__version__, version("onnxruntime"))


class ResultCache:
    """It keeps results by name, as JSON. Without an `identity`, the digest of what they depend on, nothing is kept."""

    def __init__(self, identity: str | None) -> None:
        self._folder = cache_root() / "results" / fingerprint(identity, code_fingerprint()) if identity else None

    def get(self, name: str) -> Record | None:
        try:
            return json.loads((self._folder / f"{name}.json").read_bytes()) if self._folder else None
        except (OSError, ValueError):
            return None

    def put(self, name: str, result: Record) -> None:
        if self._folder is None:
            return
        try:
            with replacing(self._folder / f"{name}.json") as scratch:
                scratch.write_text(json.dumps(result, default=lambda array: array.tolist()), encoding="ascii")
        except SpikedetError:
            log.warning("Cannot write in %s, so this work cannot resume. Set %s.", cache_root(), CACHE_VARIABLE)
            self._folder = None

    def clear(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
