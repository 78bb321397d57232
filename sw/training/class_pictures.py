"""Frames and training pictures for classifiers, of images and of recordings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch

from spikedet.spec.host import Intensity, Preprocessing
from spikedet.support.alignment import round_up
from spikedet.sw.data import Sample
from spikedet.sw.events.labels import EventSample
from spikedet.sw.training.augment import Pictures, WholeFrame, warped
from spikedet.sw.training.events import CountCache, event_input
from spikedet.sw.training.framing import LARGEST_FRAME, Framing, choose_channels
from spikedet.sw.training.images import ImageCache
from spikedet.sw.training.recipes import Recipe

LARGEST_UNSTATED_SIZE = 128  # A CPU trains larger pictures too slowly.
GROWN_AT, GROWTH_STEP = (
    0.75,
    16,
)  # Pictures are full-sized at this share of the run. They grow in steps of pixels.


def class_framing(samples: Sequence[Sample], recipe: Recipe, intensity: Intensity) -> Framing:
    usual = math.ceil(np.median([min(sample.width, sample.height) for sample in samples]))
    size = recipe.size or min(round_up(usual, 32), LARGEST_UNSTATED_SIZE)
    shape = choose_channels(samples, recipe, intensity), size, size
    return Framing(shape, Preprocessing(resize="crop", intensity=intensity), size)


def recording_class_framing(samples: Sequence[EventSample], recipe: Recipe) -> Framing:
    """The frame holds a recording of the median size. Larger ones are cut into tiles, whose logits are summed."""
    events = event_input(samples, recipe).model_copy(update={"pads_counts": True})
    usual = np.median([(sample.height, sample.width) for sample in samples], axis=0)
    height, width = (min(round_up(math.ceil(side), 32), LARGEST_FRAME) for side in usual)
    preprocessing = Preprocessing(resize="native", pad_value=0, divisor=1.0)
    return Framing((events.channels, height, width), preprocessing, max(height, width), events)


class ClassPictures(Pictures):
    """Random parts of images, resized to the frame. They start smaller, which makes the early steps cheap."""

    def _load(self) -> tuple[Any, None]:
        return ImageCache(self.samples, self.framing), None

    def _count_pictures(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: int | WholeFrame) -> Any:
        number = key.number if isinstance(key, WholeFrame) else key
        rng, index = np.random.default_rng([self.recipe.seed, number]), self._leader(number)
        return self._pixels(rng, self.images[index], number // self.recipe.batch), self.samples[index].category

    @staticmethod
    def collate(pictures: Sequence[Any]) -> tuple[torch.Tensor, Any]:
        pixels, classes = zip(*pictures, strict=True)
        return torch.from_numpy(np.stack(pixels)), torch.tensor(classes)

    def _pixels(self, rng: np.random.Generator, image: np.ndarray, step: int) -> np.ndarray:
        recipe, extent, side = self.recipe, np.array(image.shape[1::-1]), self._side_at(step // self.steps_per_epoch)
        area, aspect = (
            rng.uniform((1 - recipe.zoom) ** 2, 1) * extent.prod(),
            math.exp(rng.uniform(-2, 2) * recipe.stretch),
        )
        part = np.minimum(np.sqrt([area * aspect, area / aspect]), extent)
        centre = part / 2 + rng.random(2) * (extent - part)
        linear = self._orientation(rng) * side / part
        pixels = warped(image, linear, side / 2 - linear @ centre, (side, side), self.interpolation, None)
        return self._disturbed(rng, self._recoloured(rng, pixels), geometry=True)

    def _side_at(self, epoch: int) -> int:
        grown = min(1, epoch / max(1, math.floor(GROWN_AT * self.recipe.epochs))) if self.recipe.epochs > 1 else 1
        share = self.recipe.first_side + (1 - self.recipe.first_side) * grown
        return max(32, GROWTH_STEP * round(share * self.side / GROWTH_STEP))


class RecordingClassPictures(ClassPictures):
    """Each window of a recording is a picture. It lies where a tile would, give or take a shift and a zoom."""

    samples: Sequence[EventSample]
    interpolation = cv2.INTER_NEAREST

    def _load(self) -> tuple[Any, None]:
        assert self.framing.events is not None
        window_us = self.framing.events.window_us
        self.samples = [
            replace(sample, time_us=sample.time_us - back * window_us)
            for sample in self.samples
            for back in reversed(range(max(1, round(sample.history_us / window_us))))
        ]
        return CountCache(self.samples, self.framing.events), None

    def _pixels(self, rng: np.random.Generator, image: np.ndarray, step: int) -> np.ndarray:
        frame, extent = np.array(self.framing.shape[:0:-1]), np.array(image.shape[1::-1])
        linear = self._orientation(rng) * self._zoom(rng)
        covered = np.abs(linear) @ extent
        corner = (
            rng.random(2) * np.minimum(frame - covered, 0) + rng.uniform(-1, 1, 2) * self.recipe.translate * covered
        )
        shift = corner + covered / 2 - linear @ extent / 2
        counts = warped(image, linear, shift, frame, self.interpolation, 0)
        if rng.random() < self.recipe.flip:  # Playing backwards reverses the slices and swaps the polarities.
            counts = np.ascontiguousarray(counts[..., ::-1])
        places = np.flatnonzero(counts)
        counts.flat[places] = rng.binomial(counts.flat[places], 1 - self.recipe.thinning * rng.random())
        return self._disturbed(rng, counts)
