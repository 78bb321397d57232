"""Event recordings and front ends, for scripts of your own. No PyTorch."""

from pathlib import Path

from spikedet.spec.events import EventInput
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.datasets import load_recordings
from spikedet.sw.events.formats import open_recording
from spikedet.sw.events.front_end import represent, to_pixels
from spikedet.sw.events.recording import Events, Recording, Stated
from spikedet.sw.events.sensor import Glide, Sensor, record
from spikedet.sw.events.windows import count_slices, window_ends, windows

__all__ = [
    "EventInput",
    "Events",
    "Glide",
    "Recording",
    "Sensor",
    "Stated",
    "count_slices",
    "load_recordings",
    "open_recording",
    "read_front_end",
    "record",
    "represent",
    "to_pixels",
    "window_ends",
    "windows",
]


def read_front_end(model: Path | str) -> EventInput:
    """Give the front end that travels in an ONNX model."""
    from spikedet.sim.float_model import FloatModel

    if settings := FloatModel(model).host.events:
        return settings
    raise SpikedetError(f"{model} takes images, not events. Train a model on recordings.")
