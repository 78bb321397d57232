"""The options of a call as one value."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from spikedet.sim.energy import Prices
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

    @property
    def files(self) -> list[object]:
        """The options that may name a file to read."""
        return [self.names, self.decoder, self.energy_table]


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
            signature.bind(*arguments, **keywords)
            return verb(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate
