"""Cutting a recording into windows, and a window into slices of counts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from spikedet.spec.events import POLARITIES, EventInput
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.recording import MAX_SIDE, Events, Recording, Size

LATE_US = 10_000  # how much later in the file than its time an event may come
MAX_WINDOWS = 5_000_000
MAX_COUNTERS = 2**28  # slices × polarities × pixels
MAX_COUNT = 255
STRAY_SHARE, FEW_EVENTS = 0.02, 10
SLIVER = 0.01  # of a step: less than this at the end of a recording gets no window of its own


def window_ends(recording: Recording, window_us: int, step_us: int) -> list[int]:
    """A time every `step_us`, from the first full window on. The last one is that of the last event."""
    summary = recording.summary
    if not summary.events:
        raise SpikedetError(f"There are no events in {recording.path}.")
    steps = max(0, math.ceil((summary.duration_us - window_us) / step_us - SLIVER))
    if steps >= MAX_WINDOWS:
        raise SpikedetError(
            f"{recording.path} spans {summary.duration_us / 1e6:,.0f} s, which is over {MAX_WINDOWS:,} windows. "
            "Give the unit of its times with --time-unit, or a longer --step-ms."
        )
    first = summary.first_us - 1 + window_us
    return [*range(first, first + steps * step_us, step_us), summary.last_us]


def windows(recording: Recording, ends: Sequence[int], window_us: int) -> Iterator[Events]:
    """For each of the rising `ends`, the events with end − window_us < t ≤ end. Little more than that is held."""
    chunks = recording.chunks(ends[0] - window_us)
    held: list[Events] = []
    reached = served = -math.inf
    for end in ends:
        start = end - window_us
        while reached <= end + LATE_US and (chunk := next(chunks, None)) is not None:
            if chunk.t.min() < reached - LATE_US or chunk.t.min() <= served:
                raise SpikedetError(
                    f"The time in {recording.path} goes back from {reached:,} to {chunk.t.min():,} µs. "
                    "Sort its events by time, or split it there."
                )
            _check_inside(recording, chunk)
            reached = max(reached, int(chunk.t.max()))
            if reached > start:
                held.append(chunk)
        held = [chunk for chunk in held if chunk.t.max() > start]
        served = end
        yield Events.join([chunk[(chunk.t > start) & (chunk.t <= end)] for chunk in held])


def _check_inside(recording: Recording, chunk: Events) -> None:
    """A few stray events are left out of the counts. Many mean that the size is wrong."""
    width, height = recording.stated_size or (MAX_SIDE, MAX_SIDE)
    if np.count_nonzero((chunk.x >= width) | (chunk.y >= height)) > max(FEW_EVENTS, STRAY_SHARE * len(chunk)):
        raise SpikedetError(
            f"The events of {recording.path} reach {int(chunk.x.max()) + 1}×{int(chunk.y.max()) + 1}, outside its "
            f"sensor of {width}×{height}. Give the right size with --sensor-size WIDTH HEIGHT."
        )


def count_slices(events: Events, end_us: int, slicing: EventInput, size: Size) -> np.ndarray:
    """A window as uint8, slices × polarities × height × width, the newest slice first. Counts stop at 255."""
    width, height = size
    shape = (slicing.slices, POLARITIES, height, width)
    if math.prod(shape) > MAX_COUNTERS:
        raise SpikedetError(
            f"{slicing.slices} slices of {width}×{height} pixels are over {MAX_COUNTERS:,} counters. "
            "Check the sensor's size with `spikedet inspect`."
        )
    events = events[(events.x < width) & (events.y < height)]
    slices = (end_us - events.t) * slicing.slices // slicing.window_us
    places, totals = np.unique(np.ravel_multi_index((slices, events.p, events.y, events.x), shape), return_counts=True)
    counts = np.zeros(shape, np.uint8)
    counts.ravel()[places] = totals.clip(max=MAX_COUNT)
    return counts
