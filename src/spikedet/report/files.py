"""Results as JSON and CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from spikedet.support.display import flatten
from spikedet.support.files import replacing, write_file
from spikedet.support.text import valid_text


def write_json(path: Path | str, content: Mapping[str, Any] | list[Any]) -> None:
    write_file(path, to_json(content, indent=1) + b"\n")


@contextmanager
def json_stream(path: Path | str, key: str, rest: Callable[[], Mapping[str, Any]]) -> Iterator[Callable[[Any], None]]:
    """Yield a function that adds to the list under `key`, which is never held in memory. `rest` gives other keys."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        opening = file.write(b"{" + to_json(key) + b":[\n")

        def add(item: Any) -> None:
            file.write((b",\n" if file.tell() > opening else b"") + to_json(item))

        yield add
        file.write(b"\n],\n" + to_json(rest())[1:] + b"\n")


def to_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(map(flatten, rows)):
        if number == 0:
            writer.writerow(row)
        writer.writerow(map(_cell, row.values()))
    return text.getvalue()


def write_csv(path: Path | str, rows: Iterable[Mapping[str, Any]]) -> None:
    write_file(path, to_csv(rows))


def as_skipped(faults: Mapping[Path, str]) -> dict[str, str]:
    """Give the images that could not be read, and why, as results hold them."""
    return {valid_text(path): valid_text(fault) for path, fault in faults.items()}


def _cell(value: Any) -> Any:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
