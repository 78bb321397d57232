"""Classification: a folder for each class, of images or of recordings."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from spikedet.sw.data.classes import numbers_as_names, some
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.dataset import Labelled, Sample, Unlabelled, parse_all
from spikedet.sw.data.layout import by_folder

LOOSE_SHARE = 0.1  # of a split's files that may lie outside any class's folder
Kind = TypeVar("Kind", bound=Sample)


def class_of_each(contents: Contents) -> dict[Path, str]:
    """The class of each folder of files. It is empty unless there are several classes."""
    classes: dict[Path, str] = {}
    alone: list[Path] = []
    for part in contents.parts.values():
        folders = by_folder(part)
        below = {folder: _below_root(folder, contents.roots) for folder in folders}
        shared = len(os.path.commonprefix(list(below.values())))  # noqa: RUF071
        found = {folder: parts[shared] for folder, parts in below.items() if len(parts) > shared}
        if len(folders) == 1:
            alone += folders
        elif sum(len(folders[folder]) for folder in found) >= (1 - LOOSE_SHARE) * len(part):
            classes |= found
    names = set(classes.values())
    return classes | {folder: folder.name for folder in alone if folder.name in names} if len(names) > 1 else {}


def _below_root(folder: Path, roots: Sequence[Path]) -> tuple[str, ...]:
    return min(
        (folder.relative_to(root).parts for root in roots if folder.is_relative_to(root)), key=len, default=folder.parts
    )


def read_classes(
    contents: Contents, files: Mapping[str, Sequence[Path]], read: Callable[[Path], Kind]
) -> Labelled[Kind]:
    """Every split's folders count towards the names, so that a class keeps its number where a split lacks it."""
    classes = class_of_each(contents)
    for split, part in files.items():
        if part and not any(file.parent in classes for file in part):
            raise Unlabelled(
                f"The {split} split of {contents.source} has no folder for each class. "
                f"For {part[0]}, expected {split}/CLASS/{part[0].name}, with at least two classes."
            )
    if loose := [str(file) for part in files.values() for file in part if file.parent not in classes]:
        logging.getLogger(__name__).warning("These are in no class's folder, and are left out: %s.", some(loose))
    names, numbers = _numbered(sorted(set(classes.values())), contents.names)

    def sample(file: Path) -> Kind:
        return replace(read(file), category=numbers[classes[file.parent]])

    return Labelled(
        names, {s: parse_all(sample, [f for f in part if f.parent in classes]) for s, part in files.items()}
    )


def _numbered(folders: list[str], stated: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The names, and each folder's class: by the stated names, else by the folder's number, else alphabetically."""
    if set(folders) <= set(stated):
        return stated, {folder: stated.index(folder) for folder in folders}
    if all(folder.isdecimal() for folder in folders):
        numbers = {folder: int(folder) for folder in folders}
        count = max(numbers.values()) + 1
        if count <= 2 * len(folders) + 10:  # else they are years or codes
            return stated if len(stated) >= count else numbers_as_names(count), numbers
    return tuple(folders), {folder: number for number, folder in enumerate(folders)}
