"""The interface between inputs of every kind and the loop that runs a network on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spikedet.spec.host import Preprocessing
from spikedet.sw.data import Sample
from spikedet.sw.data.dataset import Mistakes
from spikedet.sw.data.images import Pixels, UnreadableImage
from spikedet.sw.sources.tiles import Tile, count_tiles, cut_tiles

Shape = tuple[int, ...]  # of a frame, without its batch axis


class NothingReadable(Mistakes):
    """Every one of the inputs is damaged."""


@dataclass(frozen=True)
class EventSpan:
    """The stretch of a recording that an item comes from, and the work of its front end on the host."""

    time_us: int  # Its end, on the recording's own clock.
    events: int
    simulated: bool
    front_end: str
    work: Mapping[str, int]  # accumulates, recurrent_macs and mask_macs


@dataclass(frozen=True, eq=False)
class Item:
    """What gets one prediction: an image, a ready frame, or a span of a recording. Its tiles can be read once."""

    name: str
    size: tuple[int, ...]  # height and width
    tiles: Iterable[Tile]
    tile_count: int = 1
    picture: Callable[[], Pixels] | None = None  # It gives grey or RGB pixels of that size.
    span: EventSpan | None = None


def tiled_item(
    name: str,
    pixels: Pixels,
    shape: Shape,
    preprocessing: Preprocessing,
    *,
    time_step: int = 0,
    picture: Callable[[], Pixels] | None = None,
    span: EventSpan | None = None,
) -> Item:
    """Make an item of uint8 pixels, height × width × channels. Unless stated, they are its picture too."""
    size, tiles = pixels.shape[:2], cut_tiles(pixels, shape[1:], preprocessing, time_step)
    return Item(name, size, tiles, count_tiles(size, shape[1:], preprocessing), picture or (lambda: pixels), span)


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """One input, such as a file or an array. It only describes where its items are, so it can go to a worker."""

    name: str
    samples: Sequence[Sample] = field(default=(), kw_only=True)  # The labels of its items, if it is scored.

    @abstractmethod
    def items(self, shape: Shape) -> Iterator[Item]: ...

    def count(self, shape: Shape) -> int:
        """Count the items. That also checks as much as can be checked without reading them."""
        return 1

    @property
    def host_work(self) -> str | None:
        """What the host does to make its frames. It is None if they are ready."""
        return None

    @property
    def file(self) -> Path | None:
        """The file of a picture, under which it is skipped if it cannot be read."""
        return None

    @property
    def still(self) -> bool:
        """Whether it is one picture."""
        return False

    @property
    def film(self) -> tuple[float, tuple[int, int]] | None:
        """For pictures in time: the milliseconds from one to the next, and their width and height."""
        return None


@dataclass(frozen=True, eq=False)
class Inputs:
    """All the sources of one call, in order."""

    sources: Sequence[Source]
    files: Sequence[Path] = ()  # Every file behind them, labels included, which no output may replace.
    skipped: dict[Path, str] = field(default_factory=dict)  # Each image that could not be read, and why.

    @property
    def host_work(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source.host_work for source in self.sources if source.host_work))

    @property
    def readable(self) -> list[Source]:
        """The sources that have not been skipped."""
        return [source for source in self.sources if source.file not in self.skipped]

    def count(self, shape: Shape) -> int:
        return sum(source.count(shape) for source in self.sources)

    def items(self, shape: Shape) -> Iterator[Item]:
        """A damaged image costs only its own item, unless nothing at all can be read."""
        read = False
        for source in self.sources:
            try:
                for item in source.items(shape):
                    read = True
                    yield item
            except UnreadableImage as error:
                self.skipped[error.path] = str(error)
        if not read:
            raise NothingReadable(list(self.skipped.values()))
