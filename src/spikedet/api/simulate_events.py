"""`simulate_events`."""

from pathlib import Path
from typing import Any

from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.support.validation import validated
from spikedet.sw.data import load_dataset
from spikedet.sw.events.sensor import Sensor
from spikedet.sw.events.simulation import simulate_dataset


def simulate_events(data: File, output: File, *, seed: int = 0, progress: Progress = no_progress, **sensor: Any) -> int:
    """Move a dataset's images past a simulated sensor, into a dataset of recordings. Returns the number of events.

    `sensor` has any of `duration_ms`, `speed`, `contrast`, `mismatch`, `noise_hz`, `blur` and `dark`.
    """
    camera = validated(Sensor, sensor, "That sensor cannot be")
    if seed < 0:
        raise SpikedetError(f"The seed is at least 0, not {seed}.")
    dataset = load_dataset(data, decode=True)
    return simulate_dataset(dataset, Path(output), camera, seed, progress)
