"""Writing files so that they are either whole or untouched."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from spikedet.support.errors import SpikedetError

File = Path | str

SCRATCH_PREFIX = ".spikedet-partial-"  # It is hidden, so that what a hard kill leaves is never taken for an input.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

# For each place that waits for its companions, this has its finished scratch file, if there is one yet.
_waiting: ContextVar[dict[Path, Path | None]] = ContextVar("waiting")


@contextmanager
def replacing(path: File) -> Iterator[Path]:
    """Yield a scratch path with the same suffix. The file or folder that the block makes there then becomes `path`."""
    place, waiting = Path(os.path.realpath(path)), _waiting.get({})  # A symbolic link stays one.
    scratch = place.parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}{Path(path).suffix}"
    with _explaining(path):
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if scratch.is_file():
                with scratch.open("ab") as file:
                    os.fsync(file.fileno())  # Some file systems report a full disk only now.
            with suppress(OSError):
                shutil.copymode(place, scratch)
            if place in waiting:
                _remove(waiting[place])
                waiting[place] = scratch
            else:
                scratch.replace(place)
        finally:
            if waiting.get(place) != scratch:
                _remove(scratch)


def write_file(path: File, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replaced_together(paths: Iterable[File]) -> Iterator[None]:
    """Hold back what `replacing` writes to these paths until the block has succeeded. Inner blocks join outer ones."""
    places = dict.fromkeys(Path(os.path.realpath(path)) for path in paths)
    if (outer := _waiting.get(None)) is not None:
        outer.update(places | outer)
        yield
        return
    waiting: dict[Path, Path | None] = dict(places)
    token = _waiting.set(waiting)
    try:
        yield
        with _signals_held():
            for place, scratch in waiting.items():
                if scratch:
                    with _explaining(place):
                        scratch.replace(place)
    finally:
        _waiting.reset(token)
        for scratch in waiting.values():
            _remove(scratch)


@contextmanager
def _signals_held() -> Iterator[None]:
    """A Ctrl-C between two renames would leave new outputs beside old ones. Only the main thread hears signals."""
    heard: list[int] = []
    stops = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {
        stop: signal.signal(stop, lambda number, frame: heard.append(number))
        for stop in stops
        if signal.getsignal(stop) is not None
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in heard:
            signal.raise_signal(number)


def _remove(scratch: Path | None) -> None:
    if scratch and scratch.is_dir():
        shutil.rmtree(scratch, ignore_errors=True)
    elif scratch:
        scratch.unlink(missing_ok=True)


@contextmanager
def _explaining(path: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpikedetError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place or make room."
        ) from error
