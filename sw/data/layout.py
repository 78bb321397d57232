"""The habits by which datasets name their splits and place their label files."""

import os
import re
from collections.abc import Container, Iterator
from pathlib import Path

from spikedet.support.errors import SpikedetError

SPLIT_WORD = re.compile(r"(?<![a-z])(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])", re.IGNORECASE)
IMAGES_WORD = re.compile(r"^(jpeg)?images(?![a-z])", re.IGNORECASE)
MAX_NAME_BYTES = 255
LABEL_FOLDERS = ("labels", "Labels", "Annotations", "annotations")


def files_under(folder: Path, suffixes: Container[str]) -> list[Path]:
    """In order, and through links to folders. Hidden files, such as macOS's `._` copies, are left out."""
    found = []
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        above = {os.path.realpath(each) for each in (here, *here.parents)}  # a link to one of these would never end
        folders[:] = [name for name in folders if name[0] != "." and os.path.realpath(here / name) not in above]
        found += [here / name for name in names if name[0] != "." and Path(name).suffix.lower() in suffixes]
    return sorted(found)


def named_like(folder: Path, *patterns: str) -> list[Path]:
    """The visible files that match each pattern in turn, in any letter case."""
    caseless = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", each.lower()) for each in patterns)
    return [file for each in caseless for file in sorted(folder.glob(each)) if file.name[0] != "." and file.is_file()]


def split_of(*names: str) -> str | None:
    """`train`, `val` or `test`, from the last of the file or folder names that says so."""
    words = SPLIT_WORD.findall("/".join(names))
    return next((split for split in ("train", "val", "test") if words and words[-1].lower().startswith(split)), None)


def label_places(image: Path, suffix: str) -> Iterator[Path]:
    """`labels/val/1.txt` for `images/val/1.jpg`, `Annotations/1.xml` for `JPEGImages/1.jpg`, or beside the image."""
    twins = []
    if root := next((folder for folder in image.parents if IMAGES_WORD.match(folder.name)), None):
        twins = [root.with_name(IMAGES_WORD.sub(name, root.name)) / image.relative_to(root) for name in LABEL_FOLDERS]
    return (place.with_suffix(spelling) for spelling in (suffix, suffix.upper()) for place in [*twins, image])


def label_file(image: Path, suffix: str) -> Path | None:
    return next((place for place in label_places(image, suffix) if place.is_file()), None)


def written_path(text: str) -> Path:
    """A path from inside a file, which may have been written on Windows, or pasted there with its quotes."""
    if any(len(part.encode(errors="replace")) > MAX_NAME_BYTES for part in re.split(r"[/\\]", text)):
        raise SpikedetError(f"The dataset names {text[:60]!r}…, which is too long for a file. Mend that entry.")
    # Unlike Path's, this `expanduser` leaves a name such as `~a.jpg` alone.
    return Path(os.path.expanduser(text.strip().strip('"').replace("\\", "/").replace("\0", "")))  # noqa: PTH111
