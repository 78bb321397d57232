"""Reading the text files that people write, in whatever way their editor saved them."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from spikedet.support.errors import SpikedetError

MAX_SETTINGS_BYTES = 2**20
UNDECODED = "\N{REPLACEMENT CHARACTER}"


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(None if limit is None else limit + 1)
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror}.") from error
    if limit is not None and len(content) > limit:
        raise SpikedetError(f"{path} is over {limit // 2**20} MiB, which is too much for this kind of file.")
    return content


def read_text(path: Path, limit: int | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends. Other encodings agree on ASCII: check names with `legible`."""
    return decoded(read_bytes(path, limit))


def decoded(content: bytes) -> str:
    return re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content), "replace"))


def legible(text: str) -> str:
    """A name from `read_text`, or a ValueError: which of the older encodings it is in cannot be known."""
    if UNDECODED in text:
        raise ValueError(f"{text[:60]!r} is not Unicode text; save the file as UTF-8")
    return text


def read_settings(path: Path, kind: str, example: str) -> dict[str, Any]:
    """A TOML file's keys, in lower case."""
    text = read_text(path, MAX_SETTINGS_BYTES)
    try:
        keys = tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise SpikedetError(
            f"{path} is not {kind}: {error}, in {line[:60]!r}. Write lines like {example}, with a point for decimals "
            "and # before a remark."
        ) from error
    if twice := [key for key, count in Counter(map(str.lower, keys)).items() if count > 1]:
        raise SpikedetError(f"{path} sets {twice[0]} twice, in different letter case. Keep one.")
    return {key.lower(): value for key, value in keys.items()}


def valid_text(thing: object) -> str:
    """A file's name need not be valid Unicode, but JSON and HTML must be."""
    return str(thing).encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Give a user's name for a layer, class or file without the control codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
