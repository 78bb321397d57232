"""The mark by which spikedet knows the pictures that it drew, so that it never takes them for a user's images."""

import os
import struct
import zlib
from pathlib import Path

from spikedet.support.guard import MARK, TAIL_BYTES

END_BYTES = 12  # PNG's last chunk
TEXT = b"tEXtComment\0" + MARK
CHUNK = struct.pack(">I", len(TEXT) - 4) + TEXT + struct.pack(">I", zlib.crc32(TEXT))


def marked(png: bytes) -> bytes:
    return png[:-END_BYTES] + CHUNK + png[-END_BYTES:]


def is_drawing(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-TAIL_BYTES, os.SEEK_END)
            return CHUNK in file.read()
    except OSError:
        return False
