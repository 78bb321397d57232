"""Training pictures: mosaics of crops or of resized images, flipped, zoomed and recoloured."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from spikedet.sw.data import Sample
from spikedet.sw.tasks.detection.boxes import area, intersection
from spikedet.sw.tasks.detection.loss import Targets
from spikedet.sw.training.crop_sampler import CropSampler
from spikedet.sw.training.framing import Framing, resized
from spikedet.sw.training.images import ImageCache
from spikedet.sw.training.rand_augment import erased, rand_augment
from spikedet.sw.training.recipes import Recipe

UNZOOMED_SHARE = 0.35  # of crops: interpolation smooths the speckle that the model will meet
PADDING_SHARE = 0.2  # how much of a crop may lie beyond its image


class Picture(NamedTuple):
    pixels: np.ndarray  # uint8, height × width × channels
    boxes: np.ndarray
    classes: np.ndarray


class WholeFrame(NamedTuple):
    """This asks for a picture as large as the exported frame, in place of a crop."""

    number: int


def transformed(boxes: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Apply a zoom, a flip or a quarter turn to boxes."""
    return np.sort(boxes.reshape(-1, 2, 2) @ linear.T, axis=1).reshape(-1, 4)


def with_mirrored_objects(picture: Picture, rng: np.random.Generator, share: float) -> Picture:
    """Copy-paste: some objects appear again, mirrored left to right. Boxes are copied whole, so only lone ones."""
    pixels, boxes, classes = picture.pixels.copy(), list(picture.boxes), list(picture.classes)
    width = pixels.shape[1]

    def touching(box: np.ndarray) -> int:
        return int(np.count_nonzero(area(intersection(np.array(boxes), box))))

    for index in np.flatnonzero(rng.random(len(boxes)) < share):
        mirrored = transformed(boxes[index], np.diag([-1, 1]))[0] + [width, 0, width, 0]
        if touching(boxes[index]) == 1 and not touching(mirrored):
            x1, y1, x2, y2 = mirrored.round().astype(int)
            pixels[y1:y2, x1:x2] = picture.pixels[:, ::-1][y1:y2, x1:x2]
            boxes.append(mirrored)
            classes.append(classes[index])
    return Picture(pixels, np.reshape(boxes, (-1, 4)), np.array(classes, np.int64))


def warped(
    image: np.ndarray, linear: np.ndarray, shift: np.ndarray, size: Any, interpolation: int, padding: int | None
) -> np.ndarray:
    """Move each point p to linear · p + shift, in a picture of this width and height. No `padding` repeats the edge."""
    between_pixel_centres = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    pixels = cv2.warpAffine(
        image,
        between_pixel_centres,
        [int(side) for side in size],
        flags=interpolation,
        borderMode=cv2.BORDER_REPLICATE if padding is None else cv2.BORDER_CONSTANT,
        borderValue=(padding or 0,) * 3,
    )
    return np.atleast_3d(pixels)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    """The order in which resized images lead a picture, so that an epoch shows each of them."""
    return np.random.default_rng([seed, epoch, 1]).permutation(count)


