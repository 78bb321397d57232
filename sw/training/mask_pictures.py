"""Frames and training pictures for segmenters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch

from spikedet.spec.host import Intensity, Preprocessing
from spikedet.sw.data import IGNORED, Sample
from spikedet.sw.training.array_store import ArrayStore
from spikedet.sw.training.augment import Pictures, WholeFrame, warped
from spikedet.sw.training.framing import LARGEST_FRAME, USUAL_FRAME, Framing, choose_channels, native_framing
from spikedet.sw.training.images import MEMORY_BYTES, ImageCache
from spikedet.sw.training.recipes import Recipe

DOMINANT_SHARE, CROP_TRIES = 0.75, 10  # A crop is drawn again while one class fills more of it than this.


def mask_framing(samples: Sequence[Sample], recipe: Recipe, intensity: Intensity) -> Framing:
    """Unless the recipe says otherwise, images keep their resolution if nearly all of them fit one frame."""
    channels = choose_channels(samples, recipe, intensity)
    fits = np.percentile([max(sample.width, sample.height) for sample in samples], 95) <= LARGEST_FRAME
    if fits and not recipe.size if recipe.native is None else recipe.native:
        framing = native_framing(samples, recipe, channels)
        return replace(framing, preprocessing=framing.preprocessing.model_copy(update={"intensity": intensity}))
    size = recipe.size or USUAL_FRAME
    return Framing((channels, size, size), Preprocessing(intensity=intensity), min(recipe.crop, size))


class MaskPictures(Pictures):
    """Zoomed and flipped crops, with their masks. What lies beyond an image is ignored."""

    def _load(self) -> tuple[Any, None]:
        self.masks = ArrayStore()
        for sample in self.samples:
            self.masks.append(sample.read_mask(), on_disk=self.masks.bytes_in_memory >= MEMORY_BYTES // 3)
        return ImageCache(self.samples, self.framing), None

    def __getitem__(self, key: int | WholeFrame) -> Any:
        number, size = (
            (key.number, self.framing.shape[:0:-1]) if isinstance(key, WholeFrame) else (key, [self.side] * 2)
        )
        rng, index, recipe = np.random.default_rng([self.recipe.seed, number]), self._leader(number), self.recipe
        sample, image, mask = self.samples[index], self.images[index], self.masks[index]
        extent = np.array([sample.width, sample.height])
        fitted = 1 if self.framing.native else self.framing.shape[1] / extent.max()
        linear = self._orientation(rng) * fitted * (1 - recipe.zoom) ** rng.uniform(-1, 1)
        covered = np.abs(linear) @ extent
        for _ in range(CROP_TRIES):
            # Crops may start beyond the image and are then moved in, so that its edges are not rarely seen.
            corner = rng.uniform(-0.25, 1.25, 2).clip(0, 1) * (size - covered)
            shift = corner + covered / 2 - linear @ extent / 2
            labels = warped(mask, linear * extent / mask.shape[::-1], shift, size, cv2.INTER_NEAREST, IGNORED)[..., 0]
            counts = np.bincount(labels[::4, ::4].ravel(), minlength=IGNORED)[:IGNORED]
            if counts.max() < DOMINANT_SHARE * counts.sum():
                break
        from_stored, padding = linear * extent / image.shape[1::-1], self.framing.preprocessing.pad_value
        pixels = self._recoloured(rng, warped(image, from_stored, shift, size, self.interpolation, padding))
        return self._disturbed(rng, pixels), labels

    @staticmethod
    def collate(pictures: Sequence[Any]) -> tuple[torch.Tensor, Any]:
        pixels, masks = zip(*pictures, strict=True)
        return torch.from_numpy(np.stack(pixels)), torch.from_numpy(np.stack(masks))
