"""Event recordings, played from start to end or looked at only where they have labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.formats import open_recording
from spikedet.sw.events.front_end import to_pixels
from spikedet.sw.events.labels import EventSample
from spikedet.sw.events.noise import corrupted
from spikedet.sw.events.recording import Recording
from spikedet.sw.events.windows import count_slices, window_ends, windows
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.source import EventSpan, Item, Shape, Source, tiled_item
from spikedet.sw.sources.tiles import Tile

DARKER, BRIGHTER = (40, 90, 255), (255, 255, 255)
FULL_COLOUR_EVENTS = 4


@dataclass(frozen=True, eq=False)
class _Events(Source):
    preprocessing: Preprocessing
    settings: EventInput
    options: HostOptions

    @property
    def host_work(self) -> str:
        return "counting events in slices"

    def _check(self, shape: Shape) -> None:
        settings = self.settings
        if len(shape) != 3 or settings.channels != shape[0]:
            raise SpikedetError(
                f"The model takes {shape[0]} channels, and {settings.slices} slices through `{settings.front_end}` "
                f"give {settings.channels}. With counts, change the window and not the number of slices."
            )
        if self.preprocessing.resize != "native":
            raise SpikedetError("Events are never resized: a large sensor is cut into tiles. Leave --resize out.")

    def _item(self, counts: np.ndarray, shape: Shape, time_us: int, simulated: bool, time_step: int = 0) -> Item:
        missing = [(0, max(0, side - given)) for side, given in zip(shape[1:], counts.shape[2:], strict=True)]
        padded = np.pad(counts, [(0, 0), (0, 0), *missing]) if self.settings.pads_counts else counts
        pixels, work = to_pixels(self.settings, padded)
        if self.settings.streaming and (pixels.shape[0] > shape[1] or pixels.shape[1] > shape[2]):
            raise SpikedetError(
                f"{self.name} is {pixels.shape[1]}×{pixels.shape[0]}, and the model takes {shape[2]}×{shape[1]}. "
                "A model with state cannot take a sensor in tiles. Give recordings of its own size."
            )
        span = EventSpan(time_us, int(counts.sum()), simulated, self.settings.front_end, vars(work))
        name, picture = f"{self.name} at {time_us / 1e6:.3f} s", partial(event_picture, counts)
        return tiled_item(name, pixels, shape, self.preprocessing, time_step=time_step, picture=picture, span=span)


@dataclass(frozen=True, eq=False)
class RecordingSource(_Events):
    """A recording gives an item every `step_ms`, or else one for each window."""

    path: Path

    @cached_property
    def recording(self) -> Recording:
        return open_recording(self.path, self.options.stated)

    @property
    def _step_us(self) -> int:
        return round(1000 * self.options.step_ms) if self.options.step_ms else self.settings.window_us

    @cached_property
    def _ends(self) -> list[int]:
        """This reads the recording through once, so that its faults show before any work is done."""
        ends = window_ends(self.recording, self.settings.window_us, self._step_us)
        if self.settings.streaming and len(ends) > 1:
            ends[-1] = ends[-2] + self._step_us  # Otherwise the last window would overlap the one before it.
        return ends

    def items(self, shape: Shape) -> Iterator[Item]:
        self._check(shape)
        for number, (end, counts) in enumerate(zip(self._ends, self._counts(), strict=True)):
            yield self._item(counts, shape, end, self.recording.simulated, number)

    def _counts(self) -> Iterator[np.ndarray]:
        spans = windows(self.recording, self._ends, self.settings.window_us)
        for end, events in zip(self._ends, spans, strict=True):
            yield count_slices(events, end, self.settings, self.recording.size)

    def count(self, shape: Shape) -> int:
        self._check(shape)
        return len(self._ends)

    @property
    def film(self) -> tuple[float, tuple[int, int]]:
        return self._step_us / 1000, self.recording.size


@dataclass(frozen=True, eq=False)
class WholeRecordingSource(RecordingSource):
    """A recording with one label, `split[first]`, is one item. The tiles of all its steps belong to that."""

    split: Sequence[EventSample]
    first: int

    @cached_property
    def recording(self) -> Recording:
        return open_recording(self.path, self.split[self.first].stated)

    def items(self, shape: Shape) -> Iterator[Item]:
        steps, work = super().items(shape), Counter[str]()
        opening = next(steps)
        assert opening.span

        def tiles() -> Iterator[Tile]:
            for step in chain([opening], steps):
                work.update(step.span.work if step.span else {})
                yield from step.tiles

        span = replace(opening.span, time_us=self._ends[-1], events=self.recording.summary.events, work=work)
        yield replace(
            opening, name=self.name, tiles=tiles(), tile_count=opening.tile_count * len(self._ends), span=span
        )

    def count(self, shape: Shape) -> int:
        self._check(shape)
        return 1

    def _counts(self) -> Iterator[np.ndarray]:
        noise, level = self.options.noise, self.options.noise_level
        for step, counts in enumerate(super()._counts()):
            seed = self.first + step * len(self.split)
            yield from corrupted([counts], self.split, self.settings, noise, level, seed) if noise else [counts]


@dataclass(frozen=True, eq=False)
class InstantsSource(_Events):
    """One recording's labelled instants. They stay together, since some formats can only be read from their start.

    They are `split[first:]` as far as `samples` go. Noise is drawn by that place, and from the split's other scenes.
    """

    split: Sequence[EventSample]
    first: int

    def items(self, shape: Shape) -> Iterator[Item]:
        samples, options = self.split[self.first : self.first + self.count(shape)], self.options
        stream = read_counts(samples, self.settings)
        if options.noise:
            stream = corrupted(stream, self.split, self.settings, options.noise, options.noise_level, self.first)
        for sample, counts in zip(samples, stream, strict=True):
            yield self._item(counts, shape, sample.time_us, sample.simulated)

    def count(self, shape: Shape) -> int:
        self._check(shape)
        return len(self.samples)


def event_picture(counts: np.ndarray) -> np.ndarray:
    """Draw slices in RGB: white where it grew brighter and blue where darker, with the newest events strongest."""
    weights = np.linspace(1, 0, len(counts), endpoint=False, dtype=np.float32)
    strength = np.sqrt(np.minimum(np.tensordot(weights, counts, 1) / FULL_COLOUR_EVENTS, 1))
    return np.tensordot(strength, np.array([DARKER, BRIGHTER]), (0, 0)).clip(0, 255).astype(np.uint8)
