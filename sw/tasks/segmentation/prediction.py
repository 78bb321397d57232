"""The class of each pixel of one item, as users see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from spikedet.sw.tasks.task import Prediction

OPACITY = 0.55
# Steps of the golden ratio round OpenCV's 180 hues keep neighbouring class numbers far apart in colour.
_HUES = np.arange(256) * 0.618034 % 1 * 180
PALETTE = cv2.cvtColor(
    np.dstack([_HUES, 255 - 50 * (np.arange(256) % 3), [255] * 256]).astype(np.uint8), cv2.COLOR_HSV2RGB
)[0]


@dataclass(frozen=True, eq=False)
class Segments(Prediction):
    mask: np.ndarray  # uint8, height × width, at the item's own size
    name_of: Callable[[int], str]

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        """Each class that has pixels, with its share of them. The largest come first."""
        shares = cv2.calcHist([self.mask], [0], None, [256], [0, 256]).ravel().astype(float) / self.mask.size
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
        return [{"class": number, "label": self.name_of(number), "share": float(shares[number])} for number in present]

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def caption(self) -> str:
        return ", ".join(f"{each['label']} {each['share']:.0%}" for each in self.segments[:3])

    def rows(self) -> list[dict[str, str]]:
        return [{"Label": each["label"], "Pixels": f"{each['share']:.1%}"} for each in self.segments]

    def to_json(self) -> dict[str, Any]:
        return {"segments": self.segments}

    def draw(self, canvas: np.ndarray, zoom: float) -> None:
        mask = cv2.resize(self.mask, canvas.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        cv2.addWeighted(PALETTE[mask], OPACITY, canvas, 1 - OPACITY, 0, canvas)

    @property
    def class_map(self) -> np.ndarray:
        return self.mask
