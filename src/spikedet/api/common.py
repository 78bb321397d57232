"""What several verbs share."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.files import File


def check_destinations(destinations: Iterable[File | None], sources: Iterable[object] = ()) -> None:
    """Refuse, before the work starts, to write over an input, over another output, or where no file can be."""
    named = [destination for destination in destinations if destination]
    overwrites = any(map(os.path.exists, named))  # else there is no need to go through a dataset's files
    taken = {_identity(file) for source in sources for file in _files_behind(source)} if overwrites else set()
    for destination in named:
        path = Path(os.path.realpath(destination))
        if _identity(path) in taken:
            raise SpikedetError(f"{destination} is also an input or another output. Choose another name.")
        if path.exists() and not path.is_file():
            raise SpikedetError(f"{destination} is a folder or a device. Name a file.")
        folder = next(parent for parent in path.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise SpikedetError(f"Cannot write {destination}: {folder} is not a folder that you may write in.")
        taken.add(_identity(path))


def _files_behind(source: object) -> list[File]:
    """An input with a model's external data, or the file of a decoder named as FILE.py:FUNCTION."""
    if not isinstance(source, File):
        return []
    if Path(source).suffix.lower() == ".onnx":
        from spikedet.compiler.onnx_file import data_files

        return [source, *data_files(source)]
    return [re.sub(r"(?<=\.py):\w+$", "", str(source))]


def _identity(file: File) -> object:
    """Equal for all the names of one file, such as those in another letter case on macOS and Windows."""
    try:
        status = Path(file).stat()
    except OSError:
        return os.path.realpath(file)
    return status.st_dev, status.st_ino


def valid_text(thing: object) -> str:
    """A file's name need not be valid Unicode, but JSON and HTML must be."""
    return str(thing).encode(errors="backslashreplace").decode()


def as_skipped(faults: Mapping[Path, str]) -> dict[str, str]:
    """The images that could not be read, and why, as results give them."""
    return {valid_text(path): valid_text(fault) for path, fault in faults.items()}


def model_kind(model: File) -> str:
    """`.spk`, `.onnx` or `.safetensors`."""
    path = Path(model)
    if not path.is_file():
        raise SpikedetError(
            f"There is no file {path}. Give a .spk program, a .onnx model or a .safetensors checkpoint."
        )
    if path.suffix.lower() not in (".spk", ".onnx", ".safetensors"):
        raise SpikedetError(f"{path} is not a .spk program, a .onnx model or a .safetensors checkpoint.")
    return path.suffix.lower()


def note_default_preprocessing(model: object) -> None:
    message = "%s does not state its preprocessing, so images are letterboxed, in RGB, and divided by 255."
    logging.getLogger(__name__).warning(message, model)
