"""COCO JSON: one file for each split, with the images in a folder near it."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_text
from spikedet.support.validation import describe
from spikedet.sw.data import pixel_labels
from spikedet.sw.data.config import Text
from spikedet.sw.data.dataset import Label, Sample, parse_all, sample_or_fault
from spikedet.sw.data.layout import IMAGES_WORD, split_of, written_path

IMAGES_TRIED = 20  # to tell which folder holds them


def _as_id(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


Id = Annotated[int | str, BeforeValidator(_as_id)]


class _Category(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)
    id: int
    name: Text


class _Image(BaseModel):
    id: Id
    file_name: Text
    width: float | None = None
    height: float | None = None


class _Annotation(BaseModel):
    image_id: Id
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read(files: Mapping[str, Path]) -> tuple[tuple[str, ...], dict[str, list[Sample]]]:
    """The class names in the order of their ids, which may have gaps, and each split's samples."""
    contents = {split: _parse(file) for split, file in files.items()}
    categories = [category for c in contents.values() for category in sorted(c.categories, key=lambda c: c.id)]
    names = tuple(dict.fromkeys(category.name for category in categories))
    return names, {split: _samples(files[split], content, names) for split, content in contents.items()}


def split_of_file(file: Path) -> str | None:
    return split_of(file.parent.name, file.stem)


def files_in(folder: Path) -> list[Path]:
    """The JSON files where datasets keep them: at the top, under `annotations`, or in a split's folder."""
    homes = [folder, *(sub for sub in folder.glob("*/") if sub.name.lower() == "annotations" or split_of(sub.name))]
    found = (file for home in homes for file in home.glob("[!.]*") if file.suffix.lower() == ".json")
    return sorted(
        file for file in found if not file.name.lower().startswith(("captions_", "person_keypoints_", "image_info"))
    )


def _parse(file: Path) -> _File:
    try:
        return _File.model_validate(json.loads(read_text(file)))
    except ValidationError as error:
        raise SpikedetError(f"{file} is not a COCO detection file: {describe(error)}.") from error
    except (ValueError, RecursionError) as error:
        raise SpikedetError(f"Cannot read {file} as JSON: {error}.") from error


def _samples(file: Path, content: _File, names: Sequence[str]) -> list[Sample]:
    classes = {category.id: names.index(category.name) for category in content.categories}
    labels: dict[int | str, list[tuple[str, Label]]] = {image.id: [] for image in content.images}
    if len(labels) < len(content.images) or len(classes) < len(content.categories):
        raise SpikedetError(f"{file} gives the same id to two images or two categories. Number them again.")

    def add(numbered: tuple[int, _Annotation]) -> None:
        place, entry = f"annotations[{numbered[0]}]", numbered[1]
        if entry.image_id not in labels:
            raise SpikedetError(f"{file}, {place}: no image has the id {entry.image_id}.")
        if entry.category_id not in classes:
            raise SpikedetError(f"{file}, {place}: no category has the id {entry.category_id}.")
        x, y, width, height = entry.bbox
        label = Label(classes[entry.category_id], x, y, x + width, y + height, bool(entry.iscrowd))
        labels[entry.image_id].append((place, label))

    def sample(image: _Image, path: Path) -> Sample:
        return pixel_labels.sample(path, (image.width or 0, image.height or 0), labels[image.id], file)

    parse_all(add, enumerate(content.annotations))
    paths = _find_images(file, [written_path(image.file_name) for image in content.images])
    return parse_all(lambda pair: sample_or_fault(partial(sample, *pair)), zip(content.images, paths, strict=True))


def _find_images(file: Path, written: list[Path]) -> list[Path]:
    def holds_images(folder: Path) -> bool:
        return bool(IMAGES_WORD.match(folder.name) or split_of(folder.name) or folder.name == "data")

    folders = []
    for base in (file.parent, file.parent.parent):
        near = sorted(filter(holds_images, base.glob("*/")))
        folders += [base, *near, *(sub for folder in near for sub in sorted(filter(holds_images, folder.glob("*/"))))]
    # Splits often reuse file names, so another split's folder comes last.
    own = (None, split_of_file(file))
    folders.sort(key=lambda folder: split_of(*folder.relative_to(file.parent.parent).parts) not in own)
    for spelling in (written, [Path(path.name) for path in written]):  # the second for paths of another machine
        counts = [sum((folder / path).is_file() for path in spelling[:IMAGES_TRIED]) for folder in folders]
        if max(counts) or not written:
            return [folders[counts.index(max(counts))] / path for path in spelling]
    raise SpikedetError(
        f"Cannot find the images of {file}, such as {written[0]}. Put them beside it, "
        "or in a folder named images, train or val beside it or one level up."
    )
