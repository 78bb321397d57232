"""The habits by which datasets name their splits and place their label files."""

import re
from collections.abc import Iterator
from pathlib import Path

SPLIT_WORD = re.compile(r"(?<![a-z])(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])", re.IGNORECASE)
IMAGES_WORD = re.compile(r"^(jpeg)?images(?![a-z])", re.IGNORECASE)
LABEL_FOLDERS = ("labels", "Labels", "Annotations", "annotations")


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
    """A path from inside a file, which may have been written on Windows."""
    return Path(text.strip().replace("\\", "/")).expanduser()
