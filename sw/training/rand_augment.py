"""RandAugment (Cubuk et al., 2020) and random erasing (Zhong et al., 2020), on uint8 height × width × channels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

Operation = Callable[[Image.Image, float], Image.Image]  # The strength is from −1 to 1, and 0 changes least.

OPERATIONS_DRAWN, MAGNITUDE_DEVIATION, TOP_MAGNITUDE = 2, 0.5, 10
ERASED_AREA, ERASED_ASPECT = (0.02, 1 / 3), 0.3


def _enhancing(kind: Any) -> Operation:
    return lambda image, strength: kind(image).enhance(1 + 0.9 * strength)


def _warped(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor="gray")


COLOUR: list[Operation] = [
    lambda image, strength: ImageOps.autocontrast(image),
    lambda image, strength: ImageOps.equalize(image),
    lambda image, strength: ImageOps.posterize(image, 8 - round(4 * abs(strength))),
    lambda image, strength: ImageOps.solarize(image, round(256 * (1 - abs(strength)))),
    *map(_enhancing, (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness)),
]
GEOMETRY: list[Operation] = [
    lambda image, strength: image.rotate(30 * strength, Image.Resampling.BILINEAR, fillcolor="gray"),
    lambda image, strength: _warped(image, 1, 0.3 * strength, 0, 0, 1, 0),
    lambda image, strength: _warped(image, 1, 0, 0, 0.3 * strength, 1, 0),
    lambda image, strength: _warped(image, 1, 0, 0.45 * strength * image.width, 0, 1, 0),
    lambda image, strength: _warped(image, 1, 0, 0, 0, 1, 0.45 * strength * image.height),
]


def rand_augment(pixels: np.ndarray, rng: np.random.Generator, magnitude: float, *, geometry: bool) -> np.ndarray:
    """Draw two operations, and apply each half of the time. Without `geometry`, labels stay where they are."""
    if not magnitude:
        return pixels
    operations, image = (
        COLOUR + GEOMETRY * geometry,
        Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels),
    )
    for _ in range(rng.binomial(OPERATIONS_DRAWN, 0.5)):
        strength = min(max(rng.normal(magnitude, MAGNITUDE_DEVIATION) / TOP_MAGNITUDE, 0), 1)
        image = operations[rng.integers(len(operations))](image, strength if rng.random() < 0.5 else -strength)
    return np.atleast_3d(np.array(image))


def erased(pixels: np.ndarray, rng: np.random.Generator, share: float, brightest: int = 255) -> np.ndarray:
    """In this share of pictures, fill a rectangle with noise up to `brightest`."""
    if not share or rng.random() >= share:
        return pixels
    area, aspect = rng.uniform(*ERASED_AREA), ERASED_ASPECT ** rng.uniform(-1, 1)
    shares = math.sqrt(area * aspect), math.sqrt(area / aspect)
    height, width = (min(side, round(side * part)) for side, part in zip(pixels.shape, shares, strict=False))
    top, left = rng.integers(pixels.shape[0] - height + 1), rng.integers(pixels.shape[1] - width + 1)
    pixels = pixels.copy()
    pixels[top : top + height, left : left + width] = rng.integers(0, brightest + 1, (height, width, pixels.shape[2]))
    return pixels
