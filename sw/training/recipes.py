"""Everything that decides a training run, and the named presets."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from spikedet.spec.events import FrontEndName, MaskName
from spikedet.spec.host import TaskName
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.support.errors import SpikedetError
from spikedet.support.validation import describe

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
Channels = Annotated[Literal[1, 3], BeforeValidator(lambda value: {"1": 1, "3": 3}.get(str(value), value))]
ModelName = Literal["p", "t", "n", "s", "m", "l", "x", "dasnn-t", "dasnn-s", "dasnn-m", "rvt-t"]
MOST_UNARY_STEPS = 255


def _plain(name: Any) -> Any:
    """The papers write `SDSA-3` and `I-LIF`."""
    return name.lower().replace("-", "") if isinstance(name, str) else name


NeuronName = Annotated[Literal["telif", "ilif", "lif", "relu"], BeforeValidator(_plain)]
AttentionName = Annotated[
    Literal["full", "no_global", "no_local", "with_key", "sdsa1", "sdsa3", "qkta", "qkca"],
    BeforeValidator(lambda name: "full" if _plain(name) == "dssa" else _plain(name)),
]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Architecture(Settings):
    """What builds a network, apart from its classes and input channels."""

    task: TaskName = "detect"
    model: ModelName = "s"
    width: float = Field(1, ge=0.1, le=4)
    window: int = Field(8, ge=1, le=MOST_UNARY_STEPS)
    neuron: NeuronName = "telif"
    attention: AttentionName = "full"
    pooling: Literal["mean", "sum"] = "mean"
    stem: Literal["silu", "spiking"] = "silu"  # This is DASNN's.

    @property
    def is_from_sda(self) -> bool:
        """DASNN and RVT are the detectors of SDA's paper, with neurons and attention of their own."""
        return "-" in self.model

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window > MAX_WINDOW and self.neuron != "ilif":
            raise ValueError(f"window is at most {MAX_WINDOW}, unless the neuron is ilif")
        if self.is_from_sda and (self.task, self.neuron, self.attention) != ("detect", "telif", "full"):
            raise ValueError(f"{self.model} is a detector with its own neuron and attention")
        if self.width != 1 and (self.is_from_sda or self.task != "detect"):
            raise ValueError("only the SpikeDet detector takes a width")
        return self


class Recipe(Architecture):
    """docs/training.md explains each key. A new key's default must be what stored checkpoints were trained with."""

    gain: PositiveFloat = 1.0
    highest_threshold: float = Field(0, ge=0)
    spike_budget: float = Field(0, ge=0, le=10)
    cycle_budget: float = Field(0, ge=0)  # These two are for a mean image on `target`. The energy is in mJ.
    energy_budget: float = Field(0, ge=0)
    target: str = "default"
    weight_bits: int = Field(8, ge=2, le=8)
    settling: Share = 0.0
    voting: bool = False
    distillation: float = Field(1, ge=0)

    channels: Channels | None = None
    native: bool | None = False
    size: Side | None = 640
    crop: Side = 224

    front_end: FrontEndName | None = None  # These are for recordings: docs/events.md
    window_ms: PositiveFloat | None = None
    slices: PositiveInt | None = None
    coarse_slices: PositiveInt = 4
    slots: PositiveInt = 3
    frames: PositiveInt = 1
    mask: MaskName = "spike"
    leak: Share = 0.0
    learned_thresholds: bool = False

    epochs: PositiveInt = 600
    least_epoch: int = Field(0, ge=0)
    batch: int = Field(128, ge=2)
    device_batch: int = Field(16, ge=2)
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    head_rate: PositiveFloat = 1.0
    schedule: Literal["linear", "cosine"] = "linear"
    final_rate: Share = 0.01
    weight_decay: float = Field(0.001, ge=0)
    warmup_epochs: float = Field(3, ge=0)
    warmup_bias_rate: float = Field(0, ge=0)
    dice: float = Field(0, ge=0)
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
    randaugment: float = Field(0, ge=0, le=10)
    erasing: Share = 0.0
    thinning: Share = 0.0
    first_side: Share = 1.0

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
    "voting": True,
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
_PAPER_BACKBONE: dict[str, Any] = _NO_AUGMENTATION | {"model": "m", "optimizer": "adamw", "flip": 0.5}
_SDA_DETECTOR: dict[str, Any] = _PAPER_BACKBONE | {"weight_decay": 0, "zoom": 0.3, "stretch": 0.13}

