"""Files and folders in the user's cache that are made once, whole or not at all, however many processes want them."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing, write_file

CACHE_VARIABLE = "SPIKEDET_CACHE"


def cache_root() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("spikedet")).expanduser().absolute()


def _place(kind: str, inputs: object) -> Path:
    return cache_root() / kind / hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]


def cached_bytes(kind: str, inputs: object, make: Callable[[], bytes]) -> bytes:
    """What `make` returns for `inputs`. It is made again if the cache is damaged or cannot be written."""
    file, size = _place(kind, inputs), hashlib.sha256().digest_size
    with suppress(OSError):
        stored = file.read_bytes()
        if stored[:size] == hashlib.sha256(stored[size:]).digest():
            return stored[size:]
    content = make()
    with suppress(SpikedetError):
        write_file(file, hashlib.sha256(content).digest() + content)
    return content


def cached_folder(kind: str, inputs: object, fill: Callable[[Path], object]) -> Path:
    """The folder that `fill` makes from `inputs`, whose `repr` must hold all that the result depends on."""
    folder = _place(kind, inputs)
    # A mark in place of a rename, because an installed toolchain cannot be moved.
    complete = folder / ".complete"
    try:
        if complete.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(exist_ok=True)
                fill(folder)
                # The mark takes room, since some tools cut their files short on a full disk without a word.
                with replacing(complete) as mark:
                    mark.write_text(kind)
    except OSError as error:
        raise SpikedetError(
            f"Cannot fill the cache at {folder}: {error.strerror}. Make room, or set {CACHE_VARIABLE} to a new folder."
        ) from error
    return folder
