"""Telling a dataset's own images from the copies, drawings and masks that come with it."""

import filecmp
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from spikedet.sw.data.label_files import MASK_FOLDERS, LabelFinder
from spikedet.sw.data.layout import IMAGES_WORD, by_folder, named_like, split_of

NOT_PHOTOGRAPHS = re.compile(rf"({'|'.join(MASK_FOLDERS)}|segmentationobject)(?![a-z])", re.I)
BACKGROUNDS = re.compile("negative|background", re.IGNORECASE)
SSDD_EXTRAS = re.compile(r"JPEGImages(_test_(in|off)shore|.*_GT.*)")
SSDD_SPLITS = ("JPEGImages_train", "JPEGImages_test")


def photographs(root: Path, files: Sequence[Path]) -> list[Path]:
    """The files below `root`, without the folders beside an `images` folder that only repeat or mask it."""
    folders, finder = by_folder(files), LabelFinder()
    beside: dict[Path, list[Path]] = {}  # each `images` folder's parent, with the files in it
    for folder, held in folders.items():
        for top in _from(root, folder):
            if top.name.lower() in ("images", "jpegimages", *map(str.lower, SSDD_SPLITS)):
                beside.setdefault(top.parent, []).extend(held)
    labelled = {home: {file.stem for file in held if finder.find(file)} for home, held in beside.items()}
    left_out = {folder for folder, held in folders.items() if _is_extra(root, folder, held, labelled, finder)}
    return [file for file in files if not left_out or file.parent not in left_out]


def _from(root: Path, folder: Path) -> list[Path]:
    """The folders from below `root` down to `folder`."""
    return [folder, *folder.parents][: len(folder.parts) - len(root.parts)][::-1]


def _is_extra(
    root: Path, folder: Path, held: list[Path], labelled: Mapping[Path, set[str]], finder: LabelFinder
) -> bool:
    for top in (top for top in _from(root, folder) if top.parent in labelled):
        if top.name == "JPEGImages" or top.name in SSDD_SPLITS:
            return _is_ssdd_copy(top)
        if NOT_PHOTOGRAPHS.match(top.name) or SSDD_EXTRAS.fullmatch(top.name):
            return True
        if top.name.lower() == "images" or BACKGROUNDS.search(top.name):
            continue
        if split_of(top.name) and IMAGES_WORD.match(top.name):
            continue
        twins = sum(file.stem in labelled[top.parent] for file in held)
        if twins > len(held) / 2 and not any(map(finder.find, held)):
            logging.getLogger(__name__).warning("%s repeats the names of labelled images, so it is left out.", folder)
            return True
    return False


def _is_ssdd_copy(folder: Path) -> bool:
    """SSDD's download has every image in `JPEGImages`, split by lists, and again in a folder for its split."""
    home = folder.parent
    if not all((home / name).is_dir() for name in ("JPEGImages", *SSDD_SPLITS)):
        return False
    return (folder.name == "JPEGImages") != bool(named_like(home, "ImageSets/Main/test.txt"))


def without_copies(files: Sequence[Path]) -> list[Path]:
    """Of files with the same name and the same bytes, the first that has labels."""
    namesakes: dict[tuple[str, int], list[Path]] = {}
    for file in filter(Path.is_file, files):
        namesakes.setdefault((file.name, file.stat().st_size), []).append(file)
    finder, copies = LabelFinder(), set()
    for group in (group for group in namesakes.values() if len(group) > 1):
        first, *others = sorted(group, key=lambda file: finder.find(file) is None)
        copies |= {other for other in others if filecmp.cmp(first, other, shallow=False)}
    return [file for file in files if file not in copies]
