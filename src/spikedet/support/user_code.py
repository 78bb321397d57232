"""Loads a function or a class that the user names. A model's file never names one."""

import pkgutil
import runpy
from typing import Any

from spikedet.support.errors import SpikedetError


def load_named(reference: str, purpose: str, kind: str) -> Any:
    """`reference` is `file.py:name` or `module:name`."""
    place, _, name = reference.rpartition(":")
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(reference)
    except Exception as error:
        raise SpikedetError(
            f"Cannot load the {purpose} {reference} ({error!r}). Name it as FILE.py:{kind} or MODULE:{kind}."
        ) from error
