"""The inputs of a run, checked before it starts and then fed to the accelerator one frame at a time."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spikedet.api.accelerator import Accelerator
from spikedet.api.common import valid_text
from spikedet.api.recordings import Playback, settle_window
from spikedet.report.results import Frame
from spikedet.report.video import check_video
from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress
from spikedet.sw.events.formats import named_as_recording
from spikedet.sw.host import Detector
from spikedet.sw.host.inputs import count_frames, holds_frames, image_shape, read_frames

Results = Iterator[tuple[Frame, np.ndarray | None]]  # each with its picture, if it has one


@dataclass
class Feed:
    accelerator: Accelerator
    detector: Detector
    confidence: float
    files: list[Path]
    playbacks: dict[Path, Playback]  # of the files that are recordings
    progress: Progress
    skipped: dict[str, str] = field(default_factory=dict)
    done: int = 0

    def __post_init__(self) -> None:
        self.total = sum(map(self._length, self.files))
        self.has_images = not self.detector.host.events and not all(map(holds_frames, self.files))
        if self.has_images:
            image_shape(self.accelerator.shape)
            self.accelerator.check_takes_images(self.detector.host)

    def results(self, draw_events: bool) -> Results:
        self._advance()
        for file in self.files:
            if file in self.playbacks:
                results = self._windows(self.playbacks[file], draw_events)
            else:
                results = self._frames(file) if holds_frames(file) else self._image(file)
            for result in results:
                yield result
                self.done += 1
                self._advance()
        if not self.done:
            raise SpikedetError("\n".join(self.skipped.values()))

    def _length(self, file: Path) -> int:
        if file in self.playbacks:
            return len(self.playbacks[file].ends)
        return count_frames(file, self.accelerator.shape) if holds_frames(file) else 1

    def _advance(self, share: float = 0) -> None:
        self.progress("Running", self.done + len(self.skipped) + share, self.total)

    def _image(self, file: Path) -> Results:
        try:
            image = self.detector.read(file)
        except SpikedetError as error:
            self.skipped[valid_text(file)] = valid_text(error)
            return
        found = self.detector.detect(image, self.confidence, on_tile=self._advance)
        yield self.accelerator.settle(str(file), found, self.detector.host.names), image

    def _frames(self, file: Path) -> Results:
        for number, frame in enumerate(read_frames(file, self.accelerator.shape)):
            found = self.detector.detect_in_frame(frame, self.confidence)
            yield self.accelerator.settle(f"{file}[{number}]", found, self.detector.host.names), None

    def _windows(self, playback: Playback, draw: bool) -> Results:
        for window in playback:
            found = self.detector.detect(window.pixels, self.confidence)
            frame = settle_window(self.accelerator, self.detector.host, str(window.path), window, found)
            yield frame, window.picture() if draw else None


def open_playbacks(
    files: list[Path], host: Host, step_ms: float | None, video: File | None, pictures: File | None
) -> dict[Path, Playback]:
    """The recordings among the files. Each is read through once, so that its faults show before any work is done."""
    if host.events is None:
        if video or step_ms or any(named_as_recording(file) and not holds_frames(file) for file in files):
            raise SpikedetError("This program takes images. For recordings and videos, train a model on recordings.")
        return {}
    if pictures:
        raise SpikedetError("A recording has many pictures. Ask for --video in place of --pictures.")
    playbacks = {file: playback for file in files if (playback := Playback.of(file, host.events, step_ms))}
    if host.events.simulated and not all(playback.recording.simulated for playback in playbacks.values()):
        logging.getLogger(__name__).warning("This model was trained on simulated events, which real ones differ from.")
    if video:
        if len(files) > 1 or not playbacks:
            raise SpikedetError("A video is of one recording. Give just one.")
        check_video(Path(video), len(playbacks[files[0]].ends), playbacks[files[0]].recording.size)
    return playbacks
