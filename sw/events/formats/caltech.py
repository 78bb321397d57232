"""N-Caltech101 and N-MNIST: five bytes an event, with no header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spikedet.spec import isa
from spikedet.spec.image import is_raw_image
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.recording import CHUNK, CUT_OFF, Events, Recording

SIZES = {"N-MNIST": (34, 34), "N-Caltech101": (240, 180)}
RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("top", "u1"), ("low", ">u2")])
OVERFLOW_ROW, OVERFLOW_US = 240, 8192  # a record in this row is no event, but moves the later ones on


def open_bin(path: Path) -> Recording:
    with path.open("rb") as file:  # Any bytes would pass for events, and a program's raw memory has the same suffix.
        if is_raw_image(file.read(2 * isa.INSTRUCTION_BYTES)):
            raise SpikedetError(f"{path} is a program's raw memory, and no recording. Give the program's .spk file.")
    count, spare = divmod(path.stat().st_size, RECORD.itemsize)

    def read(since_us: int | None) -> Iterator[Events]:
        overflows = 0
        for start in range(0, count, CHUNK):
            records = np.fromfile(path, RECORD, min(CHUNK, count - start), offset=start * RECORD.itemsize)
            markers = records["y"] == OVERFLOW_ROW
            so_far = overflows + np.cumsum(markers)
            overflows = int(so_far[-1])
            times = ((records["top"] & 0x7F).astype(np.int64) << 16 | records["low"]) + so_far * OVERFLOW_US
            yield Events(times, records["x"], records["y"], records["top"] >> 7)[~markers]

    # Only the reach of the events tells the two apart.
    reach = np.max([(0, 0), *((chunk.x.max(), chunk.y.max()) for chunk in read(None) if len(chunk))], axis=0)
    fitting = (name for name, size in SIZES.items() if (reach < size).all())
    name = next(fitting, "ATIS")
    return Recording(path, name, read, SIZES.get(name), [CUT_OFF] * bool(spare), headerless=True)
