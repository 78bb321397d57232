"""How 16-bit and float values, which may be decibels or missing, become 0 to 255."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spikedet.spec.host import Intensity, PixelScale
from spikedet.sw.data.images.raster import Band, Raster, UnreadableImage

# Files often mark missing pixels with −9999, −32768 or a huge number without saying so.
FILL_VALUES, HUGE = (-9999, -32767, -32768, -99999), 1e20
PLAINLY_NEGATIVE = -5  # an image scaled to ±1, or to unit variance, stays above this
LEAST_DECIBELS = -800  # 20 · log10 of the smallest float32
BORDER_SHARE = 0.2
WHITE_OVER_SEA = 10  # SSDD's images have a median of about 25 in 255
SPECKLE_PEAK = 5  # times its median; Rayleigh's 99.99th percentile is at 3.6
GRAIN, LEAST_SPECKLE, MOST_SPECKLE = 4, 10_000, 500_000  # pixels


@dataclass(frozen=True)
class Levels:
    band: Band  # with its scale settled
    missing: tuple[float, ...]
    black: float = 0.0  # these two are amplitudes
    white: float = 0.0
    gamma: float = 1.0
    fill: int = 0  # Missing pixels become this.

    def physical(self, stored: np.ndarray) -> np.ndarray:
        """The values as float64, with NaN where there is none."""
        with np.errstate(invalid="ignore"):
            values = (np.abs(stored) if stored.dtype.kind == "c" else stored).astype(np.float64)
        absent = (values < -HUGE) | ((values > HUGE) & (values < np.inf))
        for value in self.missing:
            absent |= values == value
        values[absent] = np.nan
        return values if (self.band.gain, self.band.offset) == (1, 0) else values * self.band.gain + self.band.offset

    def amplitude(self, values: np.ndarray) -> np.ndarray:
        if self.band.scale == "decibels":
            return np.exp(np.minimum(values, -LEAST_DECIBELS) * (np.log(10) / 20))
        return np.sqrt(np.maximum(values, 0)) if self.band.scale == "power" else values

    def to_8_bits(self, stored: np.ndarray) -> np.ndarray:
        return self._table[stored] if stored.dtype == np.uint16 else self._mapped(stored)

    @cached_property
    def _table(self) -> np.ndarray:
        return self._mapped(np.arange(2**16, dtype=np.uint16))

    def _mapped(self, stored: np.ndarray) -> np.ndarray:
        if self.white <= self.black:
            return np.zeros(stored.shape, np.uint8)
        values = self.physical(stored)
        return np.where(np.isnan(values), np.uint8(self.fill), self.stretched(values))

    def stretched(self, values: np.ndarray) -> np.ndarray:
        share = (np.fmin(np.fmax(self.amplitude(values), self.black), self.white) - self.black) / (
            self.white - self.black
        )
        return np.rint(255 * share**self.gamma).astype(np.uint8)


def needs_sample(intensity: Intensity) -> bool:
    return intensity.black is None or intensity.white is None


def choose_levels(raster: Raster, band: Band, sample: np.ndarray, intensity: Intensity) -> Levels:
    """Settle what `intensity` leaves open from the file's own word and from `sample`, an even grid of its pixels."""
    scale = intensity.scale
    if scale == "auto" and intensity.black is not None:
        band = Band("amplitude")  # the user's levels stretch the values as they are stored
    elif scale != "auto":
        band = replace(band, scale=scale)
    levels = Levels(band, (FILL_VALUES if sample.dtype.kind in "fi" else ()) + _stated(raster.nodata))
    values = _finite(levels.physical(sample))
    if band.scale == "auto":
        levels = replace(levels, band=replace(band, scale=_scale_of(raster, values)))
    if levels.band.scale == "decibels" and raster.nodata is None and _has_border_of_zeros(sample):
        levels = replace(levels, missing=(*levels.missing, 0))
        values = _finite(levels.physical(sample))
    low, high = np.percentile(values, [100 - intensity.percentile, intensity.percentile]) if values.size else (0, 0)
    stated = [low if intensity.black is None else intensity.black, high if intensity.white is None else intensity.white]
    black, white = levels.amplitude(np.array(stated, np.float64))
    saturated = not values.size or high >= values.max()
    if intensity.white is None and sample.shape[2] == 1 and not saturated:
        white = max(
            white,
            WHITE_OVER_SEA
            * _speckle_level(
                levels.amplitude(levels.physical(sample[:: 1 + sample.size // MOST_SPECKLE, :, 0])), white
            ),
        )
    black = min(black, 0) if intensity.black is None else black
    levels = replace(levels, black=black, white=white, gamma=intensity.gamma)
    if not (needs_sample(intensity) and values.size and white > black):
        return levels
    # Black would put an edge into the scene, which shifts the boxes of the objects beside it.
    return replace(levels, fill=round(levels.stretched(values[:: 1 + values.size // MOST_SPECKLE]).mean()))


def _speckle_level(amplitudes: np.ndarray, white: float) -> float:
    """The median of a radar scene whose ships are too few to reach its percentile, and zero for any other image.

    The percentile then lies in the speckle's own tail, and as the white level it would leave no ship brighter than the
    sea. Speckle is told by that tail, and by pixels that differ from their neighbours as much as from any others.
    """
    present = np.where(np.isfinite(amplitudes) & (amplitudes > 0), amplitudes, np.nan)
    values, steps = _finite(present), _finite(np.abs(present[:, GRAIN:] - present[:, :-GRAIN]))
    if steps.size < LEAST_SPECKLE:
        return 0
    lower, median, upper, tail = np.percentile(values, [25, 50, 75, 99])
    in_its_tail = 1.08 * tail < white < SPECKLE_PEAK * median
    return median if in_its_tail and np.median(steps) > 0.45 * (upper - lower) > 0 else 0


def _stated(nodata: float | None) -> tuple[float, ...]:
    return () if nodata is None else (nodata,)


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _scale_of(raster: Raster, values: np.ndarray) -> PixelScale:
    """Amplitudes are not negative, and calibrated decibels mostly are."""
    low, middle, high = np.percentile(values, [0.1, 50, 99.9]) if values.size else (0, 0, 0)
    if low > min(PLAINLY_NEGATIVE, -high / 20):
        return "amplitude"
    if middle < 0 and low >= LEAST_DECIBELS and high < -LEAST_DECIBELS / 10:
        return "decibels"
    raise UnreadableImage(
        raster.path,
        f"its values, from {low:g} to {high:g}, are neither plainly amplitudes nor plainly decibels. "
        "Give --pixel-scale amplitude or --pixel-scale decibels",
    )


def _has_border_of_zeros(sample: np.ndarray) -> bool:
    """Terrain correction fills the corners with zeros, which as decibels would be as bright as a ship."""
    rim = np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])
    return bool((rim == 0).mean() > BORDER_SHARE)
