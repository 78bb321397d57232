"""The host's side of a run: how an image becomes a frame, and how the outputs become named predictions.

One `Host` travels as JSON, under `METADATA_KEY`, in checkpoints, ONNX files and programs. It holds no code.
"""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from spikedet.spec.events import EventInput
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import describe

if TYPE_CHECKING:
    from spikedet.spec.program import Program

METADATA_KEY = "spikedet.host"
YOLOX_BOX_CHANNELS = 5
TaskName = Literal["detect", "classify", "segment"]
PixelScale = Literal["auto", "amplitude", "power", "decibels"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Intensity(_Frozen):
    """How a 16-bit or float image becomes 0 to 255: 255 · ((value − black) / (white − black)) ^ gamma, clipped.

    Decibels and power, and the levels with them, first become amplitude. A level that is not stated comes from each
    image: `white` is its `percentile`; `black` is zero or, where amplitudes are negative, the opposite percentile.
    8-bit images are never remapped. `bands` are those that are read of any image, counted from 1.
    """

    black: float | None = None
    white: float | None = None
    percentile: float = Field(default=99.99, gt=50, le=100)
    gamma: PositiveFloat = 1.0
    # These two are stored only where they are stated, so that release 0.1 can read the others.
    scale: PixelScale = Field(default="auto", exclude_if=lambda scale: scale == "auto")
    bands: tuple[PositiveInt, ...] = Field(default=(), exclude_if=lambda bands: not bands)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.black is not None and self.white is not None and self.black >= self.white:
            raise ValueError("black must be below white")
        if len(self.bands) not in (0, 1, 3):
            raise ValueError("give one band, or three")
        return self


class Preprocessing(_Frozen):
    """A frame is (pixel / divisor − mean) / std, with pixels from 0 to 255, at the size that the network takes.

    `letterbox` keeps the aspect ratio and pads evenly; `stretch` does not keep it. `native` never resizes: it pads a
    small image on the right and below, and cuts a large one into tiles that share at least `overlap` of their side.
    `crop` keeps the aspect ratio and takes the middle: the frame spans that share of the image's tighter side.
    """

    resize: Literal["letterbox", "stretch", "native", "crop"] = "letterbox"
    crop: float = Field(default=0.875, ge=0.25, le=1, exclude_if=lambda crop: crop == 0.875)
    pad_value: int = Field(default=114, ge=0, le=255)
    overlap: float = Field(default=0.125, ge=0.01, le=0.75)
    channel_order: Literal["rgb", "bgr"] = "rgb"
    divisor: PositiveFloat = 255.0
    mean: tuple[float, ...] = Field(default=(0.0,), min_length=1)  # one for all channels, or one each in frame order
    std: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    intensity: Intensity = Intensity()

    @model_validator(mode="after")
    def _mean_among_pixels(self) -> Self:
        if max(self.mean) > 255 / self.divisor:
            raise ValueError("the mean is brighter than any pixel / divisor; for a mean in pixels, set divisor to 1")
        return self


class Level(_Frozen):
    """One stride of SpikeDet's head, with the names of its two outputs."""

    stride: PositiveInt
    boxes: str  # N × (4 · bins) × H × W logits: all bins of left, then of top, right and bottom
    scores: str  # N × classes × H × W logits


class Head(_Frozen):
    """SpikeDet's head: a side lies stride · Σ j · softmax(bins)[j] from the cell's centre; scores are sigmoids.

    YOLOX's has five box channels: the centre's offset from the cell's corner and the logarithm of the size, both in
    strides, and an objectness whose sigmoid multiplies the scores.

    With `voting`, a box that NMS keeps moves to the mean of the sure boxes that it overlaps by more than `nms_iou`.
    """

    kind: Literal["spikedet", "yolox"] = Field(default="spikedet", exclude_if=lambda kind: kind == "spikedet")
    levels: tuple[Level, ...] = Field(min_length=1)
    bins: int = Field(default=16, ge=2)
    nms_iou: float = Field(default=0.7, gt=0, le=1)
    voting: bool = Field(default=False, exclude_if=lambda voting: not voting)

    @property
    def box_channels(self) -> int:
        return YOLOX_BOX_CHANNELS if self.kind == "yolox" else 4 * self.bins


class Host(_Frozen):
    """Without `preprocessing` nothing is known of the input; without `head` the outputs need the user's decoder."""

    version: Literal[1] = 1
    preprocessing: Preprocessing | None = None
    head: Head | None = None
    names: tuple[str, ...] = ()
    events: EventInput | None = None  # for a model of recordings, whose front end gives the pixels
    # Where this is not stated, a `head` means detection, and otherwise the data and the outputs tell.
    task: TaskName | None = Field(default=None, exclude_if=lambda task: task is None)

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes, source: object = "the model") -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SpikedetError(
                f"The description of the input and head in {source} is damaged or from a newer spikedet "
                f"({describe(error)}). Export the model again, or upgrade."
            ) from error


def host_of(program: "Program") -> Host:
    return Host.from_json(program.host, "the program") if program.host else Host()
