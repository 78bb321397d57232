"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spikedet.support.errors import SpikedetError

File = Path | str

SCRATCH_PREFIX = ".spikedet-partial-"  # hidden, so that what a hard kill leaves behind is never taken for an input


@contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """Yield a scratch path with the same suffix. The file or folder that the block makes there then becomes `path`."""
    place = Path(os.path.realpath(path))  # a symbolic link stays one
    scratch = place.parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if scratch.is_file():
                with scratch.open("ab") as file:
                    os.fsync(file.fileno())  # some file systems report a full disk only now
            with suppress(OSError):
                shutil.copymode(place, scratch)
            scratch.replace(place)
        finally:
            if scratch.is_dir():
                shutil.rmtree(scratch, ignore_errors=True)
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SpikedetError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place or make room."
        ) from error
