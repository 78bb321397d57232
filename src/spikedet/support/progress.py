"""The one way in which long work says how far it is."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], object]
"""It is told what is being done, how much of that is done, and how much there is, if that is known."""


def no_progress(activity: str, done: float, total: float | None) -> None:
    pass
