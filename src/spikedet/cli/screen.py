"""Printing, and progress on standard error."""

import logging
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spikedet.support.progress import Progress
from spikedet.support.text import printable

QUIET_SECONDS = 10  # between lines of progress, where standard error is a file or a pipe
PIPE_COLUMNS = 120


def show(*things: object) -> None:
    """Rich's tables, and lines of plain text that are never read as markup."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else PIPE_COLUMNS)
    for thing in things:
        if isinstance(thing, str):
            print(printable(thing), flush=True)
        else:
            console.print(thing)


def show_written(*paths: Path | None) -> None:
    if any(paths):
        show(f"Wrote {', '.join(str(path) for path in paths if path)}.")


def show_next(*words: object, lead: str = "Next") -> None:
    """A command that can be pasted into a shell, whatever its files are called."""
    show(f"{lead}: spikedet {shlex.join(map(str, words))}")


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"note: {record.getMessage()}")


@contextmanager
def working() -> Iterator[Progress]:
    """Show the library's warnings, and yield a function that shows progress."""
    logger, notes = logging.getLogger("spikedet"), _Notes(logging.WARNING)
    logger.addHandler(notes)
    try:
        yield from _bar() if sys.stderr.isatty() else _lines()
    finally:
        logger.removeHandler(notes)


def _bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bars:
        bar = bars.add_task("Starting", total=None)

        def advance(task: str, done: float, total: float | None) -> None:
            if task != bars.tasks[0].description:
                bars.reset(bar, description=task)
            bars.update(bar, completed=done, total=total)

        yield advance


def _lines() -> Iterator[Progress]:
    last = time.monotonic()

    def advance(task: str, done: float, total: float | None) -> None:
        nonlocal last
        if not total or time.monotonic() - last > QUIET_SECONDS:
            last = time.monotonic()
            note(f"{task}: {done / total:.0%}" if total else task)

    yield advance
