"""How a window of events becomes a frame. It is part of `Host`, so the learned weights travel with the model."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FrontEndName = Literal["counts", "sda", "sda-continuous", "sda-mtf", "eas"]
MaskName = Literal["spike", "sigmoid", "none"]
POLARITIES = 2  # darker, brighter
MAX_SLICES = 60
MAX_WINDOW_US = 60_000_000
KERNEL_SHAPE = (6, 4, 3, 3)  # from the counts and the last spikes, to R, F and the candidate; each in two polarities
EAS_KERNEL_SHAPES = ((4, 2, 5, 5), (4, 4, 5, 5)) * 2  # Two convolutions read the counts, and two the last spikes.


class Synapses(BaseModel):
    """The convolutions in front of one layer of gated neurons."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kernel: tuple[float, ...]  # Each is flattened, and they follow one another.
    bias: tuple[float, ...]
    thresholds: tuple[float, ...] = Field(default=(), exclude_if=lambda thresholds: not thresholds)


class EventInput(BaseModel):
    """The `window_us` up to and including a frame's time are cut into `slices`, newest first."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    front_end: FrontEndName = "counts"
    window_us: int = Field(default=240_000, ge=1, le=MAX_WINDOW_US)
    slices: int = Field(default=4, ge=1, le=MAX_SLICES)
    coarse_slices: int = Field(default=1, ge=1, le=MAX_SLICES)  # these three are for SDA-MTF
    slots: int = Field(default=1, ge=1, le=8)
    # A recording that is smaller than the frame is padded before the front end, as it is in training, and not after.
    pads_counts: bool = Field(default=False, exclude_if=lambda pads: not pads)
    mask: MaskName = "spike"
    # The slices are so many frames of a sequence, each of which passes the front end by itself.
    frames: int = Field(default=1, ge=1, le=MAX_SLICES, exclude_if=lambda frames: frames == 1)
    real: bool = Field(default=False, exclude_if=lambda real: not real)  # The result is not rounded to spikes.
    leak: float = Field(default=0, ge=0, le=1, exclude_if=lambda leak: not leak)  # Above 0, it replaces both gates.
    # Above 0, each polarity and pixel of a square of this side has a learned threshold.
    threshold_side: int = Field(default=0, ge=0, le=4096, exclude_if=lambda side: not side)
    synapses: tuple[Synapses, ...] = ()  # fine, then coarse; a checkpoint has them among its tensors instead
    simulated: bool = False  # trained on simulated events
    streaming: bool = False  # The model has state. Each event reaches it once, so the window follows the step.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.slices % self.frames:
            raise ValueError(f"{self.slices} slices do not divide into {self.frames} frames")
        if (slices := self.slices // self.frames) % self.coarse_slices:
            raise ValueError(f"{slices} slices do not divide into {self.coarse_slices} coarse slices")
        if len(self.synapses) not in (0, self.layers):
            raise ValueError(f"{self.front_end} has {self.layers} sets of synapses")
        shapes = self.kernel_shapes
        sizes = sum(map(math.prod, shapes)), sum(shape[0] for shape in shapes), POLARITIES * self.threshold_side**2
        if any((len(each.kernel), len(each.bias), len(each.thresholds)) != sizes for each in self.synapses):
            raise ValueError("a layer of {} has {} weights, {} biases and {} thresholds".format(self.front_end, *sizes))
        return self

    @property
    def kernel_shapes(self) -> tuple[tuple[int, ...], ...]:
        return EAS_KERNEL_SHAPES if self.front_end == "eas" else (KERNEL_SHAPE,)

    @property
    def layers(self) -> int:
        """Of gated neurons."""
        return {"counts": 0, "sda-mtf": 2}.get(self.front_end, 1)

    @property
    def signed(self) -> bool:
        """Whether the result may be negative, and so takes a second rail of channels."""
        return self.front_end in ("sda-continuous", "sda-mtf", "eas") and not self.real

    @property
    def channels(self) -> int:
        """Of the frame that the detector takes."""
        maps = {"counts": self.slices, "sda-mtf": self.frames * self.slots}.get(self.front_end, self.frames)
        return POLARITIES * maps * (1 + self.signed)