PRESETS: dict[str, dict[str, Any]] = {
    "laptop": _LAPTOP | {"least_epoch": 1200},
    "ships": _LAPTOP | {"model": "p", "native": True, "overhead": True, "spike_budget": 0.165, "epochs": 130},
    "coco": {"copy_paste": 0.15},
    "ssdd": _PAPER_OVERHEAD | {"learning_rate": 0.02},
    "nwpu": _PAPER_OVERHEAD | {"learning_rate": 0.0007, "batch": 32, "size": 1024, "weight_decay": 0.0005},
    "gen1": _NO_AUGMENTATION
    | {"model": "m", "epochs": 50, "batch": 160, "size": 320, "learning_rate": 0.02, "final_rate": 0.2}
    | {"warmup_epochs": 10, "weight_decay": 0.00125, "window_ms": 2500, "warmup_bias_rate": 0.1},
    "dasnn": _SDA_DETECTOR
    | {"model": "dasnn-m", "window": 3, "front_end": "sda", "epochs": 40, "batch": 24, "learning_rate": 0.002}
    | {"schedule": "cosine", "warmup_epochs": 0},
    "rvt": _SDA_DETECTOR
    | {"model": "rvt-t", "window_ms": 300, "slices": 60, "frames": 6, "coarse_slices": 5, "epochs": 44, "batch": 8}
    | {"learning_rate": 0.0002, "final_rate": 0.0001, "warmup_epochs": 0.22},
    "laptop-classify": _LAPTOP
    | _NO_AUGMENTATION
    | {"task": "classify", "epochs": 60, "least_epoch": 1200, "batch": 48, "device_batch": 48, "validations": 5}
    | {"zoom": 0.4, "translate": 0.1, "flip": 0.5, "gamma": 0, "randaugment": 7, "erasing": 0.15, "first_side": 0.55}
    | {"thinning": 0.7, "settling": 0.08},
    "laptop-segment": _LAPTOP
    | {"task": "segment", "epochs": 120, "least_epoch": 600, "crop": 128, "zoom": 0.25, "dice": 1, "validations": 5}
    | {"saturation": 0.4},
    "imagenet": _PAPER_BACKBONE
    | {"task": "classify", "size": 224, "epochs": 300, "batch": 256, "learning_rate": 0.0003, "weight_decay": 0.05}
    | {"warmup_epochs": 5, "schedule": "cosine", "final_rate": 1 / 300, "zoom": 0.72, "stretch": 0.15}
    | {"randaugment": 9, "erasing": 0.25, "device_batch": 32},
    "ade20k": _PAPER_BACKBONE  # 190 epochs of ADE20K are 240,000 steps.
    | {"task": "segment", "size": 512, "crop": 512, "epochs": 190, "batch": 16, "learning_rate": 0.001, "head_rate": 2}
    | {"weight_decay": 0.005, "warmup_epochs": 1.2, "final_rate": 0, "zoom": 0.5, "device_batch": 2}
    | {"hue": 0.1, "saturation": 0.5, "brightness": 0.5},
}
DEFAULT_PRESETS: dict[TaskName, tuple[str, str]] = {  # The first is for a CPU, and the second for a GPU.
    "detect": ("laptop", "coco"),
    "classify": ("laptop-classify", "imagenet"),
    "segment": ("laptop-segment", "ade20k"),
}
BUDGETED_THRESHOLD = 2.0  # A channel with normally distributed membranes then fires at least 2% of the time.
NARROW_WEIGHTS_SETTLING = 0.4  # Weights of under 8 bits need this share of a run to recover from their rounding.


def task_of_preset(preset: str) -> TaskName:
    if preset not in PRESETS:
        raise SpikedetError(f"There is no preset {preset!r}. Choose {', '.join(PRESETS)}.")
    return PRESETS[preset].get("task", "detect")


def make_recipe(preset: str, **changes: Any) -> Recipe:
    """A preset with some keys changed."""
    if changes.setdefault("task", task := task_of_preset(preset)) != task:
        raise SpikedetError(f"The preset {preset} trains a model to {task}, not to {changes['task']}. Leave one out.")
    if unknown := sorted(changes.keys() - Recipe.model_fields.keys()):
        raise SpikedetError(f"A recipe has no key {unknown[0]!r}. Its keys are {', '.join(Recipe.model_fields)}.")
    if "epochs" in changes:
        changes.setdefault("least_epoch", 0)  # someone who counts epochs means passes over the data
    keys = dict(PRESETS[preset])
    if preset == "gen1" and changes.get("front_end") not in (None, "counts"):
        keys.pop("window_ms", None)  # The other front ends have a paper of their own, with a shorter window.
    if (preset, changes.get("model")) == ("coco", "x"):
        keys["batch"] = 64
    if str(changes.get("weight_bits", 8)) != "8":
        keys["settling"] = NARROW_WEIGHTS_SETTLING
    try:
        recipe = Recipe(**keys | changes)
    except ValidationError as error:
        raise SpikedetError(f"That recipe cannot be: {describe(error)}.") from error
    if recipe.neuron == "relu" and recipe.budgeted:
        raise SpikedetError("The ReLU twin has no spikes to budget. Set spike_budget to 0.")
    if (recipe.neuron == "lif" or recipe.is_from_sda) and recipe.budgeted:
        raise SpikedetError("Budgets count the spikes of TE-LIF and I-LIF neurons only. Set spike_budget to 0.")
    if recipe.budgeted and "highest_threshold" not in changes:
        recipe = recipe.model_copy(update={"highest_threshold": BUDGETED_THRESHOLD})
    if recipe.learned_thresholds and (recipe.front_end, recipe.task) != ("sda-mtf", "detect"):
        raise SpikedetError("Thresholds are learned only in the front end sda-mtf, before a detector.")
    # A threshold belongs to one pixel of the sensor, so its pictures are whole and never moved.
    return recipe.model_copy(update=_NO_AUGMENTATION | {"native": False}) if recipe.learned_thresholds else recipe
