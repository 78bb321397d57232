"""Options that several verbs take."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

FILES = Group("Files to write", sort_key=1)
IMAGES = Group("From an image to the input, (pixel / divisor - mean) / std", sort_key=2)
BOXES = Group("From the outputs to boxes", sort_key=3)
EVENTS = Group("Event recordings", sort_key=4)
WORKERS = Group("Where the work runs", sort_key=5)

Output = Annotated[Path, Parameter(alias="-o")]
Json = Annotated[Path | None, Parameter(group=FILES, help="The results as JSON.")]
Report = Annotated[Path | None, Parameter(group=FILES, help="One HTML page that works offline.")]
Csv = Annotated[Path | None, Parameter(group=FILES, help="The table of layers as CSV.")]
TargetName = Annotated[str, Parameter(help="default, small, large, ulx3s-85f, or a TOML file such as: lanes = 64")]
Backend = Annotated[Literal["sim", "rtl"], Parameter(help="The fast simulator, or the Verilog in Verilator.")]
EnergyTable = Annotated[Path | None, Parameter(help="A TOML file of prices in pJ, such as: dram = 640")]
NeuronWindow = Annotated[int, Parameter(help="A neuron's time steps, from 1 to 10.")]
Size = Annotated[tuple[int, int] | None, Parameter(metavar="H W", help="The frame's height and width.")]
Names = Annotated[Path | None, Parameter(group=BOXES, help="Class names: a text file with one a line, or a data.yaml.")]
Decoder = Annotated[
    str | None, Parameter(group=BOXES, help="FILE.py:FUNCTION or MODULE:FUNCTION, from outputs to (boxes, scores).")
]
NmsIou = Annotated[float | None, Parameter(group=BOXES, help="The overlap above which the weaker box is dropped.")]
Workers = Annotated[int | None, Parameter(group=WORKERS, help="Processes: one for each core, if the work proves long.")]
Cluster = Annotated[str | None, Parameter(group=WORKERS, help="A Dask scheduler, such as tcp://127.0.0.1:8786")]
Numbers = Annotated[list[str] | None, Parameter(consume_multiple=(1, 4), metavar="V...")]


@Parameter(name="*", group=IMAGES)
@dataclass(frozen=True, kw_only=True)
class Preprocess:
    resize: Literal["letterbox", "stretch", "native"] | None = None
    "native never resizes, and cuts large images into tiles."
    channel_order: Literal["rgb", "bgr"] | None = None
    divisor: float | None = None
    "255 unless stated."
    mean: Numbers = None
    "One value, or one for each channel in the frame's order."
    std: Numbers = None
    "Likewise."
    pad_value: int | None = None
    "The pixel value of padding."
    overlap: float | None = None
    "The least share of a side that tiles have in common."
    black: float | None = None
    "The value of a 16-bit or float image that becomes 0."
    white: float | None = None
    "The value that becomes 255."
    gamma: float | None = None
    "The exponent between them: 0.5 turns power into amplitude."

    def stated(self) -> dict[str, Any]:
        keys = {key: value for key, value in vars(self).items() if value is not None}
        for key in keys.keys() & {"mean", "std"}:
            keys[key] = " ".join(keys[key]).replace(",", " ").split()
        intensity = {key: keys.pop(key) for key in ("black", "white", "gamma") if key in keys}
        return keys | ({"intensity": intensity} if intensity else {})


@Parameter(name="*", group=EVENTS)
@dataclass(frozen=True, kw_only=True)
class Slicing:
    window_ms: float | None = None
    "How far back a frame looks."
    slices: int | None = None
    "How many slices the window is cut into, for SDA and SDA-MTF."
    mask: Literal["spike", "sigmoid"] | None = None
    "SDA-MTF's mask: spike, unless stated."

    def stated(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


AS_THE_MODEL_SAYS = Preprocess()
AS_TRAINED = Slicing()
