"""The unit of the times in an array, which its file seldom states."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.sw.events.recording import LATEST_US, TimeUnit

WORDS: dict[TimeUnit, str] = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NAME_WITH_UNIT = re.compile(r"(t|ts|times?|timestamps?)_(s|ms|us|ns)")
UNIT_KEYS = ("time_unit", "t_unit", "timestamp_unit", "time_units", "unit", "units")
UNIX_SECONDS = (1.2e9, 4.1e9)  # 2008 to 2099
FEW_EVENTS = 100  # too few to show a rate
# Cameras give about 0.1 to 50 events a second at each pixel, and a wrong unit is out by a factor of 1,000.
SLOWEST_HZ, DOUBTFUL_HZ, FASTEST_HZ = 0.02, 0.1, 150


def without_unit(name: str) -> str:
    """A column's name in lower case, as `t` for `t_ns`."""
    return match[1] if (match := NAME_WITH_UNIT.fullmatch(name.lower())) else name.lower()


def among(names: Iterable[str], values: Mapping[str, Any]) -> TimeUnit | None:
    """The unit that a column's name states, or one of a file's attributes or small arrays."""
    said = [match[2] for name in names if (match := NAME_WITH_UNIT.fullmatch(name.lower()))]
    for value in (np.asarray(values[key]) for key in UNIT_KEYS if key in values):
        text = value.item() if value.size == 1 else ""
        said.append((text.decode(errors="replace") if isinstance(text, bytes) else str(text)).lower().replace("µ", "u"))
    return next((unit for text in said for unit, word in WORDS.items() if text in (unit, word, word[:-1])), None)


def recognised(path: Path, t: np.ndarray, x: np.ndarray, y: np.ndarray) -> TimeUnit:
    """Whole times are microseconds and fractional ones seconds, unless the first events show that they cannot be."""
    if not len(t):
        return "us"
    first, span, fractional = float(t.min()), float(t.max()) - float(t.min()), bool((t % 1).any())
    dated = next(
        (unit for unit, ticks in PER_SECOND.items() if UNIX_SECONDS[0] < first / ticks < UNIX_SECONDS[1]), None
    )
    if dated in ("us", "ns") or (dated and fractional):  # smaller whole numbers may also be a camera's own clock
        return dated
    usual: TimeUnit = "s" if fractional else "us"
    seconds = span / PER_SECOND[usual]
    if not seconds:
        return usual
    rate = len(t) / seconds
    pixel_hz = rate / (float(x.max()) + 1) / (float(y.max()) + 1)
    many = len(t) >= FEW_EVENTS
    # Times that are a thousand times too large all fall on whole milliseconds.
    coarse = not (as_microseconds(path, t - t.min(), usual) % 1000).any() or t.dtype == np.float32
    too_slow = many and seconds > 10 and pixel_hz < (DOUBTFUL_HZ if coarse else SLOWEST_HZ)
    too_fast = many and not fractional and (seconds < 0.005 or (rate > 5e6 and pixel_hz > FASTEST_HZ))
    if too_slow or too_fast or (fractional and seconds > 60 and rate < 10):
        raise SpikedetError(
            f"The unit of the times in {path} is not plain: as {WORDS[usual]}, {len(t):,} events would take "
            f"{seconds:,.6g} s. Give --time-unit s, ms, us or ns."
        )
    return usual


def as_microseconds(path: Path, t: np.ndarray, unit: TimeUnit) -> np.ndarray:
    factor = PER_SECOND["us"] / PER_SECOND[unit]
    if len(t) and not max(abs(float(t.min())), abs(float(t.max()))) * factor < LATEST_US / 2:
        raise SpikedetError(f"The times in {path} are too large to be {WORDS[unit]}. Give another --time-unit.")
    if t.dtype.kind == "f":
        return np.rint(t.astype(np.float64) * factor).astype(np.int64)
    return t.astype(np.int64) // 1000 if unit == "ns" else t.astype(np.int64) * int(factor)
