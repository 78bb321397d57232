"""Sums of tensors with constant factors, kept as formulas so that every spelling of one sum looks the same."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikedet.compiler.spiking.tape import Shape, Value

Factors = NDArray[np.float64]
NOISE = 1e-6  # relative: what float32 constants leave of factors that cancel


def compact(values: ArrayLike) -> Factors:
    """With a length of 1 on each axis along which nothing changes."""
    array = np.asarray(values)
    for axis in range(array.ndim):
        if array.shape[axis] > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    return (array.reshape(()) if array.size == 1 else array).astype(np.float64)


def alike(first: ArrayLike, second: ArrayLike) -> bool:
    return np.allclose(first, second, rtol=NOISE, atol=0)


@dataclass(frozen=True, eq=False)
class Linear:
    """`constant + Σ factor · value`. The constant and the factors broadcast to `shape`."""

    shape: Shape
    terms: Mapping[Value, Factors]
    constant: Factors

    @classmethod
    def of(cls, tensor: Value | NDArray) -> Linear:
        if isinstance(tensor, Value):
            return cls(tensor.shape, {tensor: compact(1)}, compact(0))
        return cls(tensor.shape, {}, compact(tensor))

    def affine(self, gain: Factors | float = 1, offset: Factors | float = 0) -> Linear:
        terms = {value: compact(factor * gain) for value, factor in self.terms.items()}
        nonzero = {value: factor for value, factor in terms.items() if factor.any()}
        return Linear(self.shape, nonzero, compact(self.constant * gain + offset))

    def __add__(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for value, factor in other.terms.items():
            if value in terms and alike(terms[value], -factor):
                del terms[value]
            else:
                terms[value] = compact(terms.get(value, 0) + factor)
        return Linear(np.broadcast_shapes(self.shape, other.shape), terms, compact(self.constant + other.constant))

    def __sub__(self, other: Linear) -> Linear:
        return self + other.affine(-1)

    @property
    def single(self) -> tuple[Value, Factors] | None:
        """Its value and factor, if it has just one."""
        return next(iter(self.terms.items())) if len(self.terms) == 1 else None

    @property
    def plain(self) -> Value | None:
        """The value that it equals, if any."""
        value, factor = self.single or (None, 0)
        return (
            value if value and value.shape == self.shape and np.all(factor == 1) and not self.constant.any() else None
        )

    def multiple_of(self, other: Linear) -> Factors | None:
        """The factor by which its terms exceed the other's."""
        if self.terms.keys() != other.terms.keys():
            return None
        pivot = next((value for value, factor in other.terms.items() if factor.all()), None)
        ratio = None if pivot is None else compact(self.terms[pivot] / other.terms[pivot])
        if ratio is None or not all(alike(self.terms[value], ratio * other.terms[value]) for value in self.terms):
            return None
        return ratio
