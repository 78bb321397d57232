"""What a user may state about the host's side: preprocessing, class names and a decoder of their own."""

import pkgutil
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import describe
from spikedet.sw.data.dataset import read_lines
from spikedet.sw.host.detector import Decoder

PreprocessingChoice = Preprocessing | Mapping[str, Any] | None
NamesChoice = Sequence[str] | Path | None


def restate(host: Host, preprocessing: PreprocessingChoice = None, names: NamesChoice = None) -> Host:
    """`host` with the given keys of its preprocessing changed, and with other names, from a list or a file."""
    if isinstance(preprocessing, Preprocessing):
        host = host.model_copy(update={"preprocessing": preprocessing})
    elif preprocessing:
        keys = (host.preprocessing or Preprocessing()).model_dump()
        intensity = keys["intensity"] | dict(preprocessing.get("intensity", {}))
        try:
            host = restate(host, Preprocessing.model_validate({**keys, **preprocessing, "intensity": intensity}))
        except ValidationError as error:
            raise SpikedetError(f"That preprocessing cannot be: {describe(error)}.") from error
    if names:
        listed = _read_names(Path(names)) if isinstance(names, Path | str) else names
        if host.head and host.names and len(listed) != len(host.names):
            raise SpikedetError(f"The model has {len(host.names)} classes, but {len(listed)} names were given.")
        host = host.model_copy(update={"names": tuple(listed)})
    return host


def _read_names(file: Path) -> list[str]:
    if file.suffix.lower() in (".yaml", ".yml"):
        from spikedet.sw.data.config import read_config

        return read_config(file).names
    return read_lines(file)


def load_decoder(decoder: Decoder | str | None) -> Decoder | None:
    """A function, or one named as `file.py:function` or `module:function`. Only the user ever names one."""
    if not isinstance(decoder, str):
        return decoder
    place, _, name = (f"{decoder}:decode" if decoder.endswith(".py") else decoder).rpartition(":")
    try:
        function = runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(decoder)
    except Exception as error:
        raise SpikedetError(
            f"Cannot load the decoder {decoder} ({error!r}). Name it as FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from error

    def guarded(outputs: Any) -> Any:
        try:
            return function(outputs)
        except Exception as error:
            shapes = ", ".join(f"{name!r} {values.shape}" for name, values in outputs.items())
            raise SpikedetError(
                f"The decoder {decoder} raised {error!r}. It was given the outputs {shapes}."
            ) from error

    return guarded
