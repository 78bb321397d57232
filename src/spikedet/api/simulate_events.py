"""`simulate_events`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.support.validation import validated
from spikedet.sw.data import load_dataset
from spikedet.sw.events.sensor import Sensor
from spikedet.sw.events.simulation import simulate_dataset
from spikedet.sw.overrides import stated_intensity

USUAL = Sensor()


def simulate_events(
    data: File,
    output: File,
    *,
    duration_ms: float = USUAL.duration_ms,
    speed: float = USUAL.speed,
    contrast: float = USUAL.contrast,
    mismatch: float = USUAL.mismatch,
    noise_hz: float = USUAL.noise_hz,
    blur: float = USUAL.blur,
    dark: float = USUAL.dark,
    seed: int = 0,
    intensity: Intensity | Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> int:
    """Move a dataset's images past a simulated sensor, into a dataset of recordings. Return the number of events.

    `intensity` says how images of over 8 bits, or of many bands, are read.
    """
    sensor = {key: value for key, value in locals().items() if key in Sensor.model_fields}
    camera = validated(Sensor, sensor, "That sensor cannot be")
    if seed < 0:
        raise SpikedetError(f"The seed is at least 0, not {seed}.")
    levels = stated_intensity(intensity)
    return simulate_dataset(load_dataset(data, decode=levels), Path(output), camera, levels, seed, progress)
