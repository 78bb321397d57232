"""Pictures in time, as a video or a GIF."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.support.guard import MARK

CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
# The guard's mark, in a block that players pass over: a GIF's comment and its trailer, a free box, and a JUNK chunk.
ENDINGS = {
    ".gif": b"\x21\xfe" + bytes([len(MARK)]) + MARK + b"\x00\x3b",
    ".mp4": (8 + len(MARK)).to_bytes(4, "big") + b"free" + MARK,
    ".avi": b"JUNK" + len(MARK).to_bytes(4, "little") + MARK + bytes(len(MARK) % 2),
}
GIF_PIXELS = 2**28  # in all, since the encoder takes every picture at once
QUICKEST_MS, SLOWEST_MS = 20, 1000  # for a picture; browsers do not honour shorter delays


def check_video(path: Path, pictures: int, size: tuple[int, int]) -> None:
    if path.suffix.lower() not in (".gif", *CODECS):
        raise SpikedetError(f"{path} is not named as a video. End it in .gif, {' or '.join(CODECS)}.")
    if path.suffix.lower() == ".gif" and pictures * size[0] * size[1] > GIF_PIXELS:
        raise SpikedetError(f"{pictures:,} pictures of {size[0]}×{size[1]} are too many for a GIF. Ask for a .mp4.")


@contextmanager
def video_stream(path: Path, step_ms: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that takes each RGB picture. It plays in real time, where a player can."""
    shown_ms = min(max(round(step_ms), QUICKEST_MS), SLOWEST_MS)
    codec = CODECS.get(path.suffix.lower())
    pictures: list[np.ndarray] = []
    writer, count = cv2.VideoWriter(), 0

    with replacing(path) as scratch:

        def add(picture: np.ndarray) -> None:
            nonlocal count
            picture, count = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), count + 1
            if codec is None:
                pictures.append(picture)
                return
            size = picture.shape[1::-1]
            if not writer.isOpened() and not writer.open(str(scratch), writer.fourcc(*codec), 1000 / shown_ms, size):
                raise SpikedetError(f"This OpenCV cannot write {path}. Ask for a .gif.")
            writer.write(picture)

        try:
            yield add
        finally:
            writer.release()
        if codec is None:
            animation = cv2.Animation()
            animation.frames, animation.durations = pictures, [shown_ms] * len(pictures)
            scratch.write_bytes(bytes(cv2.imencodeanimation(".gif", animation)[1])[:-1])
        elif not _is_whole(scratch, count):
            raise SpikedetError(f"Cannot write all of {path}. Choose another place or make room.")
        with scratch.open("ab") as file:
            file.write(ENDINGS[path.suffix.lower()])


def _is_whole(video: Path, pictures: int) -> bool:
    """OpenCV's writer does not report a full disk."""
    reader = cv2.VideoCapture(str(video))
    try:
        return sum(iter(reader.grab, False)) == pictures
    finally:
        reader.release()
