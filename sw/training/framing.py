"""How a dataset is presented to a network: its channels, and native resolution or resized."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikedet.spec.events import POLARITIES, EventInput
from spikedet.spec.host import Preprocessing
from spikedet.sw.data import Sample, read_image
from spikedet.sw.training.recipes import Recipe

LARGEST_NATIVE_FRAME = 640
IMAGES_CHECKED_FOR_COLOUR = 32


@dataclass(frozen=True)
class Framing:
    shape: tuple[int, int, int]  # channels, height and width of the exported frame
    preprocessing: Preprocessing
    side: int  # of a training picture
    events: EventInput | None = None

    @property
    def picture_channels(self) -> int:
        """Of a training picture, which for recordings is what the front end takes."""
        return POLARITIES * self.events.slices if self.events else self.shape[0]

    @property
    def native(self) -> bool:
        return self.preprocessing.resize == "native"


def choose_framing(samples: Sequence[Sample], recipe: Recipe) -> Framing:
    """Settle what the recipe leaves open. Native resolution suits data whose objects nearly all fit in a crop."""
    channels = recipe.channels or (3 if _has_colour(samples) else 1)
    if fits_a_crop(samples, recipe) if recipe.native is None else recipe.native:
        return native_framing(samples, recipe, channels)
    return Framing((channels, recipe.size, recipe.size), Preprocessing(), recipe.size)


def fits_a_crop(samples: Sequence[Sample], recipe: Recipe) -> bool:
    boxes = np.concatenate([sample.boxes for sample in samples])
    return bool(np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), 95) <= 0.75 * recipe.crop)


def native_framing(samples: Sequence[Sample], recipe: Recipe, channels: int) -> Framing:
    usual = np.percentile([(sample.height, sample.width) for sample in samples], 95, axis=0)
    height, width = (min(math.ceil(side / 32) * 32, max(LARGEST_NATIVE_FRAME, recipe.crop)) for side in usual)
    preprocessing = Preprocessing(resize="native", pad_value=0)  # black fires no spikes
    return Framing((channels, height, width), preprocessing, min(recipe.crop, max(height, width)))


def _has_colour(samples: Sequence[Sample]) -> bool:
    spread = samples[:: math.ceil(len(samples) / IMAGES_CHECKED_FOR_COLOUR)]
    # Grey pictures saved as colour JPEG differ by a level or two between channels.
    return any(np.ptp(read_image(sample.path)[::2, ::2], axis=2).mean() > 2 for sample in spread)
