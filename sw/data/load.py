"""From the path that a user gives to a dataset."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar, get_args

from spikedet.spec.host import Intensity
from spikedet.support.cores import usable_cores
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import boxes, coco, cvat, folders, masks
from spikedet.sw.data.class_folders import class_of_each, read_classes
from spikedet.sw.data.contents import Contents, ListFiles, choose_parts
from spikedet.sw.data.dataset import Dataset, Labelled, Mistakes, Sample, TaskName, bare_sample
from spikedet.sw.data.folders import YAML
from spikedet.sw.data.images import UnreadableImage, list_images, note_left_out, read_image
from spikedet.sw.data.layout import named_like
from spikedet.sw.data.photographs import photographs

MOST_DECODING_THREADS = 4  # each holds a whole scene
HELD_OUT = 10  # one file in this many validates, where a dataset has no validation split
DATASET_SUFFIXES = (*YAML, ".json", ".xml")
WAYS = "a data.yaml, a COCO JSON file or a dataset folder"
Kind = TypeVar("Kind", bound=Sample)
Files = Mapping[str, Sequence[Path]]
log = logging.getLogger(__name__)


class Medium(NamedTuple, Generic[Kind]):
    """What a dataset is made of, and how its files are read."""

    plural: str
    has_boxes: Callable[[Iterable[Path]], bool]
    read_boxes: Callable[[Contents, Files], Labelled[Kind]]
    bare_sample: Callable[[Path], Kind]


IMAGES = Medium("images", boxes.has_boxes, boxes.read_boxes, bare_sample)


def load_dataset(
    path: Path | str,
    splits: Sequence[str] = ("train", "val"),
    *,
    task: TaskName | None = "detect",
    decode: bool | Intensity = False,
) -> Dataset[Sample]:
    """Read a `data.yaml`, a COCO JSON file or a folder, and check every label of the given splits.

    With `task=None`, the task follows from the labels. Images whose headers are damaged are set aside. With `decode`,
    so are those that are damaged further in; it may be the `Intensity` that they are to be read with.
    """
    found = find(path, list_images, task)
    if isinstance(found, coco.Files | cvat.Export) and task == "classify":
        raise SpikedetError(f"{path} has boxes or polygons. To classify, give a folder for each class.")
    if isinstance(found, coco.Files):
        chosen = choose_parts(found.source, found.parts, splits)
        return assemble(found.source, chosen, splits, found.read(chosen, task == "segment"), task or "detect", decode)
    if isinstance(found, cvat.Export):
        if task == "segment":
            raise SpikedetError(f"Only boxes are read from {found.file}. To segment, export it from CVAT as COCO.")
        chosen = choose_parts(found.file, found.parts, splits)
        labelled = found.read({split: found.parts[part] for split, part in chosen.items()})
        return assemble(found.file, chosen, splits, labelled._replace(files=[found.file]), "detect", decode)
    if task == "segment" or (
        not task and masks.has_masks(found.every_file()) and not boxes.has_boxes(found.every_file())
    ):
        chosen = choose_parts(found.source, found.parts, splits)
        labelled = masks.read_masks(found, found.files_of(chosen))
        labelled = labelled._replace(files=[*found.described_by, *labelled.files])
        return assemble(found.source, chosen, splits, labelled, "segment", decode)
    return load_contents(found, splits, task, IMAGES, decode)


def load_contents(
    contents: Contents,
    splits: Sequence[str],
    task: TaskName | None,
    medium: Medium[Kind],
    decode: bool | Intensity = False,
) -> Dataset[Kind]:
    """Boxes in a file for each image or recording, or a folder for each class."""
    if not contents.faults and not any(contents.parts.values()):
        raise SpikedetError(f"There are no {medium.plural} in {contents.source}. Give {WAYS}.")
    task = task or ("classify" if not medium.has_boxes(contents.every_file()) and class_of_each(contents) else "detect")
    chosen = choose_parts(contents.source, contents.parts, splits)
    files = contents.files_of(chosen)
    if task == "classify":
        labelled = read_classes(contents, files, medium.bare_sample)
    else:
        labelled = medium.read_boxes(contents, files)
    labelled = labelled._replace(files=[*contents.described_by, *labelled.files])
    return assemble(contents.source, chosen, splits, labelled, task, decode, medium.plural)


def find(path: Path | str, list_files: ListFiles, task: TaskName | None = None) -> Contents | coco.Files | cvat.Export:
    """Decide what a path means. Every verb comes through here, so a folder and its `data.yaml` are the same."""
    if task not in (None, *get_args(TaskName)):
        raise SpikedetError(f"The task is detect, classify or segment, not {task!r}.")
    path, of_images = Path(path).absolute(), list_files is list_images
    if not path.exists():
        raise SpikedetError(f"There is no dataset at {path}. Give {WAYS}.")
    path = folders.entry_of(path)
    if not path.is_dir():
        if path.suffix.lower() in YAML:
            return folders.yaml_contents(path, list_files)
        if path.suffix.lower() == ".json" and of_images:
            return coco.with_siblings(path)
        if path.suffix.lower() == ".xml" and of_images:
            return cvat.Export(path)
        raise SpikedetError(f"{path} is not a dataset. Give {WAYS if of_images else 'a data.yaml or a folder'}.")
    files, nested = folders.own_files(path, list_files)
    if nested and not files:
        return folders.yaml_contents(folders.only(path, nested), list_files)
    if of_images and files and task != "classify" and not (task == "segment" and masks.has_masks(files)):
        if exports := named_like(path, cvat.FILE_NAME):
            return cvat.Export(exports[0])
        if (task == "segment" or not boxes.has_boxes(files)) and (found := coco.in_folder(path, task is not None)):
            return found
    return folders.folder_contents(path, files, "Segmentation" if task == "segment" else "Main")


def list_split(path: Path | str, split: str | None, list_files: ListFiles = list_images) -> list[Path]:
    """The files of one split, or with None of them all, without reading their labels. Unsplit data serves as any."""
    path = Path(path)
    home = path if path.is_dir() else path.parent
    if split is None and path.is_dir() and not named_like(path, *folders.YAML_NAMES):
        files = photographs(path.absolute(), list_files(path.absolute()))
    elif not (found := find(path, list_files)).parts:
        files = []
    else:
        parts = list(choose_parts(path, found.parts, [split]).values() if split else found.parts)
        if isinstance(found, Contents) and (split or not any(found.parts.values())):
            found.files_of({split or "": parts[0]})  # This raises the reason why there are none.
        files = found.images(parts) if isinstance(found, coco.Files) else [f for p in parts for f in found.parts[p]]
    inside = home.absolute()
    return [home / file.relative_to(inside) if file.is_relative_to(inside) else file for file in dict.fromkeys(files)]


def assemble(
    source: Path,
    chosen: Mapping[str, str | None],
    splits: Sequence[str],
    labelled: Labelled[Kind],
    task: TaskName,
    decode: bool | Intensity,
    plural: str = "images",
) -> Dataset[Kind]:
    """Set damaged images aside, and hold a validation split out where there is none."""
    samples, skipped = _readable(labelled.samples, decode)
    if empty := [split for split in samples if not samples[split]]:
        raise SpikedetError(f"The {empty[0]} split of {source} has no {plural}.")
    if chosen.get("val", "val") == "test":
        log.warning("%s has no validation split, so its test split serves as one.", source)
    elif chosen.get("val", "val") is None:
        log.warning("%s is not split, so all of it is scored.", source)
    elif "val" in splits and "val" not in samples:
        log.warning("%s has no validation split, so one in %d of its %s is held out as one.", source, HELD_OUT, plural)
        samples = _with_held_out(samples["train"])
    return Dataset(
        labelled.names,
        samples.get("train", ()),
        samples.get("val", ()),
        skipped,
        tuple(labelled.files),
        task,
        labelled.category_ids,
    )


def _with_held_out(samples: Sequence[Kind]) -> dict[str, Sequence[Kind]]:
    """Whole files, since neighbouring times of a recording are nearly the same. A lone recording gives its end."""
    files = list(dict.fromkeys(sample.path for sample in samples))
    if len(files) == 1:
        count = max(1, len(samples) // HELD_OUT)
        return {"train": samples[:-count], "val": samples[-count:]}
    held = set(files[::HELD_OUT])
    return {"train": [s for s in samples if s.path not in held], "val": [s for s in samples if s.path in held]}


def _readable(
    samples: Mapping[str, Sequence[Kind]], decode: bool | Intensity
) -> tuple[dict[str, Sequence[Kind]], dict[Path, str]]:
    if decode:
        intensity = decode if isinstance(decode, Intensity) else None
        with ThreadPoolExecutor(min(usable_cores(), MOST_DECODING_THREADS)) as pool:
            samples = {
                split: list(pool.map(partial(_decoded, intensity=intensity), found)) for split, found in samples.items()
            }
    skipped = {sample.path: sample.fault for found in samples.values() for sample in found if sample.fault}
    if any(found and all(sample.fault for sample in found) for found in samples.values()):
        raise Mistakes(list(skipped.values()))
    for fault in skipped.values():
        note_left_out(fault)
    return {split: [sample for sample in found if not sample.fault] for split, found in samples.items()}, skipped


def _decoded(sample: Kind, intensity: Intensity | None) -> Kind:
    try:
        read_image(sample.path, 1, intensity)
    except UnreadableImage as error:
        return replace(sample, fault=str(error))
    return sample
