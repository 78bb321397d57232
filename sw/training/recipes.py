"""Everything that decides a training run, and the named presets."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from spikedet.spec.events import FrontEndName
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import describe

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
Channels = Annotated[Literal[1, 3], BeforeValidator(lambda value: {"1": 1, "3": 3}.get(str(value), value))]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Architecture(Settings):
    """What builds a SpikeDet, apart from its classes and input channels."""

    model: Literal["p", "t", "n", "s", "m", "l", "x"] = "s"
    window: int = Field(8, ge=1, le=MAX_WINDOW)
    neuron: Literal["telif", "relu"] = "telif"
    attention: Literal["full", "no_global", "no_local", "with_key"] = "full"
    pooling: Literal["mean", "sum"] = "mean"


class Recipe(Architecture):
    """docs/training.md explains each key. A new key's default must be what stored checkpoints were trained with."""

    gain: PositiveFloat = 1.0
    spike_budget: float = Field(0, ge=0, le=10)
    cycle_budget: float = Field(0, ge=0)  # These two are for a mean image on `target`. The energy is in mJ.
    energy_budget: float = Field(0, ge=0)
    target: str = "default"
    weight_bits: int = Field(8, ge=2, le=8)
    settling: Share = 0.0
    distillation: float = Field(1, ge=0)

    channels: Channels | None = None
    native: bool | None = False
    size: Side | None = 640
    crop: Side = 224

    front_end: FrontEndName | None = None  # these five are for recordings: docs/events.md
    window_ms: PositiveFloat | None = None
    slices: PositiveInt | None = None
    coarse_slices: PositiveInt = 4
    slots: PositiveInt = 3

    epochs: PositiveInt = 600
    least_epoch: int = Field(0, ge=0)
    batch: int = Field(128, ge=2)
    device_batch: int = Field(16, ge=2)
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    final_rate: Share = 0.01
    weight_decay: float = Field(0.001, ge=0)
    warmup_epochs: float = Field(3, ge=0)
    ema_decay: Share = 0.9999
    validations: PositiveInt = 60
    seed: int = Field(0, ge=0, lt=2**32)

    mosaic: Share = 1.0
    plain_epochs: int = Field(10, ge=0)
    mixup: Share = 0.05
    copy_paste: Share = 0.0
    zoom: float = Field(0.9, ge=0, lt=1)
    stretch: Share = 0.0
    translate: Share = 0.1
    flip: Share = 0.5
    overhead: bool = False
    hue: Share = 0.015
    saturation: Share = 0.7
    brightness: Share = 0.4
    gamma: Share = 0.0

    @property
    def cost_budgets(self) -> dict[str, float]:
        """The budgets that are measured on the simulator, by the name of their figure."""
        stated = {"cycles": self.cycle_budget, "energy_mj": self.energy_budget}
        return {figure: budget for figure, budget in stated.items() if budget}

    @property
    def budgeted(self) -> bool:
        return bool(self.spike_budget or self.cost_budgets)


_LAPTOP: dict[str, Any] = {
    "model": "t",
    "window": 4,
    "gain": 3.0,
    "native": None,
    "size": None,
    "epochs": 30,
    "batch": 12,
    "optimizer": "muon",
    "learning_rate": 0.005,
    "weight_decay": 0.08,
    "warmup_epochs": 0.5,
    "ema_decay": 0.998,
    "settling": 0.15,
    "validations": 8,
    "mosaic": 0.65,
    "plain_epochs": 0,
    "mixup": 0.0,
    "zoom": 0.35,
    "stretch": 0.15,
    "brightness": 0.3,
    "gamma": 0.25,
}
_PAPER_OVERHEAD: dict[str, Any] = {"model": "m", "epochs": 300, "optimizer": "adamw", "mixup": 0.15, "copy_paste": 0.4}
_NO_AUGMENTATION = dict.fromkeys(("mosaic", "mixup", "zoom", "translate", "flip", "hue", "saturation", "brightness"), 0)

PRESETS: dict[str, dict[str, Any]] = {
    "laptop": _LAPTOP | {"least_epoch": 1200},
    "ships": _LAPTOP | {"native": True, "overhead": True, "spike_budget": 0.19, "epochs": 60},
    "coco": {"copy_paste": 0.15},
    "ssdd": _PAPER_OVERHEAD | {"learning_rate": 0.02},
    "nwpu": _PAPER_OVERHEAD | {"learning_rate": 0.0007, "batch": 32, "size": 1024, "weight_decay": 0.0005},
    "gen1": _NO_AUGMENTATION
    | {"model": "m", "epochs": 50, "batch": 160, "size": 320, "learning_rate": 0.02, "final_rate": 0.2}
    | {"warmup_epochs": 10, "weight_decay": 0.00125, "window_ms": 2500},
}
NARROW_WEIGHTS_SETTLING = 0.4  # Weights of under 8 bits need this share of a run to recover from their rounding.


def make_recipe(preset: str, **changes: Any) -> Recipe:
    """A preset with some keys changed."""
    if preset not in PRESETS:
        raise SpikedetError(f"There is no preset {preset!r}. Choose {', '.join(PRESETS)}.")
    if unknown := sorted(changes.keys() - Recipe.model_fields.keys()):
        raise SpikedetError(f"A recipe has no key {unknown[0]!r}. Its keys are {', '.join(Recipe.model_fields)}.")
    if "epochs" in changes:
        changes.setdefault("least_epoch", 0)  # someone who counts epochs means passes over the data
    keys = dict(PRESETS[preset])
    if changes.get("front_end") not in (None, "counts"):
        keys.pop("window_ms", None)  # The other front ends have a paper of their own, with a shorter window.
    if str(changes.get("weight_bits", 8)) != "8":
        keys["settling"] = NARROW_WEIGHTS_SETTLING
    try:
        recipe = Recipe(**keys | changes)
    except ValidationError as error:
        raise SpikedetError(f"That recipe cannot be: {describe(error)}.") from error
    if recipe.neuron == "relu" and recipe.budgeted:
        raise SpikedetError("The ReLU twin has no spikes to budget. Set spike_budget to 0.")
    return recipe