class Pictures(torch.utils.data.Dataset[Picture]):
    """An endless series of pictures. Each depends only on the seed and its number, so a resumed run sees the same."""

    interpolation = cv2.INTER_LINEAR

    def __init__(self, samples: Sequence[Sample], recipe: Recipe, framing: Framing) -> None:
        if framing.cropped and not framing.native:
            samples = [resized(sample, framing.shape[1]) for sample in samples]
        self.samples, self.recipe, self.framing = samples, recipe, framing
        self.side = framing.side
        self.images, self.sampler = self._load()
        self.steps_per_epoch = math.ceil(max(self._count_pictures(), recipe.least_epoch) / recipe.batch)

    def _count_pictures(self) -> int:
        """An epoch has a picture for each image or, of crops, as many pixels as the images have."""
        crops = math.ceil(sum(sample.width * sample.height for sample in self.samples) / self.side**2)
        return crops if self.framing.cropped else len(self.samples)

    def _leader(self, number: int) -> int:
        epoch, place = divmod(number, self.steps_per_epoch * self.recipe.batch)
        return _shuffled(len(self.samples), self.recipe.seed, epoch)[place % len(self.samples)]

    def _load(self) -> tuple[Any, CropSampler | None]:
        """Decode the samples, and make the sampler that chooses crops of them."""
        images = ImageCache(self.samples, self.framing)
        return images, CropSampler(self.samples, images.kept) if self.framing.cropped else None

    def __getitem__(self, number: int | WholeFrame) -> Picture:
        recipe = self.recipe
        if isinstance(number, WholeFrame):
            rng = np.random.default_rng([recipe.seed, number.number])
            return self._tile(rng, np.array(self.framing.shape[:0:-1]), None, None)
        rng = np.random.default_rng([recipe.seed, number])
        picture = self._composed(rng, number // (self.steps_per_epoch * recipe.batch), self._leader(number))
        return picture._replace(pixels=self._disturbed(rng, picture.pixels))

    def _disturbed(self, rng: np.random.Generator, pixels: np.ndarray, geometry: bool = False) -> np.ndarray:
        if self.framing.events:
            return erased(pixels, rng, self.recipe.erasing, brightest=0)
        return erased(rand_augment(pixels, rng, self.recipe.randaugment, geometry=geometry), rng, self.recipe.erasing)

    def _composed(self, rng: np.random.Generator, epoch: int, leader: int) -> Picture:
        recipe = self.recipe
        plain = epoch >= recipe.epochs - min(recipe.plain_epochs, recipe.epochs // 2)
        if plain or rng.random() >= recipe.mosaic:
            return self._tile(rng, np.array([self.side, self.side]), leader, None)
        picture = self._mosaic(rng, leader)
        if rng.random() >= recipe.mixup:
            return picture
        other, share = self._mosaic(rng, None), rng.beta(32, 32)
        return Picture(
            np.atleast_3d(cv2.addWeighted(picture.pixels, share, other.pixels, 1 - share, 0)),
            np.concatenate([picture.boxes, other.boxes]),
            np.concatenate([picture.classes, other.classes]),
        )

    @staticmethod
    def collate(pictures: Sequence[Picture]) -> tuple[torch.Tensor, Any]:
        """Stack pictures as uint8 pixels, batch × height × width × channels, and list their boxes."""
        pixels, boxes, classes = zip(*pictures, strict=True)
        images = np.repeat(np.arange(len(pictures)), [len(each) for each in classes])
        columns = np.concatenate(boxes, dtype=np.float32), np.concatenate(classes), images
        return torch.from_numpy(np.stack(pixels)), Targets(*map(torch.from_numpy, columns))

    def _mosaic(self, rng: np.random.Generator, leader: int | None) -> Picture:
        pixels = np.empty((self.side, self.side, self.framing.picture_channels), np.uint8)
        seam = (rng.uniform(0.25, 0.75, 2) * self.side).astype(int)
        boxes, classes = [], []
        for quarter, far in enumerate(np.array([(0, 0), (1, 0), (0, 1), (1, 1)])):
            start, size = seam * far, np.where(far, self.side - seam, seam)
            tile = self._tile(rng, size, leader if quarter == 0 else None, far)
            pixels[start[1] : start[1] + size[1], start[0] : start[0] + size[0]] = tile.pixels
            boxes.append(tile.boxes + np.tile(start, 2))
            classes.append(tile.classes)
        picture = Picture(pixels, np.concatenate(boxes), np.concatenate(classes))
        return with_mirrored_objects(picture, rng, self.recipe.copy_paste) if self.recipe.copy_paste else picture

    def _tile(self, rng: np.random.Generator, size: np.ndarray, leader: int | None, far: np.ndarray | None) -> Picture:
        """Cut out part of one image. In a mosaic, `far` says on which side of each seam it lies."""
        linear = self._orientation(rng)
        if self.sampler is not None:
            index, linear, shift = self._place_crop(rng, self.sampler, size, linear, whole=far is None)
        else:
            index = int(rng.integers(len(self.samples))) if leader is None else leader
            linear, shift = self._place_resized(rng, self.samples[index], size, linear, far)
        sample, image, shift = self.samples[index], self.images[index], shift.round()

        from_stored = linear * [sample.width / image.shape[1], sample.height / image.shape[0]]
        pixels = warped(image, from_stored, shift, size, self.interpolation, self.framing.preprocessing.pad_value)

        full = transformed(sample.boxes, linear) + np.tile(shift, 2)
        boxes = full.clip(0, np.tile(size, 2))
        sides = boxes[:, 2:] - boxes[:, :2]
        least_share = 0.25 if self.framing.cropped else 0.1
        kept = (sides > 2).all(1) & (sides.prod(1) > least_share * (full[:, 2:] - full[:, :2]).prod(1))
        return Picture(self._recoloured(rng, pixels), boxes[kept], sample.classes[kept])

    def _orientation(self, rng: np.random.Generator) -> np.ndarray:
        if not self.recipe.overhead:
            return np.diag([-1.0 if rng.random() < self.recipe.flip else 1.0, 1.0])
        return np.diag(rng.choice([-1.0, 1.0], 2))[rng.permutation(2)]

    def _zoom(self, rng: np.random.Generator) -> np.ndarray:
        stretch = math.exp(rng.uniform(-1, 1) * self.recipe.stretch)
        return (1 + rng.uniform(-1, 1) * self.recipe.zoom) * np.array([stretch, 1 / stretch])

    def _place_crop(
        self, rng: np.random.Generator, sampler: CropSampler, size: np.ndarray, linear: np.ndarray, whole: bool
    ) -> tuple[int, np.ndarray, np.ndarray]:
        zoom = np.ones(2) if rng.random() < UNZOOMED_SHARE else self._zoom(rng)
        anchor = sampler.pick(rng, math.inf if whole else size.mean() / zoom.mean())
        linear = linear * zoom
        sample = self.samples[anchor.image]
        box, image = transformed(np.array([anchor.box, [0, 0, sample.width, sample.height]]), linear)
        shift = -box[:2] + rng.random(2) * (size - (box[2:] - box[:2]))
        slack = size * PADDING_SHARE * rng.random(2)
        return anchor.image, linear, np.minimum(np.maximum(shift, size - slack - image[2:]), slack - image[:2])

    def _place_resized(
        self, rng: np.random.Generator, sample: Sample, size: np.ndarray, linear: np.ndarray, far: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        linear = linear * self._zoom(rng) * self.side / max(sample.width, sample.height)
        (image,) = transformed(np.array([0, 0, sample.width, sample.height]), linear)
        if far is not None:
            return linear, np.where(far, -image[:2], size - image[2:])  # a corner of the image touches the seams
        return linear, size * (0.5 + rng.uniform(-1, 1, 2) * self.recipe.translate) - (image[:2] + image[2:]) / 2

    def _recoloured(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        recipe = self.recipe
        limits = [recipe.hue, recipe.saturation, recipe.brightness, recipe.gamma]
        hue, saturation, brightness, gamma = rng.uniform(-1, 1, 4) * limits
        levels = np.arange(256)
        values = (255 * (levels / 255) ** math.exp(gamma) * (1 + brightness)).clip(0, 255).round()
        if pixels.shape[2] == 1 or not (hue or saturation):
            return np.atleast_3d(cv2.LUT(pixels, values.astype(np.uint8)))
        tables = np.dstack([(levels + 180 * hue).round() % 180, (levels * (1 + saturation)).clip(0, 255), values])
        recoloured = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), tables.astype(np.uint8))
        return cv2.cvtColor(recoloured, cv2.COLOR_HSV2RGB)
