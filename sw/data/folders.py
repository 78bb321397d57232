"""The contents of a `data.yaml`, and of a folder that has none."""

import logging
import math
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import config, yolo
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.data.contents import Contents, ListFiles, Parts, apart
from spikedet.sw.data.dataset import read_lines
from spikedet.sw.data.layout import IMAGES_WORD, SPLITS, by_folder, named_like, split_of, split_of_folders, written_path
from spikedet.sw.data.photographs import photographs

YAML = (".yaml", ".yml")
YAML_NAMES = [f"{stem}{suffix}" for stem in ("data", "dataset") for suffix in YAML]
NAME_FILES = (
    *("classes.txt", "*.names", "labels/classes.txt", "labels/*/classes.txt"),
    *("*/classes.txt", "*/labels/classes.txt", "*/_darknet.labels"),
)
LIST_NAMES = ("trainval", "train", "test", "valid", "validation", "val")  # a later list overrules an earlier one
SSDD_HOMES = ("Official-SSDD-OPEN", "BBox_SSDD", "voc_style")  # its other folders have the same images again


def entry_of(path: Path) -> Path:
    """The `data.yaml` that a folder stands for, or else the folder that its archive unpacked into."""
    if not path.is_dir():
        return path
    if yamls := named_like(path, *YAML_NAMES) or named_like(path, *(f"*{suffix}" for suffix in YAML)):
        return only(path, yamls)
    entries = [entry for entry in path.glob("[!.]*") if not entry.name.lower().startswith(("__", "readme", "licen"))]
    if ssdd := [entry for entry in entries if entry.name in SSDD_HOMES and entry.is_dir()]:
        return entry_of(ssdd[0])
    inner = entries[0] if len(entries) == 1 else path
    wraps = inner != path and inner.is_dir() and not inner.is_symlink()
    return entry_of(inner) if wraps and not split_of(inner.name) and not IMAGES_WORD.match(inner.name) else path


def only(folder: Path, files: Sequence[Path]) -> Path:
    if len(files) > 1:
        first, second = (file.relative_to(folder) for file in files[:2])
        raise SpikedetError(f"{folder} holds both {first} and {second}. Give the file that you mean.")
    return files[0]


def yaml_contents(file: Path, list_files: ListFiles) -> Contents:
    """A split that is named but missing is a mistake only once it is asked for."""
    described = config.read_config(file)
    root = file.parent / written_path(described.path)
    parts: dict[str | None, Sequence[Path]] = {}
    faults: dict[str | None, SpikedetError] = {}
    places: list[Path] = []

    def files_at(place: Path) -> list[Path]:
        places.append(place)
        return photographs(place, list_files(place)) if place.is_dir() else config.listed_files(place, root)

    for split in (split for split in SPLITS if getattr(described, split)):
        try:
            parts[split] = [*chain(*(files_at(config.locate(file, described, e)) for e in getattr(described, split)))]
        except SpikedetError as error:
            parts[split], faults[split] = [], error
    names, name_files = (tuple(described.names), []) if described.names else _names_in(file.parent)
    names = names or numbers_as_names(min(described.nc or 0, yolo.MAX_CLASSES))
    described_by = [file, *places, *name_files]
    return Contents(
        file, apart(file, parts), names, described_by, places, math.prod(described.kpt_shape or [0]), faults
    )


def own_files(folder: Path, list_files: ListFiles) -> tuple[list[Path], list[Path]]:
    """A folder's files, and the `data.yaml` of each other dataset inside it, whose files are not among them."""
    files = list_files(folder)
    below = {inner for each in by_folder(files) for inner in (each, *each.parents) if folder in inner.parents}
    nested = sorted(inner / name for inner in below for name in YAML_NAMES if (inner / name).is_file())
    own = [file for file in files if not any(file.is_relative_to(other.parent) for other in nested)]
    return photographs(folder, own), nested


