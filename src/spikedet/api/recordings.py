"""What the verbs do differently for a model of events."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from spikedet.api.accelerator import Accelerator
from spikedet.report.results import EventWindow, Frame
from spikedet.sim.energy import MJ_PER_PJ
from spikedet.spec.events import EventInput
from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.validation import describe
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.events.formats import list_recordings, open_recording
from spikedet.sw.events.recording import Recording
from spikedet.sw.events.source import Window, recording_windows
from spikedet.sw.events.windows import window_ends
from spikedet.sw.host import Detections
from spikedet.sw.host.frames import to_frame, views
from spikedet.sw.host.inputs import all_frames, holds_frames, list_inputs, read_frames

SlicingChoice = Mapping[str, Any] | None
"""Any of `window_ms`, `slices` and `mask`, in place of the model's own."""


def resliced(host: Host, shape: tuple[int, ...], choice: SlicingChoice = None) -> Host:
    """`host` with the user's slicing, checked against the shape of the model's frames."""
    if host.events is None:
        if choice:
            raise SpikedetError(f"The model takes images, so it has no {next(iter(choice))}. Leave that out.")
        return host
    keys = host.events.model_dump() | dict(choice or {})
    try:
        if "window_ms" in keys:
            keys["window_us"] = np.rint(1000 * keys.pop("window_ms"))
        events = EventInput.model_validate(keys)
    except ValidationError as error:
        raise SpikedetError(f"That slicing cannot be: {describe(error)}.") from error
    if len(shape) != 3 or events.channels != shape[0]:
        raise SpikedetError(
            f"The model takes {shape[0]} channels, and {events.slices} slices through `{events.front_end}` give "
            f"{events.channels}. With counts, change the window and not the number of slices."
        )
    if host.preprocessing is None or host.preprocessing.resize != "native":
        raise SpikedetError("Events are never resized: a large sensor is cut into tiles. Leave --resize out.")
    return host.model_copy(update={"events": events})


def list_for(host: Host, inputs: File | Iterable[File]) -> list[Path]:
    """Files, with each folder replaced by the images or the recordings in it, whichever the model takes."""
    return list_inputs(inputs, list_recordings, "event recordings") if host.events else list_inputs(inputs)


@dataclasses.dataclass(frozen=True)
class Playback:
    """A recording, and the times at which it is looked at."""

    recording: Recording
    settings: EventInput
    step_us: int
    ends: list[int]

    @classmethod
    def of(cls, file: Path, settings: EventInput, step_ms: float | None = None) -> "Playback | None":
        """Nothing for a `.npy` of ready frames."""
        if holds_frames(file) and map_npy(file).ndim > 2:
            return None
        if step_ms is not None and not 0.001 <= step_ms <= 1e9:
            raise SpikedetError(f"The step is at least 0.001 ms, not {step_ms}.")
        recording, step_us = open_recording(file), round(1000 * step_ms) if step_ms else settings.window_us
        return cls(recording, settings, step_us, window_ends(recording, settings.window_us, step_us))

    def __iter__(self) -> Iterator[Window]:
        return recording_windows(self.recording, self.ends, self.settings)


def frames_for(host: Host, files: Iterable[Path], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Every frame that images, recordings and `.npy` files give a network."""
    if host.events is None:
        yield from all_frames(files, shape, host.preprocessing or Preprocessing())
        return
    for file in files:
        playback = Playback.of(file, host.events)
        yield from window_frames(host, playback, shape) if playback else read_frames(file, shape)


def window_frames(host: Host, windows: Iterable[Window], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    preprocessing = resliced(host, shape).preprocessing
    assert preprocessing is not None
    for window in windows:
        for view in views(window.pixels, shape[1], shape[2], preprocessing):
            yield to_frame(view.pixels, preprocessing)


def settle_window(accelerator: Accelerator, host: Host, name: str, window: Window, found: Detections) -> Frame:
    """The core's bill for a window, with the front end's beside it at the paper's prices."""
    assert host.events is not None
    work, prices = window.work, accelerator.prices
    macs = work.recurrent_macs + work.mask_macs
    picojoules = work.accumulates * prices.paper_accumulate.pj + macs * prices.paper_mac.pj
    described = EventWindow(
        time_us=window.time_us,
        events=int(window.counts.sum()),
        simulated=window.simulated,
        front_end=host.events.front_end,
        front_end_cost=vars(work) | {"energy_mj": picojoules * MJ_PER_PJ},
    )
    frame = accelerator.settle(f"{name} at {window.time_us / 1e6:.3f} s", found, host.names)
    return dataclasses.replace(frame, window=described)
