"""Training on recordings: the front end's settings, pictures of counts, and starting from another model's weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from pydantic import ValidationError
from torch import Tensor

from spikedet.spec.events import MAX_WINDOW_US, POLARITIES, EventInput
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import describe
from spikedet.sw.events.datasets import read_counts
from spikedet.sw.events.front_end import as_picture
from spikedet.sw.events.labels import EventSample
from spikedet.sw.events.windows import SLIVER
from spikedet.sw.training import images
from spikedet.sw.training.array_store import ArrayStore
from spikedet.sw.training.augment import Pictures
from spikedet.sw.training.crop_sampler import CropSampler
from spikedet.sw.training.framing import Framing, fits_a_crop, native_framing
from spikedet.sw.training.recipes import Recipe

PAPER_WINDOW_MS = 240


def event_input(samples: Sequence[EventSample], recipe: Recipe) -> EventInput:
    """What the recipe leaves open is as in the papers, but the window is no longer than the recordings.

    A classifier's window holds a whole recording.
    """
    front_end = recipe.front_end or "counts"
    history_ms = max(1, math.ceil(max(sample.history_us for sample in samples) / 1000 - SLIVER))
    usual_ms = MAX_WINDOW_US // 1000 if recipe.task == "classify" else PAPER_WINDOW_MS
    fused = recipe.model_dump(include={"coarse_slices", "slots", "mask"}) if front_end == "sda-mtf" else {}
    try:
        return EventInput(
            front_end=front_end,
            window_us=round(1000 * (recipe.window_ms or min(usual_ms, history_ms))),
            slices=recipe.slices or (4 if front_end in ("counts", "eas") else 12),
            frames=recipe.frames,
            real=recipe.is_from_sda and recipe.stem != "spiking" and front_end != "counts",
            leak=recipe.leak if front_end.startswith("sda") else 0,
            simulated=any(sample.simulated for sample in samples),
            **fused,
        )
    except ValidationError as error:
        raise SpikedetError(f"That front end cannot be: {describe(error)}.") from error


def event_framing(samples: Sequence[EventSample], recipe: Recipe) -> Framing:
    """Counts are never resized. Pictures are crops, or whole frames where objects are too large for crops."""
    events = event_input(samples, recipe)
    framing = native_framing(samples, recipe, events.channels)
    crops = fits_a_crop(samples, recipe) if recipe.native is None else recipe.native
    if recipe.learned_thresholds:
        events = events.model_copy(update={"threshold_side": max(framing.shape[1:])})
    return replace(
        framing,
        preprocessing=framing.preprocessing.model_copy(update={"divisor": 1.0}),
        side=framing.side if crops else max(framing.shape[1:]),
        events=events,
    )


class CountCache:
    """Each sample's slices as height × width × channels. Those beyond the memory for images are read on each use."""

    def __init__(self, samples: Sequence[EventSample], slicing: EventInput) -> None:
        self.samples, self.slicing = samples, slicing
        sizes = np.cumsum([sample.width * sample.height * POLARITIES * slicing.slices for sample in samples])
        fitting = self.samples[: int(sizes.searchsorted(images.MEMORY_BYTES))]
        self.kept = ArrayStore()
        for counts in read_counts(fitting, slicing):
            self.kept.append(np.ascontiguousarray(as_picture(counts)))

    def __getitem__(self, index: int) -> np.ndarray:
        if index < len(self.kept):
            return self.kept[index]
        return as_picture(next(read_counts([self.samples[index]], self.slicing)))


class EventPictures(Pictures):
    """Recordings get the same crops, mosaics, flips and zooms as images, and every count stays a whole number."""

    samples: Sequence[EventSample]
    interpolation = cv2.INTER_NEAREST

    def _load(self) -> tuple[CountCache, CropSampler]:
        assert self.framing.events is not None
        counts = CountCache(self.samples, self.framing.events)
        newest = (np.maximum(*counts[index].transpose(2, 0, 1)[:2]) for index in range(len(self.samples)))
        return counts, CropSampler(self.samples, newest)

    def _place_crop(self, rng: np.random.Generator, sampler: CropSampler, *place: Any, **keys: Any) -> Any:
        index, linear, shift = super()._place_crop(rng, sampler, *place, **keys)
        return (index, np.eye(2), np.zeros(2)) if self.recipe.learned_thresholds else (index, linear, shift)

    def _recoloured(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        return pixels


def adapted(weights: Mapping[str, Tensor], fresh: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Fit the weights of a model of images, or of another front end, to the event detector that has `fresh`.

    A stem of another width reads every new channel as it read the sum of its old ones.
    """
    if not any(name.startswith("detector.") for name in weights):
        weights = {f"detector.{name}": tensor for name, tensor in weights.items()}
    result = {name: weights.get(name, tensor) for name, tensor in fresh.items() if name.startswith("front_end.")}
    result |= {name: tensor for name, tensor in weights.items() if name.startswith("detector.")}
    stem = next(name for name, tensor in fresh.items() if tensor.dim() == 4)
    if stem in result and result[stem].shape[1] != fresh[stem].shape[1]:
        result[stem] = result[stem].sum(1, keepdim=True).repeat(1, fresh[stem].shape[1], 1, 1)
    return result
