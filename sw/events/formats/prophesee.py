"""Prophesee's files: DAT, and `.raw` in the EVT2 or EVT3 encoding."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra
from spikedet.sw.events.recording import CHUNK, CUT_OFF, Events, Recording, Size, Unwrapper, checked_size, table_chunks

HEADER_BYTES = 2**16
HEADER_LINE = re.compile(rb"% ([^\x00-\x08\x0a-\x0c\x0e-\x1f]*)\n")
DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
DAT_CHANGE_TYPES = (0, 12)
TIME_HIGH = 8  # the kind of word, in both encodings
# Older `.raw` headers name only the camera's plugin.
PLUGIN_SIZES = {"gen3": (640, 480), "gen4": (1280, 720), "imx636": (1280, 720), "genx320": (320, 320)}


def _read_header(path: Path) -> tuple[dict[str, str], int, bytes]:
    """The `% key value` lines in lower case, where they end, and the two bytes after them."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    header: dict[str, str] = {}
    end = 0
    while "end" not in header and (line := HEADER_LINE.match(start, end)):
        key, _, value = line[1].decode(errors="replace").strip().lower().partition(" ")
        header[key], end = value.strip(), line.end()
    if "end" not in header and re.fullmatch(rb"% [ -~]*", start[end:]):
        raise SpikedetError(f"{path} is cut off inside its header. Copy or record it again.")
    return header, end, start[end : end + 2]


def _stated_size(path: Path, header: dict[str, str]) -> Size | None:
    keys = header | dict(re.findall(r"(\w+)=([^;]*)", header.get("format", "")))
    if "width" in keys and "height" in keys:
        return checked_size(path, keys["width"], keys["height"])
    if "geometry" in keys:
        return checked_size(path, *keys["geometry"].partition("x")[::2])
    return next((size for name, size in PLUGIN_SIZES.items() if name in keys.get("plugin_name", "")), None)


def open_dat(path: Path) -> Recording:
    header, start, kind = _read_header(path)
    if start and len(kind) == 2 and (kind[0] not in DAT_CHANGE_TYPES or kind[1] != DAT_RECORD.itemsize):
        raise SpikedetError(
            f"{path} holds records of type {kind[0]} and {kind[1]} bytes, not changes of brightness (type 0 or 12, "
            "8 bytes). Give the camera's _td.dat or _cd.dat file."
        )
    start += len(kind) if start else 0
    count, spare = divmod(path.stat().st_size - start, DAT_RECORD.itemsize)

    def rows(first: int, stop: int) -> Events:
        records = np.fromfile(path, DAT_RECORD, stop - first, offset=start + first * DAT_RECORD.itemsize)
        address = records["address"].copy()
        x, y = address.astype(np.uint16) & 0x3FFF, (address >> 14).astype(np.uint16) & 0x3FFF
        return Events(records["t"].astype(np.int64), x, y, (address >> 28).astype(np.uint8) & 1)

    def read(since_us: int | None) -> Iterator[Events]:
        unwrap = Unwrapper(32)
        return (replace(chunk, t=unwrap(chunk.t)) for chunk in table_chunks(rows, count, since_us))

    size, notes = _stated_size(path, header), [CUT_OFF] * bool(spare)
    return Recording(path, "DAT", read, size, notes, headerless=not start, simulated="simulated" in header)


def simulated_dat(events: Events, size: Size) -> bytes:
    """A DAT file whose header says that it is simulated. Times are below 2³² µs."""
    records = np.empty(len(events), DAT_RECORD)
    records["t"] = events.t
    records["address"] = events.x | events.y.astype(np.uint32) << 14 | events.p.astype(np.uint32) << 28
    header = f"% Simulated by spikedet\n% Version 2\n% Width {size[0]}\n% Height {size[1]}\n"
    return header.encode() + bytes([DAT_CHANGE_TYPES[0], DAT_RECORD.itemsize]) + records.tobytes()


def open_raw(path: Path) -> Recording:
    header, start, _ = _read_header(path)
    encoding = header.get("format", "").partition(";")[0] or f"evt{header.get('evt', '')}"
    encoding = encoding.removesuffix(".0").upper()
    if encoding not in ("EVT2", "EVT3"):
        stated = "no encoding" if encoding == "EVT" else f"the encoding {encoding[:20]}"
        raise SpikedetError(
            f"The header of {path} states {stated}. A .raw recording has the line `% evt 2.0` or `% evt 3.0`; "
            "convert others to DAT with the camera's tools."
        )
    if encoding == "EVT3":
        need_extra(f"Reading {path}", "events", "the evt3 decoder", "evt3")
    word_bytes, decode = (4, _evt2) if encoding == "EVT2" else (2, _evt3)

    def blocks() -> Iterator[bytes]:
        with path.open("rb") as file:
            file.seek(start)
            while block := file.read(CHUNK * word_bytes):
                yield block[: len(block) - len(block) % word_bytes]

    notes = [CUT_OFF] * bool((path.stat().st_size - start) % word_bytes)
    origin = _metavision_origin(blocks(), encoding)

    def read(since_us: int | None) -> Iterator[Events]:
        return (replace(chunk, t=chunk.t - origin) for chunk in decode(blocks()))

    return Recording(path, encoding, read, _stated_size(path, header), notes, stored_zero_us=-origin)


def _metavision_origin(blocks: Iterator[bytes], encoding: str) -> int:
    """Metavision, and so every label made with it, counts from the first time word: for EVT3, from one tick before."""
    kind, payload_bits, tick_us, early = ("<u4", 28, 64, 0) if encoding == "EVT2" else ("<u2", 12, 4096, 1)
    for block in blocks:
        words = np.frombuffer(block, kind)
        if len(marks := words[words >> payload_bits == TIME_HIGH]):
            return max(0, int(marks[0]) % 2**payload_bits - early) * tick_us
    return 0


def _evt2(blocks: Iterator[bytes]) -> Iterator[Events]:
    unwrap, high = Unwrapper(28), -1  # events before the first time word have no time
    for block in blocks:
        words = np.frombuffer(block, "<u4")
        kinds = words >> 28
        marks = np.flatnonzero(kinds == TIME_HIGH)
        highs = np.append(high, unwrap((words[marks] & 0xFFFFFFF).astype(np.int64)))
        high = int(highs[-1])
        times = np.repeat(highs, np.diff(marks, prepend=0, append=len(words)))
        kept = (kinds < 2) & (times >= 0)
        words = words[kept]
        yield Events(times[kept] << 6 | words >> 22 & 0x3F, words >> 11 & 0x7FF, words & 0x7FF, words >> 28)


def _evt3(blocks: Iterator[bytes]) -> Iterator[Events]:
    import evt3

    decoder = evt3.Decoder(sensor_width=2048, sensor_height=2048)
    unwrap = Unwrapper(24)  # the library misses a wrap that falls in a gap between time words
    for block in blocks:
        decoded = decoder.feed(block)
        yield Events(unwrap(decoded.t.astype(np.int64)), decoded.x, decoded.y, decoded.p)
