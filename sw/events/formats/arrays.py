"""Events as plain arrays: N × 4, or named columns. HDF5 files hold the same."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.events.formats import time_units
from spikedet.sw.events.recording import (
    CHUNK,
    LATEST_US,
    MAX_SIDE,
    Events,
    Recording,
    Size,
    TimeUnit,
    checked_size,
    table_chunks,
)

SPELLINGS = (
    ("t", "ts", "time", "times", "timestamp", "timestamps"),
    ("x", "xs"),
    ("y", "ys"),
    ("p", "ps", "pol", "polarity", "polarities", "on"),
)
COLUMN_ORDERS = ("txyp", "xytp", "xypt")  # PEDRo's; Tonic's and MVSEC's; Metavision's
EXPECTED = "Events are N×4 (t in µs, x, y, polarity), or columns named t, x, y and p."

Columns = Callable[[slice], Sequence[np.ndarray]]
"""Some rows, as t, x, y and p."""


def column_names(names: Iterable[str]) -> list[str]:
    """Which of the names are t, x, y and p; nothing unless all four are there."""
    lowered = {time_units.without_unit(name): name for name in names}
    found = [next((lowered[word] for word in words if word in lowered), "") for words in SPELLINGS]
    return found if all(found) else []


def is_table(array: Any) -> bool:
    if array.dtype.names:
        return array.ndim == 1 and bool(column_names(array.dtype.names))
    return array.ndim == 2 and array.shape[1] == 4 and array.dtype.kind in "iuf"


def table_columns(path: Path, rows: Callable[[slice], np.ndarray]) -> Columns:
    """The columns of a table. Where they have no names, their values tell which is which."""
    head = rows(slice(CHUNK))
    if head.dtype.names:
        keys: list[Any] = column_names(head.dtype.names)
    else:
        choices = [[np.s_[:, order.index(letter)] for letter in "txyp"] for order in COLUMN_ORDERS]
        valid = [keys for keys in choices if not _fault(*(head[key] for key in keys))] or choices[:1]
        rising = [keys for keys in valid if (head[keys[0]][1:] >= head[keys[0]][:-1]).all()]
        if len(valid) > 1 and not rising:
            raise SpikedetError(f"No column of {path} rises, so none is plainly the time. Sort its rows by time.")
        keys = (rising or valid)[0]

    def columns(chosen: slice) -> list[np.ndarray]:
        block = rows(chosen)
        return [block[key] for key in keys]

    return columns


def _fault(t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> str:
    if any(column.dtype.kind not in "biuf" or column.shape != (len(t),) for column in (t, x, y, p)):
        return "the columns are not numbers, or differ in length"
    if not len(t):
        return ""
    if not -LATEST_US < float(t.min()) <= float(t.max()) < LATEST_US:
        return "a time is not a finite number"
    if not all(0 <= float(side.min()) <= float(side.max()) < MAX_SIDE for side in (x, y)):
        return f"x or y is outside 0 to {MAX_SIDE - 1:,}"
    if not ((p == 1) | (p == 0) | (p == -1)).all():
        return "a polarity is not 0, 1 or −1"
    return ""


def from_columns(
    path: Path, name: str, columns: Columns, count: int, size: Size | None, unit: TimeUnit | None, offset: float = 0
) -> Recording:
    """A polarity of −1 is 0. `offset` is added to the times, and is in their unit."""

    def checked(chosen: slice) -> Sequence[np.ndarray]:
        block = columns(chosen)
        if fault := _fault(*block):
            raise SpikedetError(f"Cannot read {path} as events: {fault}. {EXPECTED}")
        return block

    unit = unit or time_units.recognised(path, *checked(slice(CHUNK))[:3])
    offset_us = int(time_units.as_microseconds(path, np.array([offset]), unit)[0])

    def rows(first: int, stop: int) -> Events:
        t, x, y, p = checked(slice(first, stop))
        return Events(
            time_units.as_microseconds(path, t, unit) + offset_us, x.astype(np.uint16), y.astype(np.uint16), p > 0
        )

    notes = [f"Its times are read as {time_units.WORDS[unit]}."] * (unit != "us")
    return Recording(path, name, partial(table_chunks, rows, count), size, notes, stored_zero_us=offset_us)


def size_among(path: Path, values: Mapping[str, Any]) -> Size | None:
    """The sensor's size from a file's attributes or small arrays."""
    if "width" in values and "height" in values:
        return checked_size(path, *(np.asarray(values[key]).squeeze() for key in ("width", "height")))
    if isinstance(geometry := values.get("geometry"), str | bytes):
        text = geometry.decode(errors="replace") if isinstance(geometry, bytes) else geometry
        return checked_size(path, *text.partition("x")[::2])
    if np.shape(resolution := values.get("sensor_resolution", ())) == (2,):
        return checked_size(path, resolution[1], resolution[0])
    return None


def offset_among(path: Path, values: Mapping[str, Any]) -> float:
    """DSEC stores small times, and in `t_offset` the time of the clock that its labels and images have."""
    offset = np.asarray(values.get("t_offset", 0))
    if offset.size != 1 or offset.dtype.kind not in "iuf":
        raise SpikedetError(f"The `t_offset` of {path} is not one number. Mend it, or remove it.")
    return offset.item()


def open_npy(path: Path, unit: TimeUnit | None) -> Recording:
    array = map_npy(path)
    if not is_table(array):
        held = f"the fields {', '.join(array.dtype.names)}" if array.dtype.names else f"an array of {array.shape}"
        raise SpikedetError(f"{path} is not a recording: it holds {held}. {EXPECTED}")
    # Mapped anew for each chunk, so that the pages already read do not stay in this process's memory.
    columns = table_columns(path, lambda chosen: np.array(map_npy(path)[chosen]))
    return from_columns(path, "NumPy", columns, len(array), None, unit or time_units.among(array.dtype.names or (), {}))


def open_npz(path: Path, unit: TimeUnit | None) -> Recording:
    """Unlike the other formats, this one is held in memory."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except (OSError, MemoryError):
        raise
    except Exception as error:  # zipfile, its decompressors and NumPy's header parser raise many kinds
        raise SpikedetError(f"{path} is cut off, or not a .npz of numbers ({error}). Save it again.") from error
    size, offset = size_among(path, arrays), offset_among(path, arrays)
    fields = [field for array in arrays.values() for field in array.dtype.names or ()]
    unit = unit or time_units.among([*arrays, *fields], arrays)
    if names := column_names(name for name, array in arrays.items() if array.ndim == 1):
        count = max(len(arrays[name]) for name in names)
        return from_columns(
            path, "NumPy", lambda chosen: [arrays[name][chosen] for name in names], count, size, unit, offset
        )
    tables = [array for array in arrays.values() if is_table(array)]
    if len(tables) != 1:
        raise SpikedetError(f"{path} is not one recording: it holds {', '.join(arrays) or 'nothing'}. {EXPECTED}")
    return from_columns(path, "NumPy", table_columns(path, tables[0].__getitem__), len(tables[0]), size, unit, offset)