def folder_contents(folder: Path, files: list[Path], list_folder: str = "Main") -> Contents:
    """`list_folder` is the one of Pascal VOC's `ImageSets` that has the task's splits."""
    names, name_files = _names_in(folder)
    homes = ("", "ImageSets/", f"**/ImageSets/{list_folder}/")
    found = named_like(folder, *(f"{home}*.txt" for home in homes))
    lists = [file for name in LIST_NAMES for file in found if file.stem.lower() == name]
    return Contents(folder, apart(folder, _split(folder, files, lists)), names, [*name_files, *lists])


def _names_in(folder: Path) -> tuple[tuple[str, ...], list[Path]]:
    """LabelImg writes a list into each folder, in the order in which it met the classes there."""
    files = named_like(folder, *NAME_FILES)
    files = [file for file in files if file.parent == folder][:1] or files
    listed = {file: tuple(read_lines(file)) for file in files}
    longest = max(listed, key=lambda file: len(listed[file]), default=folder)
    for file, names in listed.items():
        if names != listed[longest][: len(names)]:
            raise SpikedetError(f"{longest} and {file} number the classes differently. Renumber the labels of one.")
    return listed.get(longest, ()), files


def _split(folder: Path, files: list[Path], lists: list[Path]) -> Parts:
    """By lists, such as VOC's `ImageSets/Main/train.txt`, else by folders. No list moves a held-out folder's file."""
    by_name = _splits_of_folders(folder, files)
    splits = {file: by_name[file.parent] for file in files}
    namesakes: dict[str, list[Path]] = {}
    for file in files:
        namesakes.setdefault(file.stem, []).append(file)
    for listing in lists:
        split, lines = split_of(listing.stem), [line for line in read_lines(listing) if not line.startswith("#")]
        home = listing.parents[2] if listing.parent.parent.name.lower() == "imagesets" else folder
        matches = [_listed(line, namesakes, home, by_name, split) for line in lines]
        for line, found in zip(lines, matches, strict=True):
            if len({file.parent for file in found}) > 1:
                raise SpikedetError(
                    f"{listing} names {line}, which is both {found[0]} and {found[-1]}. Add its folder."
                )
            splits |= {file: split for file in found if by_name[file.parent] in (None, "train")}
        if missing := matches.count([]):
            logging.getLogger(__name__).warning("%d of the %d files in %s are not there.", missing, len(lines), listing)
    parts: dict[str | None, list[Path]] = {}
    for file, split in splits.items():
        parts.setdefault(split, []).append(file)
    return parts


def _listed(
    line: str, namesakes: dict[str, list[Path]], home: Path, by_name: dict[Path, str | None], split: str | None
) -> list[Path]:
    """The files that a line of a list can mean: those whose folders end most like the line's."""
    written = written_path(line)
    found = [file for file in namesakes.get(written.name) or namesakes.get(written.stem, []) if home in file.parents]

    def likeness(file: Path) -> tuple[int, bool]:
        ends = [file.parent.parts[::-1], written.parent.parts[::-1]]
        return len(os.path.commonprefix(ends)), by_name[file.parent] == split  # noqa: RUF071

    best = max(map(likeness, found), default=None)
    return [file for file in found if likeness(file) == best]


def _splits_of_folders(root: Path, files: list[Path]) -> dict[Path, str | None]:
    below = {folder: folder.relative_to(root).parts for folder in by_folder(files)}
    shared = len(os.path.commonprefix(list(below.values())))  # noqa: RUF071
    splits = {folder: split_of_folders(names[shared:]) for folder, names in below.items()}
    unnamed = [folder for folder, split in splits.items() if split is None]
    held_out = {name.lower() for names in below.values() for name in names[shared:]} & {
        "val",
        "valid",
        "validation",
        "test",
    }
    # Among many folders that name no split, `train` or `test_tube` is a class.
    if len(unnamed) == len(splits) or (len(unnamed) >= 2 * (len(splits) - len(unnamed)) and not held_out):
        return dict.fromkeys(below, split_of_folders(next(iter(below.values()), ())[:shared]))
    return splits
