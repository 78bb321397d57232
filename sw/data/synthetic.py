"""A made-up radar scene of ships off a coast, for the demo and for tests. It is no substitute for real data."""

import cv2
import numpy as np

SEA, LAND, SHIP = 22.0, 75.0, 420.0  # mean amplitudes, where 255 is white
BANDWIDTH = 0.3  # cycles a pixel that the radar resolves
CELL = 120  # pixels: each ship has a square of the sea to itself


def sar_scene(height: int = 352, width: int = 512, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A grey image (uint8, height × width) and its ships' boxes (n × 4)."""
    random = np.random.default_rng(seed)

    def texture(grain: float) -> np.ndarray:
        smooth = cv2.GaussianBlur(random.normal(size=(height, width)), (0, 0), grain)
        return smooth / smooth.std()

    y, x = np.mgrid[:height, :width]
    land = x / width + 1.3 * (1 - y / height) + 0.035 * texture(14) + 0.006 * texture(3) < 0.45
    amplitude = np.where(land, LAND * np.exp(0.45 * texture(2) + 0.25 * texture(9)), SEA * np.exp(0.1 * texture(25)))

    boxes = []
    for top in range(0, height - CELL * 3 // 4, CELL):
        for left in range(0, width - CELL * 3 // 4, CELL):
            if random.random() < 0.6 and not land[top : top + CELL, left : left + CELL].any():
                hull = _hull(np.array([left, top]) + random.uniform(0.3, 0.6, 2) * CELL, random)
                ship = cv2.fillPoly(np.zeros((height, width), np.uint8), [hull.round().astype(np.int32)], (1,))
                amplitude = np.where(ship, SHIP * np.exp(0.4 * texture(2)), amplitude)
                boxes.append([*hull.min(axis=0) - 1, *hull.max(axis=0) + 2])
    return _image(amplitude, random), np.array(boxes).reshape(-1, 4)


def _hull(centre: np.ndarray, random: np.random.Generator) -> np.ndarray:
    length, heading = random.uniform(24, 62), random.uniform(0, 2 * np.pi)
    outline = np.array([-0.5 - 0.4j, -0.3 - 0.5j, 0.25 - 0.5j, 0.5, 0.25 + 0.5j, -0.3 + 0.5j, -0.5 + 0.4j])
    turned = (outline.real * length + 1j * outline.imag * (4 + length / 9)) * np.exp(1j * heading)
    return centre + np.stack([turned.real, turned.imag], axis=1)


def _image(amplitude: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Echoes of random phase through a limited band, which gives speckle and the crosses around bright targets."""
    echoes = amplitude * np.exp(2j * np.pi * random.random(amplitude.shape))
    rows, columns = (np.abs(np.fft.fftfreq(side)) < BANDWIDTH for side in amplitude.shape)
    band = np.outer(rows, columns)
    return (np.abs(np.fft.ifft2(np.fft.fft2(echoes) * band)) / np.sqrt(band.mean())).clip(0, 255).astype(np.uint8)
