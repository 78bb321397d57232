"""Finding each image's own label file, and noticing labels that have lost their images."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.classes import some
from spikedet.sw.data.layout import IMAGES_WORD, by_folder, files_under, split_of

BOX_FOLDERS, BOX_SUFFIXES = ("labels", "annotations", "labeltxt"), (".txt", ".xml")
MASK_FOLDERS, MASK_SUFFIXES = ("masks", "segmentationclass", "annotations", "labels"), (".png", ".tif", ".tiff", ".bmp")
NWPU_IMAGES, NWPU_LABELS = "positive image set", "ground truth"
# Where DOTA's archives unpack beside `images`. Version 2.0 has more images; else papers mean version 1.0.
DOTA_FOLDERS = (
    *("labelTxt-v2.0/DOTA-v2.0_{split}", "labelTxt-v2.0", "labelTxt-v1.0/labelTxt", "labelTxt-v1.0"),
    *("labelTxt/labelTxt", "labelTxt", "labelTxt-v1.5/DOTA-v1.5_{split}", "labelTxt-v1.5", "annfiles"),
)
NOT_LABELS = re.compile(r"(classes|labels|labelmap|readme.*|licen[cs]e|notes|train|val|valid|test)\.\w+|.*\.aux\.xml")
STRAY_SHARE, MOST_STRAYS = 0.02, 10


class LabelFinder:
    """Looks for `1.txt` or `1.jpg.txt`, in any letter case. Each folder is listed once."""

    def __init__(self, folders: Sequence[str] = BOX_FOLDERS, suffixes: Sequence[str] = BOX_SUFFIXES) -> None:
        self.folder_names, self.suffixes = folders, suffixes
        self._entries: dict[Path, dict[str, str]] = {}
        self._homes: dict[Path, list[Path]] = {}

    def find(self, image: Path) -> Path | None:
        if not (homes := self.homes(image.parent)):
            return None
        names = [f"{stem}{suffix}" for suffix in self.suffixes for stem in (image.name, image.stem)]
        found = [file for name in names for home in homes if (file := self._entry(home, name))]
        if len(found) > 1:  # an empty file gives way to one of another format
            found.sort(key=lambda file: not (file.is_file() and file.stat().st_size))
        return found[0] if found else None

    def homes(self, folder: Path) -> list[Path]:
        """Where the labels of a folder's images are: `labels/val` for `images/val`, and so on."""
        if folder not in self._homes:
            self._homes[folder] = list(filter(self._holds_labels, dict.fromkeys(self._twins(folder))))
        return self._homes[folder]

    def _holds_labels(self, folder: Path) -> bool:
        return any(name.endswith(tuple(self.suffixes)) for name in self._listing(folder))

    def _mirrors(self, folder: Path) -> Iterator[tuple[Path, Path]]:
        """Each `images` folder from `folder` upwards, with each folder of labels beside it."""
        for root in _image_roots(folder):
            twins = (self._entry(root.parent, IMAGES_WORD.sub(name, root.name)) for name in self.folder_names)
            yield from ((root, twin) for twin in twins if twin)

    def _twins(self, folder: Path) -> Iterator[Path]:
        yield from (twin / folder.relative_to(root) for root, twin in self._mirrors(folder))
        if self.suffixes != BOX_SUFFIXES:
            return
        for root in _image_roots(folder):
            versions = (root.parent / name.format(split=split_of(root.parent.name)) for name in DOTA_FOLDERS)
            yield from islice(filter(self._holds_labels, versions), 1)
        if folder.name.lower().replace("_", " ") == NWPU_IMAGES:
            yield from filter(None, (self._entry(folder.parent, NWPU_LABELS.replace(" ", gap)) for gap in " _"))
        yield folder

    def _listing(self, folder: Path) -> dict[str, str]:
        """The folder's visible names, under themselves and in lower case."""
        if folder not in self._entries:
            try:
                names = sorted(name for name in os.listdir(folder) if name[0] != ".")  # noqa: PTH208
            except (FileNotFoundError, NotADirectoryError):
                names = []
            except OSError as error:
                raise SpikedetError(f"Cannot look for labels in {folder}: {error.strerror}.") from error
            self._entries[folder] = {name.lower(): name for name in names} | {name: name for name in names}
        return self._entries[folder]

    def _entry(self, folder: Path, name: str) -> Path | None:
        listing = self._listing(folder)
        found = listing.get(name) or listing.get(name.lower())
        return folder / found if found else None

    def pair(self, images: Sequence[Path], every_image: Iterable[Path]) -> dict[Path, Path | None]:
        """Each image's label file. `every_image` has the other splits too, where a lost label may be."""
        pairs = {image: self.find(image) for image in images}
        owners: dict[Path, Path] = {}
        for image, file in pairs.items():
            if file and (other := owners.setdefault(file, image)) != image:
                raise SpikedetError(f"{file} could label both {other} and {image}. Remove or rename one of them.")
        if None in pairs.values():
            homes = {folder: self.homes(folder) for folder in by_folder([*images, *every_image])}
            self.check_strays(pairs, homes)
        return pairs

    def check_strays(self, pairs: Mapping[Path, Path | None], homes: Mapping[Path, Sequence[Path]]) -> None:
        """Stop where labels match no image while images lack labels, since those would be taken as background."""
        bare = [image for image, file in pairs.items() if file is None]
        bare_names, own_homes = set(map(_name_words, bare)), {h for f in by_folder(pairs) for h in homes.get(f, ())}
        orphans = [file for file in self._orphans(homes) if file.parent in own_homes or _name_words(file) in bare_names]
        strays = min(len(bare), len(orphans))
        alike = strays == 1 and any(_name_words(i) <= _name_words(file) for i in bare for file in orphans)
        text = (
            f"Some label files match no image or recording ({some(list(map(str, orphans)))}), while others have no "
            f"label file ({some(list(map(str, bare)))})."
        )
        if alike or strays > max(1, min(STRAY_SHARE * len(pairs), MOST_STRAYS)):
            raise SpikedetError(f"{text} Give each label its image's name and split, or remove the stray labels.")
        if strays:
            logging.getLogger(__name__).warning("%s Those count as background.", text)

    def _stems(self, folder: Path) -> set[str]:
        """What a label may be called, but for its suffix, to belong to a file in this folder."""
        names = {name.lower() for name in self._listing(folder) if not name.lower().endswith(BOX_SUFFIXES)}
        return names | {name.rpartition(".")[0] for name in names}

    def _orphans(self, homes: Mapping[Path, Sequence[Path]]) -> Iterator[Path]:
        owned: dict[Path, set[str]] = {}
        for folder, places in homes.items():
            stems = self._stems(folder)
            for home in places:
                owned.setdefault(home, set()).update(stems)
        for root, twin in {mirror for folder in homes for mirror in self._mirrors(folder)}:
            for home in by_folder(files_under(twin, self.suffixes)):  # Labels may lie in a folder that mirrors none.
                owned.setdefault(home, self._stems(root / home.relative_to(twin)))
        for home, stems in owned.items():
            for name in dict.fromkeys(self._listing(home).values()):
                stem, dot, suffix = name.lower().rpartition(".")
                if dot + suffix in self.suffixes and stem not in stems and not NOT_LABELS.fullmatch(name.lower()):
                    yield home / name


def _image_roots(folder: Path) -> list[Path]:
    return [root for root in (folder, *folder.parents) if IMAGES_WORD.match(root.name)]


def _name_words(file: Path) -> frozenset[str]:
    """What is left of a name when it is copied or renumbered: `061 (1).txt` has the words of `61.jpg`."""
    return frozenset(word.lstrip("0") for word in re.findall(r"[^\W_]+", file.stem.lower()))
