"""A model's description of its input and classes, with what the user states in its place."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.spec.host import Host, Intensity, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import validated
from spikedet.sw.data.dataset import read_lines
from spikedet.sw.options import HostOptions


def with_overrides(host: Host, options: HostOptions) -> Host:
    changes: dict[str, object] = {"task": options.task or host.task}
    if options.preprocessing:
        changes["preprocessing"] = _preprocessing(host.preprocessing or Preprocessing(), options.preprocessing)
    if options.names:
        changes["names"] = _names(host, options.names)
    if options.slicing:
        changes["events"] = _slicing(host.events, options.slicing)
    if host.events and host.events.streaming and options.step_ms:
        changes["events"] = _slicing(host.events, {**(options.slicing or {}), "window_ms": options.step_ms})
    return host.model_copy(update=changes)


def stated_intensity(stated: Intensity | Mapping[str, Any] | None) -> Intensity:
    return validated(Intensity, dict(stated or {}), "That intensity cannot be")


def _preprocessing(own: Preprocessing, stated: Preprocessing | Mapping[str, Any]) -> Preprocessing:
    if isinstance(stated, Preprocessing):
        return stated
    keys = own.model_dump()
    intensity = keys["intensity"] | dict(stated.get("intensity", {}))
    return validated(Preprocessing, {**keys, **stated, "intensity": intensity}, "That preprocessing cannot be")


def _names(host: Host, stated: Sequence[str] | Path) -> tuple[str, ...]:
    names = _read_names(Path(stated)) if isinstance(stated, Path | str) else stated
    if host.head and host.names and len(names) != len(host.names):
        raise SpikedetError(f"The model has {len(host.names)} classes, but {len(names)} names were given.")
    return tuple(names)


def _read_names(file: Path) -> list[str]:
    if file.suffix.lower() in (".yaml", ".yml"):
        from spikedet.sw.data.config import read_config

        return read_config(file).names
    return read_lines(file)


def _slicing(own: EventInput | None, stated: Mapping[str, Any]) -> EventInput:
    if own is None:
        raise SpikedetError(f"The model takes images, so it has no {next(iter(stated))}. Leave that out.")
    keys = own.model_dump() | dict(stated)
    if "window_ms" in keys:
        keys["window_us"] = np.rint(1000 * keys.pop("window_ms"))
    return validated(EventInput, keys, "That slicing cannot be")
