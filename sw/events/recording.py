"""What every format is read into: a stream of chunks of events, and a summary of them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from spikedet.support.errors import SpikedetError

CHUNK = 2**16  # events or words at a time, which stay in the cache
MAX_SIDE = 2**14  # the most that any of the formats can address
LATEST_US = 2**62
ORDER_PROBES = 64
CUT_OFF = "The file is cut off. The whole events before that point are read."

Size = tuple[int, int]  # width, height
TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class Stated:
    """What a user says of recordings whose files leave it open."""

    time_unit: TimeUnit | None = None  # of arrays and HDF5; the cameras' own formats count microseconds
    sensor_size: Size | None = None

    def __post_init__(self) -> None:
        if self.time_unit not in (None, *get_args(TimeUnit)):
            raise SpikedetError(f"The time unit is s, ms, us or ns, not {self.time_unit!r}.")
        if self.sensor_size is not None and not 0 < min(self.sensor_size) <= max(self.sensor_size) <= MAX_SIDE:
            raise SpikedetError(f"A sensor's width and height are 1 to {MAX_SIDE:,}, not {self.sensor_size}.")


UNSTATED = Stated()


@dataclass(frozen=True, eq=False)
class Events:
    t: np.ndarray  # int64, µs
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray  # 1 is brighter, 0 darker

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(self.t[chosen], self.x[chosen], self.y[chosen], self.p[chosen])

    @classmethod
    def join(cls, parts: Sequence[Self] = ()) -> Self:
        kinds = {"t": np.int64, "x": np.uint16, "y": np.uint16, "p": np.uint8}
        columns = (
            np.concatenate([np.zeros(0, kind), *(getattr(part, name) for part in parts)], dtype=kind, casting="unsafe")
            for name, kind in kinds.items()
        )
        return cls(*columns)


@dataclass(frozen=True)
class Summary:
    format: str
    events: int
    width: int
    height: int
    first_us: int
    duration_us: int  # from the first event to the last
    brighter: int  # events of polarity 1
    notes: tuple[str, ...]

    @property
    def last_us(self) -> int:
        return self.first_us + self.duration_us

    def to_json(self) -> dict[str, Any]:
        return vars(self)

    def __str__(self) -> str:
        lines = [f"{self.format} recording, {self.width}×{self.height} pixels, {self.events:,} events"]
        if self.events:
            lines[0] += f" ({self.brighter / self.events:.0%} brighter)"
            lines.append(f"{self.duration_us:,} µs, from {self.first_us:,} to {self.last_us:,} µs")
        return "\n".join([*lines, *self.notes])


@dataclass(frozen=True, eq=False)
class Recording:
    """`read(since_us)` yields the events in chunks. It may skip those before `since_us`, where the format can seek."""

    path: Path
    format: str
    read: Callable[[int | None], Iterator[Events]]
    stated_size: Size | None = None
    notes: list[str] = field(default_factory=list)
    headerless: bool = False  # so that only the order of its times shows that it is a recording at all
    simulated: bool = False
    stored_zero_us: int = 0  # when the clock that the file stores reads zero, which some labels count from

    def chunks(self, since_us: int | None = None) -> Iterator[Events]:
        try:
            yield from (chunk for chunk in self.read(since_us) if len(chunk))
        except OSError as error:
            raise SpikedetError(f"Cannot read {self.path}: {error.strerror or error}.") from error

    @property
    def size(self) -> Size:
        return self.stated_size or (self.summary.width, self.summary.height)

    @cached_property
    def summary(self) -> Summary:
        """Takes one pass over the file."""
        count = brighter = backwards = width = height = 0
        first, last = 2**63, -(2**63)
        for chunk in self.chunks():
            count += len(chunk)
            brighter += int(np.count_nonzero(chunk.p))
            backwards += int(np.count_nonzero(chunk.t[1:] < chunk.t[:-1]))
            first, last = min(first, int(chunk.t.min())), max(last, int(chunk.t.max()))
            width, height = max(width, int(chunk.x.max()) + 1), max(height, int(chunk.y.max()) + 1)
        if self.headerless and backwards > count / 5:
            raise SpikedetError(f"{self.path} is damaged, or not a {self.format} recording: its times are in no order.")
        notes = self.notes + ["Its events are simulated."] * self.simulated
        if backwards:
            notes.append(f"{backwards:,} events are earlier than the one before them.")
        if self.stated_size is None:
            notes.append("The file does not state the sensor's size, so this is the extent of its events.")
        elif width > self.stated_size[0] or height > self.stated_size[1]:
            notes.append(f"Events reach {width}×{height}, outside the sensor.")
        width, height = self.stated_size or (width, height)
        first, last = (first, last) if count else (0, 0)
        return Summary(self.format, count, width, height, first, last - first, brighter, tuple(notes))


def table_chunks(rows: Callable[[int, int], Events], count: int, since_us: int | None) -> Iterator[Events]:
    """The chunks of a file with random access, from shortly before `since_us` if its times rise throughout."""

    def time(index: int) -> int:
        return int(rows(index, index + 1).t[0])

    first = 0
    if since_us is not None and count > 4 * CHUNK:
        probes = [time(index) for index in np.linspace(0, count - 1, ORDER_PROBES, dtype=np.int64).tolist()]
        if probes == sorted(probes):
            first = max(0, bisect_left(range(0, count, CHUNK), since_us, key=time) - 2) * CHUNK
    for start in range(first, count, CHUNK):
        yield rows(start, min(start + CHUNK, count))


class Unwrapper:
    """Turns the readings of a counter of `bits` into a time that goes on rising, across calls."""

    def __init__(self, bits: int) -> None:
        self.period, self.last, self.offset = 1 << bits, 0, 0

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        if not len(readings):
            return readings
        before, self.last = self.last, int(readings[-1])
        if max(before, readings.max()) - readings.min() < self.period // 2:
            return readings + self.offset if self.offset else readings
        wrapped = np.diff(readings, prepend=before) < -self.period // 2
        offsets = self.offset + self.period * np.cumsum(wrapped)
        self.offset = int(offsets[-1])
        return readings + offsets


def checked_size(path: Path, width: Any, height: Any) -> Size:
    try:
        size = int(width), int(height)
    except (TypeError, ValueError, OverflowError):
        size = 0, 0
    if not 0 < min(size) <= max(size) <= MAX_SIDE:
        raise SpikedetError(f"{path} states a sensor of {width}×{height} pixels. Sides are 1 to {MAX_SIDE:,}.")
    return size
