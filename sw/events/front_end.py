"""The front end on the host: slices of counts in, the detector's frame and the work that it took out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from spikedet.spec.events import KERNEL_SHAPE, POLARITIES, EventInput, Synapses
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.aggregation import GatedNeurons, aggregate, rails

TIME_STEPS = 8  # of the spike trains that the detector is given
FAN_OUT = KERNEL_SHAPE[0] * KERNEL_SHAPE[2] * KERNEL_SHAPE[3]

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
        GatedNeurons(partial(_convolve, synapses), _sigmoid, _fire, partial(on_step, number))
        for number, synapses in enumerate(settings.synapses)
    ]
    return aggregate(settings, list(counts.astype(np.float32)), layers)


def to_pixels(settings: EventInput, counts: np.ndarray) -> tuple[np.ndarray, Work]:
    """What the detector is given in place of an image: uint8, height × width × channels."""
    if not settings.layers:
        return as_picture(counts), Work()
    fired: list[list[int]] = [[] for _ in range(settings.layers)]
    maps = represent(settings, counts, lambda layer, r, f, spikes: fired[layer].append(int(np.count_nonzero(spikes))))
    levels = np.floor(np.stack(rails(settings, maps)) + 0.5).clip(0, 2**TIME_STEPS - 1)
    inputs = settings.layers * int(counts.sum()) + sum(sum(steps[:-1]) for steps in fired)  # no one reads the last
    area = counts[0, 0].size
    work = Work(
        accumulates=inputs * FAN_OUT,
        recurrent_macs=sum(map(len, fired)) * 2 * POLARITIES * area,
        mask_macs=len(counts) * POLARITIES * area if settings.front_end == "sda-mtf" else 0,
    )
    return as_picture(levels.astype(np.uint8)), work


def as_picture(maps: np.ndarray) -> np.ndarray:
    """Maps × polarities × height × width as height × width × channels."""
    return maps.reshape(-1, *maps.shape[2:]).transpose(1, 2, 0)


def _convolve(synapses: Synapses, counts: np.ndarray, spikes: np.ndarray | None) -> list[np.ndarray]:
    planes = [*counts, *(() if spikes is None else spikes)]
    kernels = np.array(synapses.kernel, np.float32).reshape(KERNEL_SHAPE)
    sums = np.empty((len(kernels), *counts.shape[1:]), np.float32)
    for total, row, bias in zip(sums, kernels, synapses.bias, strict=True):
        total[:] = bias
        for plane, kernel in zip(planes, row, strict=False):
            total += cv2.filter2D(plane, -1, kernel, borderType=cv2.BORDER_CONSTANT)
    return np.split(sums, 3)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)  # cannot overflow


def _fire(excess: np.ndarray) -> np.ndarray:
    return (excess > 0).astype(np.float32)
