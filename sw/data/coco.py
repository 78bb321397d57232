"""COCO JSON: one file for each split, with the images in a folder near it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_text
from spikedet.support.validation import describe
from spikedet.sw.data import pixel_labels
from spikedet.sw.data.config import Text
from spikedet.sw.data.contents import apart
from spikedet.sw.data.dataset import IGNORED, Label, Labelled, Sample, parse_all, sample_or_fault
from spikedet.sw.data.folders import only
from spikedet.sw.data.label_files import NWPU_IMAGES
from spikedet.sw.data.layout import IMAGES_WORD, SPLIT_WORD, split_of, written_path
from spikedet.sw.data.masks import check_class_count
from spikedet.sw.data.outlines import Outline, with_outlines

IMAGES_TRIED = 20  # to tell which folder holds them
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info", "panoptic_", "stuff_")
SURELY_COCO_BYTES = 2**25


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
    segmentation: Any = None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True)
class Files:
    """The JSON files that name each split. They are parsed only when their split is wanted, since some are huge."""

    source: Path
    parts: Mapping[str | None, Sequence[Path]]

    def images(self, parts: Sequence[str | None]) -> list[Path]:
        return [image for file in map(self._file, parts) for image in _find_images(file, _parse(file).images)]

    def read(self, chosen: Mapping[str, str | None], as_masks: bool) -> Labelled[Sample]:
        """The class names are in the order of their ids, which may have gaps."""
        files = {split: self._file(part) for split, part in chosen.items()}
        contents = {split: _parse(file) for split, file in files.items()}
        categories = [category for c in contents.values() for category in sorted(c.categories, key=lambda c: c.id)]
        names = tuple(dict.fromkeys(category.name for category in categories))
        samples = {split: _samples(files[split], content, names, as_masks) for split, content in contents.items()}
        kept = apart(self.source, {split: [sample.path for sample in part] for split, part in samples.items()})
        for split, part in samples.items():
            paths = set(kept[split])
            samples[split] = [sample for sample in part if sample.path in paths]
        if as_masks:
            check_class_count(self.source, names := ("background", *names))
        ids = {category.name: category.id for category in categories}  # The last split, which is scored, decides.
        described_by = [file for part in self.parts.values() for file in part]
        return Labelled(names, samples, described_by, () if as_masks else tuple(ids[name] for name in names))

    def _file(self, part: str | None) -> Path:
        """SSDD has `test_inshore.json` and `test_offshore.json` beside `test.json`, which holds them both."""
        files = self.parts[part]
        return only(self.source, [f for f in files if not any(f.stem.startswith(f"{o.stem}_") for o in files)])


def in_folder(folder: Path, insist: bool) -> Files | None:
    """Other JSON files, such as results, are passed over. With `insist`, they are tried if there is nothing else."""
    files = _files_in(folder)
    files = list(filter(_looks_like_coco, files)) or (files if insist else [])
    parts = {split: [file for file in files if _split_of(file) == split] for split in map(_split_of, files)}
    return Files(folder, parts) if parts else None


def with_siblings(file: Path) -> Files:
    """A COCO file, and those whose paths differ from its own only in the split."""

    def pattern(path: Path) -> str:
        return SPLIT_WORD.sub("*", str(path))

    near = [*_files_in(file.parent.parent), *_files_in(file.parent)]
    found = {_split_of(other): [other] for other in [*near, file] if pattern(other) == pattern(file)}
    if len(found) == 1:
        return Files(file, {None: [file]})
    return Files(file, {**found, "val": [file]} if _split_of(file) == "test" else found)


def _split_of(file: Path) -> str | None:
    return split_of(file.parent.name, file.stem)


def _files_in(folder: Path) -> list[Path]:
    """The JSON files where datasets keep them: at the top, under `annotations`, or in a split's folder."""
    homes = [folder, *(sub for sub in folder.glob("*/") if sub.name.lower() == "annotations" or split_of(sub.name))]
    found = (file for home in homes for file in home.glob("[!.]*") if file.suffix.lower() == ".json")
    return sorted(file for file in found if not file.name.lower().startswith(OTHER_TASKS))


