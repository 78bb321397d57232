"""The front end on the host: slices of counts in, the detector's frame and the work that it took out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from spikedet.spec.events import POLARITIES, EventInput, Synapses
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.aggregation import THRESHOLD, GatedNeurons, aggregate, eas_synapses, rails, split_weights

TIME_STEPS = 8  # of the spike trains that the detector is given

OnStep = Callable[[int, np.ndarray, np.ndarray, np.ndarray], None]
"""Hears each step's layer (0 is fine, 1 coarse), gates R and F, and spikes."""


@dataclass(frozen=True)
class Work:
    """Operations by the supplement's equations 1 and 2. Sigmoids are not counted."""

    accumulates: int = 0
    recurrent_macs: int = 0
    mask_macs: int = 0


def represent(settings: EventInput, counts: np.ndarray, on_step: OnStep = lambda *step: None) -> list[np.ndarray]:
    """The front end's maps before rounding, for counts of slices × polarities × height × width."""
    if len(settings.synapses) != settings.layers:
        raise SpikedetError(f"The model has no weights for its {settings.front_end} front end. Export it again.")
    layers = [
        GatedNeurons(
            _synapses(settings, synapses),
            _sigmoid,
            _fire,
            partial(on_step, number),
            _thresholds(settings, synapses, *counts.shape[2:]),
            settings.leak,
        )
        for number, synapses in enumerate(settings.synapses)
    ]
    return aggregate(settings, list(counts.astype(np.float32)), layers)


def to_pixels(settings: EventInput, counts: np.ndarray) -> tuple[np.ndarray, Work]:
    """What the detector is given in place of an image: height × width × channels, as uint8 unless it is `real`."""
    if not settings.layers:
        return as_picture(counts), Work()
    fired: list[list[int]] = [[] for _ in range(settings.layers)]
    maps = represent(settings, counts, lambda layer, r, f, spikes: fired[layer].append(int(np.count_nonzero(spikes))))
    levels = np.floor(np.stack(rails(settings, maps)) + 0.5).clip(0, 2**TIME_STEPS - 1)
    inputs = settings.layers * int(counts.sum()) + sum(sum(steps[:-1]) for steps in fired)  # no one reads the last
    area = counts[0, 0].size
    steps, (outputs, _, *taps) = sum(map(len, fired)), settings.kernel_shapes[0]
    # EAS has one gate, but its second convolutions read real values.
    eas_macs = POLARITIES + sum(map(math.prod, settings.kernel_shapes[1::2]))
    work = Work(
        accumulates=inputs * (POLARITIES if settings.leak else outputs) * math.prod(taps),
        recurrent_macs=steps * area * (eas_macs if settings.front_end == "eas" else 2 * POLARITIES),
        mask_macs=len(counts) * POLARITIES * area if settings.front_end == "sda-mtf" and settings.mask != "none" else 0,
    )
    return as_picture(np.stack(maps).astype(np.float32) if settings.real else levels.astype(np.uint8)), work


def as_picture(maps: np.ndarray) -> np.ndarray:
    """Maps × polarities × height × width as height × width × channels."""
    return maps.reshape(-1, *maps.shape[2:]).transpose(1, 2, 0)


def _synapses(settings: EventInput, synapses: Synapses) -> Callable[..., Sequence[np.ndarray]]:
    weights = split_weights(settings, np.array(synapses.kernel, np.float32), np.array(synapses.bias))
    if settings.front_end == "eas":
        return partial(eas_synapses, _convolve, weights)
    return lambda counts, spikes: np.split(_convolve([*counts, *(() if spikes is None else spikes)], *weights[0]), 3)


def _thresholds(settings: EventInput, synapses: Synapses, height: int, width: int) -> np.ndarray | float:
    if not (side := settings.threshold_side):
        return THRESHOLD
    if max(height, width) > side:
        raise SpikedetError(
            f"The model has learned a threshold for each of {side}×{side} pixels, and the sensor is {width}×{height}. "
            "Give recordings from the sensor that it was trained on."
        )
    return np.array(synapses.thresholds, np.float32).reshape(POLARITIES, side, side)[:, :height, :width]


def _convolve(planes: Sequence[np.ndarray], kernels: np.ndarray, biases: np.ndarray) -> np.ndarray:
    sums = np.empty((len(kernels), *planes[0].shape), np.float32)
    for total, row, bias in zip(sums, kernels, biases, strict=True):
        total[:] = bias
        for plane, kernel in zip(planes, row, strict=False):
            total += cv2.filter2D(plane, -1, kernel, borderType=cv2.BORDER_CONSTANT)
    return sums


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)  # cannot overflow


def _fire(excess: np.ndarray) -> np.ndarray:
    return (excess > 0).astype(np.float32)
