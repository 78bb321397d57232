"""Opening a recording in any of the formats."""

from collections.abc import Callable
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra
from spikedet.sw.data.layout import files_under
from spikedet.sw.events.formats import arrays, caltech, hdf5, prophesee
from spikedet.sw.events.recording import Recording


def _open_aedat4(path: Path) -> Recording:
    need_extra(f"Reading {path}", "events", "cramjam and FlatBuffers", "cramjam", "flatbuffers")
    from spikedet.sw.events.formats.aedat4 import open_aedat4

    return open_aedat4(path)


READERS: dict[str, Callable[[Path], Recording]] = {
    ".dat": prophesee.open_dat,
    ".raw": prophesee.open_raw,
    ".aedat4": _open_aedat4,
    ".aedat": _open_aedat4,
    ".bin": caltech.open_bin,
    ".h5": hdf5.open_hdf5,
    ".hdf5": hdf5.open_hdf5,
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
}
BOX_FILE_ENDING = "_bbox.npy"


def named_as_recording(path: Path) -> bool:
    return path.suffix.lower() in READERS


def list_recordings(folder: Path) -> list[Path]:
    return [path for path in files_under(folder, READERS) if not path.name.lower().endswith(BOX_FILE_ENDING)]


def open_recording(path: Path | str) -> Recording:
    """Reads the header only. The file's suffix tells its format."""
    path = Path(path)
    if not named_as_recording(path):
        raise SpikedetError(f"{path} is not an event recording. Those end in {', '.join(READERS)}.")
    try:
        if not path.stat().st_size:
            raise SpikedetError(f"{path} is empty. Copy or record it again.")
        return READERS[path.suffix.lower()](path)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror or error}.") from error
