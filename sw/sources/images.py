"""Images, from files or in memory, and videos."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.images import Pixels, open_image, with_channels
from spikedet.sw.sources.frames import batch_text
from spikedet.sw.sources.source import Item, Shape, Source, tiled_item

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
USUAL_FRAME_RATE = 25  # It stands in where a video states none.


@dataclass(frozen=True, eq=False)
class _Pixels(Source):
    preprocessing: Preprocessing

    def count(self, shape: Shape) -> int:
        image_channels(shape)
        return 1

    @property
    def host_work(self) -> str:
        return "tiling" if self.preprocessing.resize == "native" else "resizing"


@dataclass(frozen=True, eq=False)
class ImageSource(_Pixels):
    image: Path | np.ndarray  # An array is uint8, and grey or RGB.

    def items(self, shape: Shape) -> Iterator[Item]:
        pixels: Pixels
        if isinstance(self.image, Path):
            pixels = open_image(self.image, image_channels(shape), self.preprocessing.intensity).held_if_small()
        else:
            pixels = with_channels(self.image, image_channels(shape))
        yield tiled_item(self.name, pixels, shape, self.preprocessing)

    @property
    def file(self) -> Path | None:
        return self.image if isinstance(self.image, Path) else None

    @property
    def still(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class VideoSource(_Pixels):
    path: Path

    def items(self, shape: Shape) -> Iterator[Item]:
        with self._opened() as video:
            for number in itertools.count():
                decoded, picture = video.read()
                if not decoded:
                    break
                pixels = with_channels(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), image_channels(shape))
                yield tiled_item(f"{self.name}[{number}]", pixels, shape, self.preprocessing, time_step=number)
            # Some containers state only a duration, so the stated count may be off by a second's pictures.
            stated = video.get(cv2.CAP_PROP_FRAME_COUNT)
            if not number or number < stated - _frame_rate(video):
                raise SpikedetError(
                    f"{self.path} is cut off or damaged: {number:,} of its {stated:,.0f} pictures can be decoded. "
                    "Copy it again, or save it anew with a video tool."
                )

    def count(self, shape: Shape) -> int:
        with self._opened() as video:
            return max(super().count(shape), int(video.get(cv2.CAP_PROP_FRAME_COUNT)))

    @property
    def film(self) -> tuple[float, tuple[int, int]]:
        with self._opened() as video:
            size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
            return 1000 / _frame_rate(video), size

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        # FFmpeg would take a relative name such as `tcp:1.mp4` for an address.
        video = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        try:
            if not video.isOpened():
                raise SpikedetError(f"Cannot read {self.path} as a video. Save it again as MP4 or AVI.")
            yield video
        finally:
            video.release()


def _frame_rate(video: cv2.VideoCapture) -> float:
    rate = video.get(cv2.CAP_PROP_FPS)
    return rate if rate > 0 else USUAL_FRAME_RATE


def image_channels(shape: Shape) -> int:
    if len(shape) != 3 or shape[0] not in (1, 3):
        raise SpikedetError(
            f"The model takes {batch_text(shape)}, which is not an image. Give it frames in a .npy file."
        )
    return shape[0]
