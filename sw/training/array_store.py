"""Decoded images that the loader's worker processes share."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spikedet.support.errors import SpikedetError


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]


class ArrayStore:
    """A list of uint8 arrays, each in memory or in a temporary file.

    Workers that are spawned, as on macOS and Windows, get their dataset by pickle. Pickling moves every array into
    the file, so that all the workers map the same pages and none holds a copy.
    """

    def __init__(self) -> None:
        self.bytes_in_memory = 0
        self._entries: list[np.ndarray | _Place] = []
        self._path: Path | None = None
        self._mapped: np.ndarray | None = None

    def append(self, array: np.ndarray, *, on_disk: bool = False) -> None:
        self._entries.append(self._write(array) if on_disk else array)
        self.bytes_in_memory += 0 if on_disk else array.nbytes

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> np.ndarray:
        entry = self._entries[index]
        if isinstance(entry, np.ndarray):
            return entry
        if self._mapped is None:
            assert self._path is not None
            self._mapped = np.memmap(self._path, np.uint8, "r")
        return np.ndarray(entry.shape, np.uint8, self._mapped.data, entry.offset)

    def __getstate__(self) -> dict[str, Any]:
        self._entries = [self._write(entry) if isinstance(entry, np.ndarray) else entry for entry in self._entries]
        self.bytes_in_memory = 0
        return vars(self) | {"_mapped": None}

    def _write(self, array: np.ndarray) -> _Place:
        try:
            if self._path is None:
                with tempfile.NamedTemporaryFile(prefix="spikedet-images-", delete=False) as created:
                    self._path = Path(created.name)
                weakref.finalize(self, _remove, self._path)
            with self._path.open("ab") as file:
                place = _Place(file.tell(), array.shape)
                file.write(array.tobytes())
        except OSError as error:
            raise SpikedetError(
                f"Cannot keep decoded images in {tempfile.gettempdir()}: {error.strerror}. Make room, or set TMPDIR."
            ) from error
        self._mapped = None
        return place


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows refuses while the file is mapped.
        path.unlink()
