"""The weights that the core holds: int8, times a power of two for each output.

The compiler and training both round with this module, so weights that training has rounded compile exactly.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

WEIGHT_MIN, WEIGHT_MAX = -128, 127
NO_EXPONENT = 64  # This marks an output whose weights are all zero.
LEAST_EXPONENT = -1000  # Its inverse power still fits float64.


def weight_exponents(weights: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the least power of two at which each row of weights, one row for each output, rounds into int8."""
    largest = np.maximum(weights.max(axis=1) / (WEIGHT_MAX + 0.4), weights.min(axis=1) / (WEIGHT_MIN - 0.4))
    return np.where(largest > 0, np.frexp(largest)[1], NO_EXPONENT).astype(np.intp)


def round_to_int8(
    weights: NDArray[np.floating], least_exponents: ArrayLike = LEAST_EXPONENT
) -> tuple[NDArray[np.int8], NDArray[np.intp]]:
    """Return the nearest integers and each row's exponent, such that `weights ≈ integers · 2^exponent`."""
    exponents = np.maximum(weight_exponents(weights), least_exponents)
    return np.rint(weights * np.exp2(-exponents)[:, None]).astype(np.int8), exponents
