"""Event recordings and front ends, for scripts of your own. No PyTorch."""

from spikedet.spec.events import EventInput
from spikedet.sw.events.datasets import load_recordings
from spikedet.sw.events.formats import open_recording
from spikedet.sw.events.front_end import read_front_end, represent, to_pixels
from spikedet.sw.events.recording import Events, Recording
from spikedet.sw.events.sensor import Glide, Sensor, record
from spikedet.sw.events.windows import count_slices, window_ends, windows

__all__ = [
    "EventInput",
    "Events",
    "Glide",
    "Recording",
    "Sensor",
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
