"""Options that several verbs take."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

FILES = Group("Files to write", sort_key=1)
IMAGES = Group("Images, in place of what the model states: (pixel / divisor - mean) / std", sort_key=2)
DEPTH = Group("Images of over 8 bits, or of many bands", sort_key=2.5)
OUTPUTS = Group("From the outputs to results", sort_key=3)
EVENTS = Group("Event recordings", sort_key=4)
WORKERS = Group("Where the work runs", sort_key=5)


def writes(suffix: str, **settings: Any) -> Parameter:
    """Make an option that names a file to write."""
    return Parameter(group=FILES, metavar=f"FILE{suffix}", **settings)


Folder = Annotated[Path, Parameter(alias="-o", metavar="DIR")]
Json = Annotated[Path | None, writes(".json", help="The results as JSON.")]
Report = Annotated[Path | None, writes(".html", help="One HTML page that works offline.")]
Csv = Annotated[Path | None, writes(".csv", help="The table of layers as CSV.")]
TargetName = Annotated[str, Parameter(help="The core: default, small, large, ulx3s-85f, or a TOML file of its keys.")]
CoreTarget = Annotated[str, Parameter(help="A name or a TOML file as for `compile`, or the .spk program to run on it.")]
Backend = Annotated[Literal["sim", "rtl"], Parameter(help="The fast simulator, or the Verilog in Verilator.")]
EnergyTable = Annotated[Path | None, Parameter(help="A TOML file of prices in pJ, with lines such as `dram = 640`.")]
NeuronWindow = Annotated[int, Parameter(help="A neuron's time steps, from 1 to 10.")]
Size = Annotated[tuple[int, int] | None, Parameter(metavar="H W", help="The frame's height and width.")]
Task = Annotated[
    Literal["detect", "classify", "segment"] | None,
    Parameter(group=OUTPUTS, help="What the model is for, where neither it nor the data says so."),
]
Names = Annotated[
    Path | None, Parameter(group=OUTPUTS, help="Class names: a text file with one a line, or a data.yaml.")
]
TimeUnit = Annotated[
    Literal["s", "ms", "us", "ns"] | None,
    Parameter(group=EVENTS, help="The unit of the times in arrays and HDF5 files."),
]
SensorSize = Annotated[
    tuple[int, int] | None,
    Parameter(group=EVENTS, metavar="WIDTH HEIGHT", help="The sensor's size, overruling the file."),
]
Workers = Annotated[int | None, Parameter(group=WORKERS, help="How many processes to use. Long work takes one a core.")]
Cluster = Annotated[str | None, Parameter(group=WORKERS, help="A Dask scheduler's address, such as `tcp://HOST:8786`.")]
Numbers = Annotated[list[str] | None, Parameter(consume_multiple=(1, 4), metavar="V...")]


def stated(**values: Any) -> dict[str, Any]:
    """The options that the user gave, so that the others keep the defaults of the function that takes them."""
    return {key: value for key, value in values.items() if value is not None}


def words(given: list[str]) -> list[str]:
    """Values may be separated by spaces or by commas."""
    return " ".join(given).replace(",", " ").split()


@Parameter(name="*", group=DEPTH)
@dataclass(frozen=True, kw_only=True)
class Intensity:
    black: float | None = None
    "The value of a 16-bit or float image that becomes 0."
    white: float | None = None
    "The value of such an image that becomes 255."
    gamma: float | None = None
    "The exponent of the mapping from black to white."
    pixel_scale: Literal["amplitude", "power", "decibels"] | None = None
    "What such an image's values are, where the file does not make it plain."
    bands: Annotated[list[str] | None, Parameter(consume_multiple=(1, 3), metavar="N...")] = None
    "The band to read, or three as red, green and blue, counted from 1."

    def stated(self) -> dict[str, Any]:
        bands = self.bands and words(self.bands)
        return stated(black=self.black, white=self.white, gamma=self.gamma, scale=self.pixel_scale, bands=bands)


@Parameter(name="*", group=IMAGES)
@dataclass(frozen=True, kw_only=True)
class Preprocess:
    resize: Literal["letterbox", "stretch", "native", "crop"] | None = None
    "How an image is fitted to the frame: letterbox unless stated. native cuts large images into tiles instead."
    crop: float | None = None
    "With --resize crop, the share of the shorter side that is kept: 0.875 unless stated."
    channel_order: Literal["rgb", "bgr"] | None = None
    "The order of the frame's colours: rgb unless stated."
    divisor: float | None = None
    "What each pixel is divided by: 255 unless stated."
    mean: Numbers = None
    "What is then subtracted: one value, or one for each channel in the frame's order."
    std: Numbers = None
    "What the result is divided by: one value, or one for each channel."
    pad_value: int | None = None
    "The pixel value of padding."
    overlap: float | None = None
    "The least share of a side that tiles have in common."
    intensity: Intensity = Intensity()

    def stated(self) -> dict[str, Any]:
        keys = stated(**vars(self) | {"intensity": self.intensity.stated() or None})
        return keys | {key: words(keys[key]) for key in keys.keys() & {"mean", "std"}}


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
        return stated(**vars(self))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Sources:
    """The command line's side of `spikedet.sw.options.SourceOptions`."""

    preprocessing: Preprocess = Preprocess()
    slicing: Slicing = Slicing()
    step_ms: Annotated[float | None, Parameter(group=EVENTS)] = None
    "The time from one frame to the next, which is the window unless stated."
    time_unit: TimeUnit = None
    sensor_size: SensorSize = None


@Parameter(name="*", group=OUTPUTS)
@dataclass(frozen=True, kw_only=True)
class Decoding:
    """The command line's side of `spikedet.sw.options.TaskOptions`."""

    task: Task = None
    names: Names = None
    decoder: str | None = None
    "Your function from outputs to (boxes, scores), as FILE.py:FUNCTION or MODULE:FUNCTION."
    nms_iou: float | None = None
    "The overlap above which the weaker box is dropped."


@Parameter(name="*", group=EVENTS)
@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The command line's side of `spikedet.sw.options.ScoringOptions`."""

    protocol: Literal["gen1", "none"] | None = None
    "The rules of scoring. Unless stated, they are gen1 for data in Gen1's layout and size."
    noise: Literal["random", "background", "still", "mixed"] | None = None
    "Add random events, another scene's background, a still camera's events, or one of them to each sample."
    noise_level: float = 1.0
    "How many random or still-camera events are added for each real one."
    classes_by_position: Annotated[bool, Parameter(group=OUTPUTS, negative=())] = False
    "Take the dataset's first class for the model's first, and so on, whatever their names."


def keywords(*groups: object) -> dict[str, Any]:
    """Turn groups of options into the keywords that the verb's function takes."""
    values = {key: value for group in groups if group for key, value in vars(group).items()}
    return {key: value.stated() if isinstance(value, Preprocess | Slicing) else value for key, value in values.items()}


def as_words(**values: Any) -> Iterator[object]:
    """Spell options, and groups of them, as they are typed on the command line. Those not given are left out."""
    for name, value in stated(**values).items():
        if is_dataclass(value):
            yield from as_words(**vars(value))
        else:
            yield f"--{name.replace('_', '-')}"
            yield from value if isinstance(value, list | tuple) else [value]
