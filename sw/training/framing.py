"""How a dataset is presented to a network: its channels, native resolution or resized, and whole or in crops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikedet.spec.events import POLARITIES, EventInput
from spikedet.spec.host import Intensity, Preprocessing
from spikedet.support.alignment import round_up
from spikedet.sw.data import Sample, read_image
from spikedet.sw.tasks.detection.boxes import area
from spikedet.sw.training.recipes import Recipe

USUAL_FRAME, LARGEST_FRAME = 320, 640
SMALL_OBJECT = 16  # pixels: two cells of the finest stride
IMAGES_CHECKED_FOR_COLOUR = 32


@dataclass(frozen=True)
class Framing:
    shape: tuple[int, int, int]  # channels, height and width of the exported frame
    preprocessing: Preprocessing
    side: int  # of a training picture
    events: EventInput | None = None

    @property
    def picture_channels(self) -> int:
        """A training picture of a recording has the channels that the front end takes, not those that it gives."""
        return POLARITIES * self.events.slices if self.events else self.shape[0]

    @property
    def native(self) -> bool:
        return self.preprocessing.resize == "native"

    @property
    def cropped(self) -> bool:
        return self.native or self.side < max(self.shape[1:])


def choose_framing(samples: Sequence[Sample], recipe: Recipe, intensity: Intensity | None = None) -> Framing:
    intensity = intensity or Intensity()
    framing = _fitted_framing(samples, recipe, choose_channels(samples, recipe, intensity))
    return replace(framing, preprocessing=framing.preprocessing.model_copy(update={"intensity": intensity}))


def choose_channels(samples: Sequence[Sample], recipe: Recipe, intensity: Intensity) -> int:
    return recipe.channels or (3 if _has_colour(samples, intensity) else 1)


def _fitted_framing(samples: Sequence[Sample], recipe: Recipe, channels: int) -> Framing:
    """Settle what the recipe leaves open. Crops, native or else resized, suit data whose objects nearly all fit one."""
    if fits_a_crop(samples, recipe) if recipe.native is None else recipe.native:
        return native_framing(samples, recipe, channels)
    size = recipe.size or _size_that_shows_small_objects(samples)
    if recipe.native is None and fits_a_crop([resized(sample, size) for sample in samples], recipe):
        return Framing((channels, size, size), Preprocessing(), min(recipe.crop, size))
    size = recipe.size or USUAL_FRAME
    return Framing((channels, size, size), Preprocessing(), size)


def resized(sample: Sample, size: int) -> Sample:
    """The sample as it is once its longer side is `size`."""
    zoom = size / max(sample.width, sample.height)
    width, height = (max(1, round(side * zoom)) for side in (sample.width, sample.height))
    boxes = sample.boxes * np.tile([width / sample.width, height / sample.height], 2)
    return replace(sample, width=width, height=height, boxes=boxes)


def fits_a_crop(samples: Sequence[Sample], recipe: Recipe) -> bool:
    boxes = np.concatenate([sample.boxes for sample in samples])
    return bool(np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), 95) <= 0.75 * recipe.crop)


def native_framing(samples: Sequence[Sample], recipe: Recipe, channels: int) -> Framing:
    usual = np.percentile([(sample.height, sample.width) for sample in samples], 95, axis=0)
    height, width = (min(round_up(math.ceil(side), 32), max(LARGEST_FRAME, recipe.crop)) for side in usual)
    preprocessing = Preprocessing(resize="native", pad_value=0)  # black fires no spikes
    return Framing((channels, height, width), preprocessing, min(recipe.crop, max(height, width)))


def _size_that_shows_small_objects(samples: Sequence[Sample]) -> int:
    boxes = np.concatenate([sample.boxes / max(sample.width, sample.height) for sample in samples])
    small = np.percentile(np.sqrt(area(boxes)), 10)
    return min(max(round_up(math.ceil(SMALL_OBJECT / small), 32), USUAL_FRAME), LARGEST_FRAME)


def _has_colour(samples: Sequence[Sample], intensity: Intensity) -> bool:
    spread = samples[:: math.ceil(len(samples) / IMAGES_CHECKED_FOR_COLOUR)]
    # Grey pictures saved as colour JPEG differ by a level or two between channels.
    return any(np.ptp(read_image(sample.path, 3, intensity)[::2, ::2], axis=2).mean() > 2 for sample in spread)
