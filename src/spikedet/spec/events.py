"""How a window of events becomes a frame. It is part of `Host`, so the learned weights travel with the model."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FrontEndName = Literal["counts", "sda", "sda-continuous", "sda-mtf"]
POLARITIES = 2  # darker, brighter
MAX_SLICES = 60
MAX_WINDOW_US = 60_000_000
KERNEL_SHAPE = (6, 4, 3, 3)  # from the counts and the last spikes, to R, F and the candidate; each in two polarities


class Synapses(BaseModel):
    """The convolution in front of one layer of gated neurons."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kernel: Annotated[tuple[float, ...], Field(min_length=216, max_length=216)]  # KERNEL_SHAPE, flattened
    bias: Annotated[tuple[float, ...], Field(min_length=6, max_length=6)]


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
    mask: Literal["spike", "sigmoid"] = "spike"
    synapses: tuple[Synapses, ...] = ()  # fine, then coarse; a checkpoint has them among its tensors instead
    simulated: bool = False  # trained on simulated events
    streaming: bool = False  # The model has state. Each event reaches it once, so the window follows the step.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.slices % self.coarse_slices:
            raise ValueError(f"{self.slices} slices do not divide into {self.coarse_slices} coarse slices")
        if len(self.synapses) not in (0, self.layers):
            raise ValueError(f"{self.front_end} has {self.layers} sets of synapses")
        return self

    @property
    def layers(self) -> int:
        """Of gated neurons."""
        return {"counts": 0, "sda-mtf": 2}.get(self.front_end, 1)

    @property
    def signed(self) -> bool:
        """Whether the result may be negative, and so takes a second rail of channels."""
        return self.front_end in ("sda-continuous", "sda-mtf")

    @property
    def channels(self) -> int:
        """Of the frame that the detector takes."""
        maps = {"counts": self.slices, "sda-mtf": self.slots}.get(self.front_end, 1)
        return POLARITIES * maps * (1 + self.signed)
