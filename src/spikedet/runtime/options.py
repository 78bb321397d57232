"""The options of a call as one value."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from spikedet.sim.energy import Prices
from spikedet.spec.host import Intensity, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.sw.options import HostOptions

if TYPE_CHECKING:
    from torch.nn import Module

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Options(HostOptions):
    """The host's options, and those that say how the model itself is run."""

    backend: str = "sim"
    port: str | None = None  # A board's serial port.
    waveform: File | None = None
    waveform_cycles: tuple[int, int] = (0, 10_000)
    energy_table: Prices | File | None = None
    size: tuple[int, int] | None = None  # The frame's height and width, where the model leaves them open.
    network: Module | None = None  # The module of a checkpoint of the user's own.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self.size)

    @property
    def files(self) -> list[object]:
        """The options that may name a file to read."""
        return [self.names, self.decoder, self.energy_table]


def check_size(size: object) -> None:
    if size is not None and not (isinstance(size, Sized) and len(size) == 2):
        raise SpikedetError(f"The size is a height and a width, as in size=(64, 64), and not {size!r}.")


def takes(*options: type | str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Let a verb's `**options` be these fields of `Options`, or groups of them, and show them in its signature."""
    names = [
        name
        for each in options
        for name in ([each] if isinstance(each, str) else (field.name for field in dataclasses.fields(each)))
    ]

    def decorate(verb: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        own, fields = inspect.signature(verb), inspect.signature(Options).parameters
        signature = own.replace(parameters=[*list(own.parameters.values())[:-1], *(fields[name] for name in names)])

        @functools.wraps(verb)
        def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            for key in keywords.keys() - signature.parameters.keys():
                raise TypeError(f"{verb.__name__}() has no option {key!r}. {_hint(key, signature.parameters)}".strip())
            signature.bind(*arguments, **keywords)
            return verb(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def _hint(key: str, known: Collection[str]) -> str:
    """Some of the command line's options go together in Python."""
    if "preprocessing" in known and key in Preprocessing.model_fields:
        return f"Give it as preprocessing={{{key!r}: ...}}."
    if "preprocessing" in known and key in Intensity.model_fields:
        return f"Give it as preprocessing={{'intensity': {{{key!r}: ...}}}}."
    if "slicing" in known and key in ("window_ms", "slices", "mask"):
        return f"Give it as slicing={{{key!r}: ...}}."
    if key in ("target", "calibrate", "window"):
        return "Give it to compile(), and use the program here."
    near = [name for name in known if name.startswith(key)] or difflib.get_close_matches(key, known)
    return f"Did you mean {near[0]!r}?" if near else ""
