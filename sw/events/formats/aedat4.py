"""iniVation's AEDAT4: a header, then compressed packets of each stream. Both are FlatBuffers with a size in front.

The `aedat` library trusts their offsets, so that a damaged file ends the process.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cramjam
import numpy as np
from flatbuffers.number_types import Int32Flags, Int64Flags
from flatbuffers.table import Table

from spikedet.support.errors import SpikedetError
from spikedet.sw.events.recording import CUT_OFF, LATEST_US, Events, Recording, checked_size

MAGIC = b"#!AER-DAT4.0\r\n"
CODECS = {0: None, 1: cramjam.lz4, 2: cramjam.lz4, 3: cramjam.zstd, 4: cramjam.zstd}
PACKET = struct.Struct("<iI")  # its stream, and the bytes that follow
RECORD = np.dtype([("t", "<u8"), ("x", "<u2"), ("y", "<u2"), ("on", "u1"), ("padding", "V3")])
SLOTS = (4, 6, 8)  # where a FlatBuffers table lists its first fields
MAX_HEADER_BYTES, MAX_PACKET_BYTES = 2**24, 2**28
DAMAGE = (struct.error, cramjam.DecompressionError, ElementTree.ParseError, LookupError, TypeError, ValueError)


class _Header(NamedTuple):
    compression: int
    first_packet: int
    packets_end: int  # −1 if the recording was not closed
    streams: dict[int, dict[str | None, str | None]]  # each one's attributes


def open_aedat4(path: Path) -> Recording:
    try:
        header = _read_header(path)
    except DAMAGE as error:
        raise SpikedetError(f"{path} is damaged, or not AEDAT4. Convert older versions with DV.") from error
    cameras = sorted(number for number, keys in header.streams.items() if keys.get("typeIdentifier") == "EVTS")
    if not cameras:
        raise SpikedetError(f"{path} has no stream of events. Record it with the camera's event output.")
    notes = [f"The file has {len(cameras)} streams of events. The first is read."] * (len(cameras) > 1)

    def read(since_us: int | None) -> Iterator[Events]:
        try:
            yield from map(_events, _packets(path, header, cameras[0]))
        except EOFError:
            if CUT_OFF not in notes:
                notes.append(CUT_OFF)
        except DAMAGE as error:
            raise SpikedetError(f"{path} is damaged ({error}). Copy or record it again.") from error

    camera = header.streams[cameras[0]]
    return Recording(path, "AEDAT4", read, checked_size(path, camera.get("sizeX"), camera.get("sizeY")), notes)


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        magic, prefix = file.read(len(MAGIC)), file.read(4)
        if magic != MAGIC or (size := int.from_bytes(prefix, "little")) > MAX_HEADER_BYTES:
            raise ValueError("no header")
        table = _root(prefix + file.read(size))
    description = ElementTree.fromstring(table.String(table.Pos + table.Offset(SLOTS[2])))
    streams = {
        int(node.attrib["name"]): {entry.get("key"): entry.text for entry in node.iter("attr")}
        for node in description.iterfind("node[@name='outInfo']/node")
    }
    compression, end = table.GetSlot(SLOTS[0], 0, Int32Flags), table.GetSlot(SLOTS[1], -1, Int64Flags)
    return _Header(compression, len(MAGIC) + len(prefix) + size, end, streams)


def _root(content: bytes) -> Table:
    return Table(content, 4 + struct.unpack_from("<I", content, 4)[0])


def _packets(path: Path, header: _Header, stream: int) -> Iterator[bytes]:
    codec, room = CODECS[header.compression], np.empty(MAX_PACKET_BYTES, np.uint8)  # of which only used pages count
    with path.open("rb") as file:
        file.seek(header.first_packet)
        while file.tell() != header.packets_end and (start := file.read(PACKET.size)):
            if len(start) < PACKET.size:
                raise EOFError
            number, size = PACKET.unpack(start)
            if number not in header.streams or size > MAX_PACKET_BYTES:
                raise ValueError("a packet has an unknown stream or is over 256 MiB")
            if len(content := file.read(size)) < size:
                raise EOFError
            if number == stream:
                yield room[: codec.decompress_into(content, room)].tobytes() if codec else content


def _events(packet: bytes) -> Events:
    table = _root(packet)
    if packet[8:12] != b"EVTS":
        raise ValueError("a packet holds no events")
    field = table.Offset(SLOTS[0])
    records = (
        np.frombuffer(packet, RECORD, table.VectorLen(field), table.Vector(field)) if field else np.zeros(0, RECORD)
    )
    if (records["t"] >= LATEST_US).any():
        raise ValueError("a time is out of range")
    return Events(records["t"].astype(np.int64), records["x"], records["y"], records["on"] != 0)
