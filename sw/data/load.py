"""From the path that a user gives to a dataset."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import coco, config, voc, yolo
from spikedet.sw.data.dataset import Dataset, Mistakes, Sample, read_lines
from spikedet.sw.data.images import UnreadableImage, list_images, note_left_out, read_image
from spikedet.sw.data.layout import SPLIT_WORD, label_file, label_places, named_like, split_of, written_path

DECODING_THREADS = 4
HELD_OUT = 10  # one image in this many validates, where a dataset has no validation split
NAME_FILES = ("classes.txt", "*.names", "labels/classes.txt", "labels/*/classes.txt", "*/classes.txt")
SPLITS = ("train", "val", "test")
LIST_NAMES = ("test", "trainval", "train", "valid", "val")  # a later list overrules an earlier one
YAML = (".yaml", ".yml")
DATASET_SUFFIXES = (*YAML, ".json")
Kind = TypeVar("Kind", bound=Sample)
Splits = tuple[tuple[str, ...], dict[str, list[Kind]]]
Described = tuple[Splits[Kind], list[Path]]  # with the files that told the splits and the names
Source = TypeVar("Source")
log = logging.getLogger(__name__)


class Unlabelled(SpikedetError):
    """There are images, but no label files."""


class Medium(NamedTuple, Generic[Kind]):
    """What a dataset is made of, and how its labels are read."""

    plural: str
    list_files: Callable[[Path], list[Path]]
    read_labels: Callable[[Path, dict[str, list[Path]], tuple[str, ...]], Splits[Kind]]
    read_coco: Callable[[Mapping[str, Path]], Splits[Kind]] | None = None


def load_dataset(
    path: Path | str, splits: Sequence[str] = ("train", "val"), *, decode: bool = False
) -> Dataset[Sample]:
    """Read a `data.yaml`, a COCO JSON file or a folder, and check every label of the given splits.

    Images whose headers are damaged are set aside. With `decode`, so are those that are damaged further in.
    """
    return load(Path(path).absolute(), splits, IMAGES, decode)


def load(path: Path, splits: Sequence[str], medium: Medium[Kind], decode: bool = False) -> Dataset[Kind]:
    if not path.exists():
        raise SpikedetError(f"There is no dataset at {path}. Give a data.yaml, a COCO JSON file or a folder.")
    if path.is_dir():
        (names, samples), described_by = _from_folder(path, splits, medium)
    elif path.suffix.lower() in YAML:
        (names, samples), described_by = _from_yaml(path, splits, medium)
    elif path.suffix.lower() == ".json" and medium.read_coco:
        siblings = _with_siblings(path)
        with _choosing(path, siblings, splits) as chosen:
            (names, samples), described_by = medium.read_coco(chosen), list(siblings.values())
    else:
        raise SpikedetError(f"{path} is not a dataset of {medium.plural}. Give {_ways(medium)}.")
    samples, skipped = _readable(samples, decode)
    if empty := [split for split in samples if not samples[split]]:
        raise SpikedetError(f"The {empty[0]} split of {path} has no {medium.plural}.")
    if "val" in splits and "val" not in samples:
        log.warning("%s has no validation split, so one image in %d is held out as one.", path, HELD_OUT)
        samples["val"] = samples["train"][::HELD_OUT]
        del samples["train"][::HELD_OUT]
    return Dataset(names, samples.get("train", ()), samples.get("val", ()), skipped, tuple(described_by))


def _readable(samples: dict[str, list[Kind]], decode: bool) -> tuple[dict[str, list[Kind]], dict[Path, str]]:
    if decode:
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            samples = {split: list(pool.map(_decoded, found)) for split, found in samples.items()}
    skipped = {sample.path: sample.fault for found in samples.values() for sample in found if sample.fault}
    if any(found and all(sample.fault for sample in found) for found in samples.values()):
        raise Mistakes(list(skipped.values()))
    for fault in skipped.values():
        note_left_out(fault)
    return {split: [sample for sample in found if not sample.fault] for split, found in samples.items()}, skipped


def _decoded(sample: Kind) -> Kind:
    try:
        read_image(sample.path, 1)
    except UnreadableImage as error:
        return replace(sample, fault=str(error))
    return sample


def _ways(medium: Medium) -> str:
    return "a data.yaml, a COCO JSON file or a dataset folder" if medium is IMAGES else "a data.yaml or a folder"


@contextmanager
def _choosing(path: Path, found: Mapping[str | None, Source], splits: Sequence[str]) -> Iterator[dict[str, Source]]:
    """Which of the parts found serve as the splits wanted. `None` is the part that names no split."""
    chosen, note = {split: found[split] for split in splits if split in found}, ""
    if "train" in splits and "train" not in chosen:
        if None not in found:
            raise SpikedetError(f"{path} has no training split. Name its folder or file `train`.")
        chosen = {"train": found[None], **chosen}
    if "val" in splits and "val" not in chosen:
        if "test" in found:
            chosen["val"], note = found["test"], "has no validation split, so its test split serves as one"
        elif "train" not in splits:
            if "train" in found or None not in found:
                raise SpikedetError(f"{path} has no validation split. Name its folder or file `val`.")
            chosen["val"], note = found[None], "is not split, so all of it is scored"
    yield chosen
    if note:  # only once they have proved to be a dataset
        log.warning("%s %s.", path, note)


def _with_siblings(file: Path) -> dict[str | None, Path]:
    """A COCO file, and those whose paths differ from its own only in the split."""

    def pattern(path: Path) -> str:
        return SPLIT_WORD.sub("*", str(path))

    near = [*coco.files_in(file.parent.parent), *coco.files_in(file.parent)]
    found = {coco.split_of_file(other): other for other in [*near, file] if pattern(other) == pattern(file)}
    if len(found) == 1:
        return {None: file}
    return {**found, "val": file} if coco.split_of_file(file) == "test" else found


def _from_yaml(file: Path, splits: Sequence[str], medium: Medium[Kind]) -> Described[Kind]:
    described = config.read_config(file)
    entries: dict[str | None, list[str]] = {s: getattr(described, s) for s in SPLITS if getattr(described, s)}
    root = file.parent / described.path
    with _choosing(file, entries, splits) as chosen:
        places = {split: [config.locate(file, described, entry) for entry in chosen[split]] for split in chosen}
    images = {
        split: [image for place in listed for image in config.files_at(place, root, medium.list_files)]
        for split, listed in places.items()
    }
    count = min(described.nc or 0, yolo.MAX_CLASSES)
    names = tuple(described.names or map(str, range(count)))
    return medium.read_labels(file, images, names), [file, *chain(*places.values())]


def _from_folder(folder: Path, splits: Sequence[str], medium: Medium[Kind]) -> Described[Kind]:
    yamls = named_like(folder, *(f"*{suffix}" for suffix in YAML))
    if yamls := [file for file in yamls if file.stem.lower() in ("data", "dataset")] or yamls:
        return _from_yaml(_only(folder, yamls), splits, medium)
    images = medium.list_files(folder)
    if not images:
        raise SpikedetError(f"There are no {medium.plural} in {folder}. Give {_ways(medium)}.")
    jsons = coco.files_in(folder)
    if medium.read_coco and jsons and not _label_suffix(images):
        by_split = {
            split: [f for f in jsons if coco.split_of_file(f) == split] for split in map(coco.split_of_file, jsons)
        }
        with _choosing(folder, by_split, splits) as chosen:
            files = {split: _only(folder, candidates) for split, candidates in chosen.items()}
            return medium.read_coco(files), [*files.values(), *filter(coco.split_of_file, jsons)]
    name_files = named_like(folder, *NAME_FILES)[:1]
    names = tuple(name for file in name_files for name in read_lines(file))
    lists = named_like(folder, *(f"{home}{name}.txt" for name in LIST_NAMES for home in ("", "**/ImageSets/Main/")))
    with _choosing(folder, _split_images(folder, images, lists), splits) as chosen:
        return medium.read_labels(folder, chosen, names), [*name_files, *lists]


def _only(folder: Path, files: list[Path]) -> Path:
    if len(files) > 1:
        raise SpikedetError(f"{folder} holds both {files[0].name} and {files[1].name}. Give the file that you mean.")
    return files[0]


def _split_images(folder: Path, images: list[Path], lists: list[Path]) -> dict[str | None, list[Path]]:
    """By the names of their folders or else by lists, such as VOC's `ImageSets/Main/train.txt`."""
    listed = {
        stem: split_of(file.stem)
        for file in lists
        for line in read_lines(file)
        for stem in (line, written_path(line).stem)
    }
    found: dict[str | None, list[Path]] = {}
    for image in images:
        found.setdefault(split_of(*image.relative_to(folder).parent.parts) or listed.get(image.stem), []).append(image)
    return found


def _label_suffix(images: list[Path]) -> str | None:
    return next((suffix for image in images for suffix in (".txt", ".xml") if label_file(image, suffix)), None)


def _read_labels(source: Path, images: dict[str, list[Path]], names: tuple[str, ...]) -> Splits[Sample]:
    for split, files in images.items():
        if files and not _label_suffix(files):
            raise Unlabelled(
                f"No image of the {split} split of {source} has a label file. For {files[0]}, "
                f"expected {next(label_places(files[0], '.txt'))} (YOLO) or a .xml in its place (Pascal VOC)."
            )
    every_image = [image for files in images.values() for image in files]
    if _label_suffix(every_image) == ".xml":
        names = names or voc.read_names(every_image)
        return names, {split: voc.read_samples(files, names) for split, files in images.items()}
    samples = {split: yolo.read_samples(files, len(names) or yolo.MAX_CLASSES) for split, files in images.items()}
    highest = max((sample.classes.max(initial=0) for split in samples.values() for sample in split), default=0)
    return names or tuple(map(str, range(highest + 1))), samples


IMAGES = Medium("images", list_images, _read_labels, coco.read)
