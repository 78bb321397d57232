"""Windows of events in the form that a `Detector` takes, from a whole recording or from labelled samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.support.errors import SpikedetError
from spikedet.sw.events import protocol
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.front_end import Work, to_pixels
from spikedet.sw.events.labels import EventSample
from spikedet.sw.events.noise import MAX_LEVEL, Noise, corrupted
from spikedet.sw.events.recording import Recording
from spikedet.sw.events.windows import count_slices, windows
from spikedet.sw.host import Detections, Detector, Scores
from spikedet.sw.host.score import COCO_DETECTIONS, SCORING_CONFIDENCE, mean_average_precision

Protocol = Literal["gen1", "none"]
DARKER, BRIGHTER = (40, 90, 255), (255, 255, 255)
FULL_COLOUR_EVENTS = 4


@dataclass(frozen=True, eq=False)
class Window:
    path: Path
    time_us: int
    counts: np.ndarray  # slices × polarities × height × width
    pixels: np.ndarray  # from the front end
    work: Work
    simulated: bool

    @classmethod
    def through(cls, settings: EventInput, path: Path, time_us: int, counts: np.ndarray, simulated: bool) -> "Window":
        return cls(path, time_us, counts, *to_pixels(settings, counts), simulated)

    def picture(self) -> np.ndarray:
        """RGB: white where it grew brighter and blue where darker, the newest events strongest."""
        weights = np.linspace(1, 0, len(self.counts), endpoint=False, dtype=np.float32)
        strength = np.sqrt(np.minimum(np.tensordot(weights, self.counts, 1) / FULL_COLOUR_EVENTS, 1))
        return np.tensordot(strength, np.array([DARKER, BRIGHTER]), (0, 0)).clip(0, 255).astype(np.uint8)


def recording_windows(recording: Recording, ends: Sequence[int], settings: EventInput) -> Iterator[Window]:
    for end, events in zip(ends, windows(recording, ends, settings.window_us), strict=True):
        counts = count_slices(events, end, settings, recording.size)
        yield Window.through(settings, recording.path, end, counts, recording.simulated)


def sample_windows(
    samples: Sequence[EventSample],
    settings: EventInput,
    noise: Noise | None = None,
    noise_level: float = 1.0,
    part: range | None = None,
) -> Iterator[Window]:
    """Of all samples or a part of them, which meets the same noise as it does among the others."""
    first, stop = (0, len(samples)) if part is None else (part.start, part.stop)
    clean = read_counts(samples[first:stop], settings)
    stream = corrupted(clean, samples, settings, noise, noise_level, first) if noise else clean
    for sample, counts in zip(samples[first:stop], stream, strict=True):
        yield Window.through(settings, sample.path, sample.time_us, counts, sample.simulated)


@dataclass(frozen=True)
class Benchmark:
    """The samples that are scored, and by what rules."""

    samples: Sequence[EventSample]
    protocol: Protocol
    noise: Noise | None = None
    noise_level: float = 1.0

    @classmethod
    def of(
        cls,
        samples: Sequence[EventSample],
        chosen: Protocol | None = None,
        noise: Noise | None = None,
        level: float = 1.0,
    ) -> "Benchmark":
        if chosen not in (None, *get_args(Protocol)) or noise not in (None, *get_args(Noise)):
            raise SpikedetError("The protocol is gen1 or none, and the noise is random, background or mixed.")
        if not 0 <= level <= MAX_LEVEL:
            raise SpikedetError(f"The noise level is 0 to {MAX_LEVEL} random events for each real one, not {level}.")
        chosen = chosen or ("gen1" if all(sample.gen1 for sample in samples) else "none")
        return cls(protocol.scored_samples(samples) if chosen == "gen1" else samples, chosen, noise, level)

    @property
    def conditions(self) -> dict[str, Any]:
        noise = {"noise": self.noise, "noise_level": self.noise_level} if self.noise else {}
        return {"protocol": self.protocol, "simulated": any(sample.simulated for sample in self.samples), **noise}

    def score(self, detector: Detector) -> Scores:
        return self.judge([found for _, found in self.detect(detector)])

    def detect(self, detector: Detector, part: range | None = None) -> Iterator[tuple[Window, Detections]]:
        """Predicts once at each sample's time."""
        assert detector.host.events is not None
        if not self.samples:
            raise SpikedetError(
                "Gen1's protocol leaves nothing to score: it skips the first 0.5 s, and boxes under 10 pixels a side "
                "or 30 across. To score every box, give --protocol none."
            )
        for window in sample_windows(self.samples, detector.host.events, self.noise, self.noise_level, part):
            yield window, detector.detect(window.pixels, SCORING_CONFIDENCE, every_class=True)

    def judge(self, found: list[Detections]) -> Scores:
        if self.protocol == "gen1":
            found = protocol.owned_detections(self.samples, found)
        return mean_average_precision(self.samples, found, COCO_DETECTIONS)
