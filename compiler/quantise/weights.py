"""Rounds real weights to one or two int8 digits, with a power-of-two scale for each output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.graph import Indices, Reals
from spikedet.compiler.quantise.statistics import in_blocks
from spikedet.spec.weights import NO_EXPONENT, WEIGHT_MAX, WEIGHT_MIN, round_to_int8

EXACT = 1e-4  # This fraction of a level is more than float32 constants leave, and far less than rounding does.
DIGIT_BITS = 7  # Each further digit adds this many.
EXACT_IN_NEXT_DIGIT = 2**DIGIT_BITS * EXACT / 4  # The next digit magnifies what float32 leaves.
DAMPING = 0.01
MOST_SORTED = 2**18  # Layers with more weights have inputs enough to average their errors out.

Rounding = Callable[[Reals], Reals]


@dataclass(frozen=True)
class WeightPrecision:
    """Says how many int8 digits a link's weights may take. Each digit costs a pass over the input."""

    digits: int
    second_if_exact: bool = False  # A second digit is also taken if it leaves no error at all.


@dataclass(frozen=True, eq=False)
class Digit:
    """Stands for outputs × inputs of `weights · 2^exponents`. A second digit holds what the first one leaves."""

    weights: NDArray[np.int8]
    exponents: Indices

    @property
    def value(self) -> Reals:
        return np.exp2(self.exponents)[:, None] * self.weights.astype(float)


def to_digits(
    weights: Reals, finest: Indices, rounding: Rounding, precision: WeightPrecision
) -> tuple[list[Digit], NDArray[np.bool_]]:
    """Return the digits, and which outputs they hold exactly. `rounding` makes the last digit."""
    nearest, exponents = round_to_int8(weights, finest)
    scaled = weights * np.exp2(-exponents)[:, None]
    digits: list[Digit] = []
    exact = np.abs(scaled - nearest).max(axis=1) <= EXACT
    while not exact.all():
        lower = np.maximum(exponents - DIGIT_BITS, finest)
        left = np.where(exact[:, None], 0, scaled - nearest)
        if len(digits) + 1 >= precision.digits:
            one_more = precision.second_if_exact and not digits and _is_whole(left[~exact][:4] * 2**DIGIT_BITS).all()
            if not (one_more and _is_whole(left * np.exp2(exponents - lower)[:, None]).all()):
                nearest = np.where(exact[:, None], nearest, np.clip(rounding(scaled), WEIGHT_MIN, WEIGHT_MAX))
                break
        digits.append(_digit(nearest, exponents))
        scaled, exponents = left * np.exp2(exponents - lower)[:, None], lower
        nearest, exact = np.rint(scaled), _is_whole(scaled).all(axis=1)
    return [*digits, _digit(nearest, exponents)], exact


def _is_whole(values: Reals) -> NDArray[np.bool_]:
    return np.abs(values - np.rint(values)) <= EXACT_IN_NEXT_DIGIT


def _digit(weights: NDArray, exponents: Indices) -> Digit:
    """Make a digit with no factor of two left in its weights, so that sums stay small."""
    integers = weights.astype(np.int8)
    used = np.bitwise_or.reduce(integers, axis=1).astype(np.intp)
    spare = np.frexp(np.maximum(used & -used, 1))[1] - 1
    return Digit(integers >> spare.astype(np.int8)[:, None], np.where(used, exponents + spare, NO_EXPONENT))


def round_upwards(weights: Reals) -> Reals:
    """Round a constant up, so that a mean that is exactly halfway still fires."""
    return np.ceil(weights - EXACT_IN_NEXT_DIGIT)


def round_keeping_sum(weights: Reals) -> Reals:
    """Round to the nearest, but for the few weights that must go the other way to keep each output's sum.

    Inputs are never negative and neighbours are alike, so much of the error is that of the sum.
    """
    rounded = np.rint(weights)
    if weights.size > MOST_SORTED:
        return rounded
    left = weights - rounded
    missing = np.rint(left.sum(axis=1, keepdims=True))
    nearest_first = np.argsort(-left * np.sign(missing), axis=1)
    turned = np.zeros_like(rounded)
    np.put_along_axis(turned, nearest_first, np.sign(missing) * (np.arange(left.shape[1]) < np.abs(missing)), axis=1)
    return rounded + turned


def gptq_rounding(covariance: Reals, samples: int) -> Rounding:
    """Round one input's weights at a time, and let later inputs that move with it make up for the error.

    `covariance` is groups × blocks × inputs × inputs. The method is GPTQ's (Frantar et al. 2023), as LDLQ states it.
    """
    size = covariance.shape[-1]
    variances = np.maximum(np.einsum("gbii->gbi", covariance), 0)
    damping = variances * (DAMPING + size / samples) + variances.mean(axis=2, keepdims=True) * DAMPING + 1e-9
    backwards = (covariance + damping[..., None] * np.eye(size))[..., ::-1, ::-1]
    upper = np.linalg.cholesky(backwards)[..., ::-1, ::-1]
    feedback = np.ascontiguousarray((upper / np.einsum("gbii->gbi", upper)[:, :, None]).swapaxes(2, 3), np.float32)

    def rounding(weights: Reals) -> Reals:
        grouped = weights.reshape(len(covariance), -1, weights.shape[1])
        wanted = np.ascontiguousarray(in_blocks(grouped).swapaxes(2, 3), np.float32)
        errors = np.zeros_like(wanted)
        for column in range(size):
            carried = feedback[:, :, column, None, :column] @ errors[:, :, :column]
            rounded = np.clip(np.rint(wanted[:, :, column] + carried[:, :, 0]), WEIGHT_MIN, WEIGHT_MAX)
            errors[:, :, column] = wanted[:, :, column] - rounded
        return np.rint(wanted - errors).transpose(0, 3, 1, 2).reshape(len(weights), -1)[:, : weights.shape[1]]

    return rounding
