"""iniVation's AEDAT4."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from spikedet.spec.errors import SpikedetError
from spikedet.sw.events.recording import CUT_OFF, LATEST_US, Events, Recording, checked_size

MAGIC = b"#!AER-DAT4.0\r\n"
END_OF_FILE = "failed to fill whole buffer"  # how the library says it


def open_aedat4(path: Path) -> Recording:
    import aedat

    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(len(MAGIC) + 4)[len(MAGIC) :], "little")
    try:
        if header_bytes > path.stat().st_size:  # the library would ask for that much memory
            raise RuntimeError("its header is longer than the file")
        with _without_panics():
            streams = aedat.Decoder(path).id_to_stream()
    except RuntimeError as error:
        raise SpikedetError(f"{path} is damaged, or not AEDAT4 ({error}). Convert older versions with DV.") from error
    cameras = sorted(number for number, stream in streams.items() if stream["type"] == "events")
    if not cameras:
        raise SpikedetError(f"{path} has no stream of events. Record it with the camera's event output.")
    notes = [f"The file has {len(cameras)} streams of events. The first is read."] * (len(cameras) > 1)

    def read(since_us: int | None) -> Iterator[Events]:
        try:
            with _without_panics():
                for packet in aedat.Decoder(path):
                    if packet["stream_id"] == cameras[0]:
                        yield _checked(packet["events"])
        except RuntimeError as error:
            if str(error) != END_OF_FILE:
                raise SpikedetError(f"{path} is damaged ({error}). Copy or record it again.") from error
            if CUT_OFF not in notes:
                notes.append(CUT_OFF)

    camera = streams[cameras[0]]
    return Recording(path, "AEDAT4", read, checked_size(path, camera["width"], camera["height"]), notes)


def _checked(events: np.ndarray) -> Events:
    if (events["t"] >= LATEST_US).any():
        raise RuntimeError("a time is out of range")
    return Events(events["t"].astype(np.int64), events["x"], events["y"], events["on"])


@contextmanager
def _without_panics() -> Iterator[None]:
    """The library panics at a wrong offset, with an exception that is no `Exception` and cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise RuntimeError(error) from error
