"""A simulated event camera: a still image glides past pixels that report each change of log brightness."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from spikedet.sw.events.recording import Events

STEP_PIXELS = 1.0  # of motion between two renderings, between which log brightness is taken as linear
LEAST_CONTRAST = 0.02


class Sensor(BaseModel):
    """The camera and its motion. docs/events.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    duration_ms: float = Field(default=80, ge=1, le=10_000)
    speed: float = Field(default=100, ge=0, le=10_000)
    contrast: float = Field(default=0.2, ge=LEAST_CONTRAST, le=2)
    mismatch: float = Field(default=0.1, ge=0, le=1)
    noise_hz: float = Field(default=0.5, ge=0, le=100)
    blur: float = Field(default=1.0, ge=0, le=20)
    dark: float = Field(default=40, ge=1, le=1000)

    @property
    def duration_us(self) -> int:
        return round(self.duration_ms * 1000)


@dataclass(frozen=True)
class Glide:
    """A straight motion that ends with the image in its own place, so that its boxes hold at the last instant."""

    x: float  # pixels a second
    y: float

    @classmethod
    def draw(cls, sensor: Sensor, rng: np.random.Generator) -> "Glide":
        speed, heading = sensor.speed * rng.uniform(0.5, 1.5), rng.uniform(0, 2 * math.pi)
        return cls(speed * math.cos(heading), speed * math.sin(heading))


def record(image: np.ndarray, sensor: Sensor, glide: Glide, rng: np.random.Generator) -> Events:
    """The events of a grey image (height × width, 0 to 255), in order, from 0 to the sensor's duration."""
    height, width = image.shape
    scene = image.astype(np.float32)
    scene = np.log((cv2.GaussianBlur(scene, (0, 0), sensor.blur) if sensor.blur else scene) + np.float32(sensor.dark))
    spread = 1 + np.float32(sensor.mismatch) * rng.standard_normal(image.size, np.float32)
    thresholds = np.maximum(np.float32(sensor.contrast) * spread, np.float32(LEAST_CONTRAST))

    def levels(time_us: float) -> np.ndarray:
        """Each pixel's log brightness, in its own thresholds."""
        seconds = (time_us - sensor.duration_us) / 1e6
        shift = np.array([[1, 0, glide.x * seconds], [0, 1, glide.y * seconds]])
        return cv2.warpAffine(scene, shift, (width, height), borderMode=cv2.BORDER_REPLICATE).ravel() / thresholds

    steps = max(1, math.ceil(math.hypot(glide.x, glide.y) * sensor.duration_us / 1e6 / STEP_PIXELS))
    step_us = sensor.duration_us / steps
    before = levels(0)
    reference = before.copy()  # the level at each pixel's last event
    parts = []
    for step in range(steps):
        after = levels((step + 1) * step_us)
        pixels, shares, brighter = _crossings(before, after, reference)
        parts.append((pixels, (step + shares) * step_us, brighter))
        before = after

    noise = rng.poisson(sensor.noise_hz * image.size * sensor.duration_us / 1e6)
    parts.append(
        (rng.integers(image.size, size=noise), rng.random(noise) * sensor.duration_us, rng.random(noise) < 0.5)
    )
    pixels, times, brighter = map(np.concatenate, zip(*parts, strict=True))
    times = np.ceil(times).clip(1, sensor.duration_us).astype(np.int64)
    return Events.join([Events(times, pixels % width, pixels // width, brighter)[np.argsort(times)]])


def _crossings(before: np.ndarray, after: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pixel, share of the step and polarity of each event, and moves `reference` on."""
    moved = np.flatnonzero(np.abs(after - reference) >= 1)
    crossed = np.trunc(after[moved] - reference[moved])
    counts = np.abs(crossed).astype(np.int64)
    pixels, signs = np.repeat(moved, counts), np.repeat(np.sign(crossed), counts)
    ordinals = np.arange(len(pixels)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    rise = np.maximum(np.abs(after[pixels] - before[pixels]), 1e-6)
    shares = (ordinals + signs * (reference[pixels] - before[pixels])) / rise
    reference[moved] += crossed
    return pixels, shares.clip(0, 1), signs > 0