def _looks_like_coco(file: Path) -> bool:
    return file.is_file() and (file.stat().st_size > SURELY_COCO_BYTES or '"categories"' in read_text(file))


def _parse(file: Path) -> _File:
    try:
        return _File.model_validate(json.loads(read_text(file)))
    except ValidationError as error:
        raise SpikedetError(f"{file} is not a COCO detection file: {describe(error)}.") from error
    except (ValueError, RecursionError) as error:
        raise SpikedetError(f"Cannot read {file} as JSON: {error}.") from error


def _samples(file: Path, content: _File, names: Sequence[str], as_masks: bool) -> list[Sample]:
    classes = {category.id: names.index(category.name) for category in content.categories}
    labels: dict[int | str, list[tuple[str, Label]]] = {image.id: [] for image in content.images}
    outlines: dict[int | str, list[Outline]] = {image.id: [] for image in content.images}
    if len(labels) < len(content.images) or len(classes) < len(content.categories):
        raise SpikedetError(f"{file} gives the same id to two images or two categories. Number them again.")
    paths = dict(zip(labels, _find_images(file, content.images), strict=True))
    first_ids = {path: image_id for image_id, path in reversed(paths.items())}  # an image may be listed twice

    def add(numbered: tuple[int, _Annotation]) -> None:
        place, entry = f"annotations[{numbered[0]}]", numbered[1]
        if entry.image_id not in labels:
            raise SpikedetError(f"{file}, {place}: no image has the id {entry.image_id}.")
        if entry.category_id not in classes:
            raise SpikedetError(f"{file}, {place}: no category has the id {entry.category_id}.")
        (x, y, width, height), category, owner = (
            entry.bbox,
            classes[entry.category_id],
            first_ids[paths[entry.image_id]],
        )
        labels[owner].append((place, Label(category, x, y, x + width, y + height, bool(entry.iscrowd))))
        if as_masks:
            value = IGNORED if entry.iscrowd else category + 1
            outlines[owner].append(Outline(f"{file}, {place}", value, width * height, entry.segmentation))

    def sample(image: _Image) -> Sample:
        stated = image.width or 0, image.height or 0
        found = pixel_labels.sample(paths[image.id], stated, labels[image.id], file)
        return replace(with_outlines(found, stated, outlines[image.id]) if as_masks else found, image_id=image.id)

    parse_all(add, enumerate(content.annotations))
    images = [image for image in content.images if first_ids[paths[image.id]] == image.id]
    return parse_all(lambda image: sample_or_fault(partial(sample, image)), images)


def _find_images(file: Path, images: Sequence[_Image]) -> list[Path]:
    def holds_images(folder: Path) -> bool:
        # CVAT names the folder after the subset, as it does the file.
        by_name = folder.name in ("data", NWPU_IMAGES) or file.stem == f"instances_{folder.name}"
        return bool(by_name or IMAGES_WORD.match(folder.name) or split_of(folder.name))

    folders = []
    for base in (file.parent, file.parent.parent):
        near = sorted(filter(holds_images, base.glob("*/")))
        folders += [base, *near, *(sub for folder in near for sub in sorted(filter(holds_images, folder.glob("*/"))))]
    # Splits often reuse file names, so another split's folder serves only where no other has any of the images.
    own = [f for f in folders if split_of(*f.relative_to(file.parent.parent).parts) in (None, _split_of(file))]
    written = [written_path(image.file_name) for image in images]
    bare_names = [Path(path.name) for path in written]  # for the paths of another machine
    spellings = [written, bare_names] if len(set(bare_names)) == len(set(written)) else [written]
    for places, spelling in product((own, folders), spellings):
        counts = [sum((folder / path).is_file() for path in spelling[:IMAGES_TRIED]) for folder in places]
        if max(counts, default=0) or not written:
            return [places[counts.index(max(counts))] / path for path in spelling]
    raise SpikedetError(
        f"Cannot find the images of {file}, such as {written[0]}. Put them beside it, "
        "or in a folder named images, train or val beside it or one level up."
    )
