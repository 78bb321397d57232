"""The code of the graph's input: stated by the model's preprocessing, or told from calibration frames."""

from collections.abc import Iterator, Sequence

import numpy as np

from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Reals
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.scales import covering
from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError

PIXEL = 255
STEPS = (1, 1 / PIXEL, *(2.0**-bits for bits in range(1, 9)))
TOLERANCE = 2e-3  # of a step
HALF_PRECISION = 0.07  # of a pixel / 255 that has been through float16
REAL_HEADROOM = 2


def input_params(
    channels: int, preprocessing: Preprocessing | None, frames: Sequence[FeatureMap], converted: bool
) -> tuple[QuantParams, str]:
    """The code, and a few words on it."""
    levels = [_levels([frame.reshape(channels, -1)[c] for frame in frames]) for c in range(channels) if frames]
    if frames and preprocessing is None and not any(seen.any() for seen in levels):
        raise SpikedetError("the calibration frames are all zero, which tells nothing of the input. Give typical ones.")
    for params, words, tolerance in _lattices(channels, preprocessing, levels):
        if all(_holds(params, channel, seen, tolerance) for channel, seen in enumerate(levels)):
            return params, words
    if not frames:
        raise SpikedetError(
            "it does not state how its input is encoded. Give --calibrate with images or with a .npy of frames, or "
            "state it, as in --divisor 255."
        )
    low, high = min(0.0, *(seen[0] for seen in levels)), max(0.0, *(seen[-1] for seen in levels))
    room, bits = (
        (1.0, 8)
        if converted and len(frames[0].ravel()) * len(frames) > 1e5
        else (REAL_HEADROOM, 12 if converted else 16)
    )
    params = covering(np.full(channels, low * room), np.full(channels, high * room), 2**bits - 1, shared_zero=True)
    return params, f"real values from {low * room:.4g} to {high * room:.4g} in {bits} steps; others saturate"


def _levels(planes: list[FeatureMap]) -> Reals:
    return np.unique(np.concatenate([np.unique(plane) for plane in planes]))


def _holds(params: QuantParams, channel: int, levels: Reals, tolerance: float) -> bool:
    integers = levels / params.scale[channel] + params.zero_point[channel]
    nearest = np.clip(np.rint(integers), 0, params.qmax)
    return bool(np.abs(integers - nearest).max() <= tolerance)


def _lattices(
    channels: int, preprocessing: Preprocessing | None, levels: list[Reals]
) -> Iterator[tuple[QuantParams, str, float]]:
    """The evenly spaced values that the input may take, the likeliest first."""
    ones = np.ones(channels)
    if preprocessing is not None:
        if not {len(preprocessing.mean), len(preprocessing.std)} <= {1, channels}:
            raise SpikedetError(f"its input has {channels} channels. Give one mean and deviation, or one for each.")
        steps, zeros = (
            ones / preprocessing.divisor / preprocessing.std,
            ones * preprocessing.mean * preprocessing.divisor,
        )
        yield QuantParams.filling(steps, zeros, PIXEL), "8-bit pixels", TOLERANCE
    if not levels:
        return
    for bits in (8, 16):
        for scale in STEPS:
            for zero_point in (0, 2 ** (bits - 1)):
                params = QuantParams.filling(ones * scale, ones * zero_point, 2**bits - 1)
                words = f"{'signed ' if zero_point else ''}{bits}-bit integers" + (
                    f" ÷ {1 / scale:.0f}" if scale != 1 else ""
                )
                yield params, words, TOLERANCE
        if bits == 8 and all(len(seen) > 1 for seen in levels):
            low, high = np.array([(seen[0], seen[-1]) for seen in levels], float).T
            steps = (high - low) / PIXEL
            if all(len(seen) > PIXEL // 2 for seen in levels):
                yield (
                    QuantParams.filling(steps, -low / steps, PIXEL),
                    "8-bit pixels, scaled and shifted",
                    HALF_PRECISION,
                )
