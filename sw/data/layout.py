"""The habits by which datasets name their files, folders and splits."""

import os
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from spikedet.support.errors import SpikedetError

SPLIT_WORD = re.compile(r"(?<![a-z])(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])", re.IGNORECASE)
IMAGES_WORD = re.compile(r"^(jpeg)?images(?![a-z])", re.IGNORECASE)
MAX_NAME_BYTES = 255
SPLITS = ("train", "val", "test")


def files_under(folder: Path, suffixes: Container[str]) -> list[Path]:
    """In order, and through links to folders. Hidden files, such as macOS's `._` copies, are left out."""
    found = []
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        above = {os.path.realpath(each) for each in (here, *here.parents)}  # a link to one of these would never end
        folders[:] = [name for name in folders if name[0] != "." and os.path.realpath(here / name) not in above]
        found += [here / name for name in names if name[0] != "." and name[name.rfind(".") :].lower() in suffixes]
    return sorted(found, key=lambda path: path.parts)


def by_folder(files: Iterable[Path]) -> dict[Path, list[Path]]:
    folders: dict[tuple[str, ...], list[Path]] = {}  # A tuple is far quicker to make and hash than a path.
    for file in files:
        folders.setdefault(file.parts[:-1], []).append(file)
    return {held[0].parent: held for held in folders.values()}


def named_like(folder: Path, *patterns: str) -> list[Path]:
    """The visible files that match each pattern in turn, in any letter case."""
    caseless = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", each.lower()) for each in patterns)
    return [file for each in caseless for file in sorted(folder.glob(each)) if file.name[0] != "." and file.is_file()]


def split_of(*names: str) -> str | None:
    """`train`, `val` or `test`, from the last of the file or folder names that says so."""
    words = SPLIT_WORD.findall("/".join(names))
    return next((split for split in SPLITS if words and words[-1].lower().startswith(split)), None)


def split_of_folders(names: Sequence[str]) -> str | None:
    """The split of the files below these nested folders.

    A folder that is named after a split alone counts before one such as `train_station`. Among those, training comes
    last, so that neither `train/val` nor the class folder `val/train` is trained on.
    """
    plain = {split_of(name) for name in names if SPLIT_WORD.fullmatch(name.rstrip("0123456789_-"))}
    return next(filter(None, [*(s for s in ("val", "test", "train") if s in plain), *map(split_of, names)]), None)


def written_path(text: str) -> Path:
    """A path from inside a file, which may have been written on Windows, or pasted there with its quotes."""
    if any(len(part.encode(errors="replace")) > MAX_NAME_BYTES for part in re.split(r"[/\\]", text)):
        raise SpikedetError(f"The dataset names {text[:60]!r}…, which is too long for a file. Mend that entry.")
    # Unlike Path's, this `expanduser` leaves a name such as `~a.jpg` alone.
    return Path(os.path.expanduser(text.strip().strip('"').replace("\\", "/").replace("\0", "")))  # noqa: PTH111
