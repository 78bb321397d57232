"""`data.yaml`: class names, and where each split's images are. Its `download` script is never run."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, PositiveInt, ValidationError, field_validator

from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_text
from spikedet.support.validation import describe
from spikedet.sw.data.dataset import read_lines
from spikedet.sw.data.layout import written_path
from spikedet.sw.data.yolo import MAX_CLASSES

MAX_BYTES = 2**24
Text = Annotated[str, AfterValidator(legible)]


class Config(BaseModel):
    path: str = ""
    train: list[Text] = []
    val: list[Text] = Field(default=[], validation_alias=AliasChoices("val", "valid", "validation"))
    test: list[Text] = []
    names: list[Text] = Field(default=[], max_length=MAX_CLASSES)
    nc: int | None = None
    kpt_shape: tuple[PositiveInt, PositiveInt] | None = None  # keypoints, and the numbers of each

    @field_validator("train", "val", "test", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("names", mode="before")
    @classmethod
    def _in_order(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if set(value) != set(map(str, range(len(value)))):
            raise ValueError(f"the class numbers must be 0 to {len(value) - 1}, without gaps")
        return [value[str(number)] for number in range(len(value))]


class _Loader(yaml.BaseLoader):
    """Builds only text, lists and mappings, so a class named `no` or `007` keeps its name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if twice := [key for key, count in Counter(key.value.lower() for key, _ in node.value).items() if count > 1]:
            raise yaml.YAMLError(f"it sets `{twice[0]}` twice. Keep one")
        return mapping


def read_config(file: Path) -> Config:
    # YAML forbids tabs, and takes the spaces of a web page for letters.
    text = read_text(file, MAX_BYTES).replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
    try:
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SpikedetError(f"Cannot read {file} as YAML: {' '.join(str(error).split())}.") from error
    if not isinstance(content, dict):
        raise SpikedetError(f"{file} is not a dataset file. It needs the keys `train`, `val` and `names`.")
    try:
        config = Config.model_validate({k.lower(): v for k, v in content.items() if v not in ("", "null", "~")})
    except ValidationError as error:
        raise SpikedetError(f"{file}: {describe(error)}.") from error
    if config.names and config.nc not in (None, len(config.names)):
        raise SpikedetError(f"{file}: `nc` is {config.nc}, but there are {len(config.names)} names. Make them agree.")
    return config


def locate(file: Path, config: Config, entry: str) -> Path:
    """The folder or list that a split names."""
    written = written_path(entry)
    # `path` is often left over from another machine.
    places = [file.parent / written_path(config.path) / written, file.parent / written]
    if written.parts[:1] == ("..",) and _is_roboflow(file, config):
        places = [file.parent.joinpath(*written.parts[1:])]
    if place := next((place for place in places if place.exists()), None):
        return place
    raise SpikedetError(f"{file} names {entry}, but {places[0]} does not exist. Paths start from the file's folder.")


def _is_roboflow(file: Path, config: Config) -> bool:
    """Roboflow writes `../train/images` for `train/images`. One level up there may well be another dataset."""
    entries = [written_path(entry).parts for entry in (*config.train, *config.val, *config.test)]
    return any(file.parent.joinpath(*parts[1:]).exists() for parts in entries if len(parts) > 1 and parts[0] == "..")


def listed_files(listing: Path, root: Path) -> list[Path]:
    """The files that a text file lists, from its own folder or from `root`."""
    listed = [written_path(line) for line in read_lines(listing) if not line.startswith("#")]
    if not all(path.name for path in listed):
        raise SpikedetError(f"{listing} has a line that names no file. Give one image on each line.")

    def find(path: Path) -> Path:
        # CVAT writes `data/` in front, as Darknet does, though its export has no such folder.
        spellings = [path, Path(*path.parts[1:])] if path.parts[0] == "data" and len(path.parts) > 1 else [path]
        places = [home / spelling for spelling in spellings for home in (listing.parent, root)]
        return next((place for place in places if place.exists()), root / path)

    return list(map(find, listed))
