"""An image in, its detections out, around any network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.images import read_image
from spikedet.sw.host import frames, head, seams
from spikedet.sw.host.boxes import Detections, area, clip, nms

Forward = Callable[[np.ndarray], Mapping[str, np.ndarray]]
"""One frame (float32, 1 × C × H × W) to the network's outputs by name, each with a batch axis of one."""

Decoder = Callable[[Mapping[str, np.ndarray]], tuple[np.ndarray, np.ndarray]]
"""One frame's outputs to boxes (n × 4: x1, y1, x2, y2 in the frame's pixels) and scores (n × classes), before NMS."""

DECODER_NMS_IOU = 0.5


@dataclass(frozen=True)
class Detector:
    forward: Forward
    shape: tuple[int, int, int]  # the frame's channels, height and width
    host: Host
    decoder: Decoder | None = None  # takes the place of `host.head`
    nms_iou: float | None = None  # takes the place of the head's own

    def __post_init__(self) -> None:
        if self.nms_iou is not None and not 0 < self.nms_iou <= 1:
            raise SpikedetError(f"The overlap for NMS is above 0 and at most 1, not {self.nms_iou}.")

    @property
    def preprocessing(self) -> Preprocessing:
        return self.host.preprocessing or Preprocessing()

    @property
    def decodes(self) -> bool:
        return self.decoder is not None or self.host.head is not None

    def read(self, path: Path | str) -> np.ndarray:
        return read_image(path, self.shape[0], self.preprocessing.intensity)

    def tile_count(self, height: int, width: int) -> int:
        """How many frames an image of this size takes."""
        if self.preprocessing.resize != "native":
            return 1
        sides = zip((height, width), self.shape[1:], strict=True)
        rows, columns = (frames.tile_starts(side, tile, self.preprocessing.overlap) for side, tile in sides)
        return len(rows) * len(columns)

    def detect(
        self,
        image: np.ndarray,
        confidence: float = 0.25,
        every_class: bool = False,
        on_tile: Callable[[float], None] = lambda share: None,
    ) -> Detections:
        """The objects in an image from `read`, in its pixels, the best first. `on_tile` hears the share done."""
        whole = np.array([0, 0, image.shape[1], image.shape[0]])
        tiles, regions, count = [], [], self.tile_count(*image.shape[:2])
        for view in frames.views(image, *self.shape[1:], self.preprocessing):
            found = self.detect_in_frame(frames.to_frame(view.pixels, self.preprocessing), confidence, every_class)
            boxes = clip(view.to_image(found.boxes), whole)
            tiles.append(Detections(boxes, found.scores, found.classes)[area(boxes) > 0])
            regions.append(view.region)
            on_tile(len(tiles) / count)
        return seams.merge(tiles, np.array(regions))

    def detect_in_frame(self, frame: np.ndarray, confidence: float = 0.25, every_class: bool = False) -> Detections:
        outputs = self.forward(frame)
        if self.decoder is not None:
            candidates = _choose(*_checked(self.decoder(outputs)), confidence, every_class)
            threshold = DECODER_NMS_IOU
        elif self.host.head is not None:
            candidates = head.decode(self.host.head, outputs, confidence, every_class)
            threshold = self.host.head.nms_iou
        else:
            return Detections.join()
        kept = nms(candidates, self.nms_iou or threshold)
        return Detections(clip(kept.boxes, np.array([0, 0, self.shape[-1], self.shape[-2]])), kept.scores, kept.classes)


def _checked(decoded: object) -> tuple[np.ndarray, np.ndarray]:
    parts = [np.asarray(part) for part in decoded] if isinstance(decoded, tuple | list) else []
    if len(parts) != 2 or parts[1].ndim != 2 or parts[0].shape != (len(parts[1]), 4):
        gave = " and ".join(str(part.shape) for part in parts[:4]) or type(decoded).__name__
        raise SpikedetError(
            f"A decoder returns two arrays, boxes (n, 4) and scores (n, classes); this one gave {gave}."
        )
    finite = np.isfinite(parts[0]).all(axis=1)
    return parts[0][finite].astype(np.float64), parts[1][finite]


def _choose(boxes: np.ndarray, scores: np.ndarray, confidence: float, every_class: bool) -> Detections:
    chosen = scores >= confidence
    if not every_class:
        chosen &= np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    rows, classes = np.nonzero(chosen)
    return Detections(boxes[rows], scores[chosen], classes)
