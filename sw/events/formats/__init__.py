"""Opening a recording in any of the formats."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra
from spikedet.sw.data.layout import files_under
from spikedet.sw.events.formats import arrays, caltech, hdf5, prophesee
from spikedet.sw.events.recording import UNSTATED, Recording, Stated, TimeUnit


def _open_aedat4(path: Path) -> Recording:
    need_extra(f"Reading {path}", "events", "cramjam and FlatBuffers", "cramjam", "flatbuffers")
    from spikedet.sw.events.formats.aedat4 import open_aedat4

    return open_aedat4(path)


CAMERA_READERS: dict[str, Callable[[Path], Recording]] = {
    ".dat": prophesee.open_dat,
    ".raw": prophesee.open_raw,
    ".aedat4": _open_aedat4,
    ".aedat": _open_aedat4,
    ".bin": caltech.open_bin,
}
ARRAY_READERS: dict[str, Callable[[Path, TimeUnit | None], Recording]] = {
    ".h5": hdf5.open_hdf5,
    ".hdf5": hdf5.open_hdf5,
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
}
SUFFIXES = (*CAMERA_READERS, *ARRAY_READERS)
BOX_FILE_ENDING = "_bbox.npy"


def named_as_recording(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def list_recordings(folder: Path) -> list[Path]:
    return [path for path in files_under(folder, SUFFIXES) if not path.name.lower().endswith(BOX_FILE_ENDING)]


def open_recording(path: Path | str, stated: Stated = UNSTATED) -> Recording:
    """Read the header and the first events only. The file's suffix tells its format."""
    path = Path(path)
    if not named_as_recording(path):
        raise SpikedetError(f"{path} is not an event recording. Those end in {', '.join(SUFFIXES)}.")
    try:
        if not path.stat().st_size:
            raise SpikedetError(f"{path} is empty. Copy or record it again.")
        suffix = path.suffix.lower()
        found = (
            CAMERA_READERS[suffix](path) if suffix in CAMERA_READERS else ARRAY_READERS[suffix](path, stated.time_unit)
        )
        return replace(found, stated_size=stated.sensor_size or found.stated_size)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror or error}.") from error
