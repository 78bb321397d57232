"""Finding each recording's label file."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.dataset import Unlabelled
from spikedet.sw.data.label_files import LabelFinder
from spikedet.sw.data.layout import by_folder
from spikedet.sw.events.formats import BOX_FILE_ENDING

LABEL_FOLDERS = ("xml", "yolo", "labels", "Labels", "Annotations", "annotations")
CAMERA_ENDING = re.compile(r"(_td|_cd)?(\.dat|\.raw)?$", re.IGNORECASE)  # RVT's copy of Gen1 has `X_td.dat.h5`


class RecordingLabels(LabelFinder):
    """Prophesee's box files and N-Caltech101's outlines come before YOLO and VOC files."""

    def find(self, recording: Path) -> Path | None:
        return next(filter(Path.is_file, _own_formats(recording)), None) or super().find(recording)

    def _twins(self, folder: Path) -> Iterator[Path]:
        yield folder
        for root in (root for root in (folder, folder.parent) if root.name):
            yield from (root.with_name(name) / folder.relative_to(root) for name in LABEL_FOLDERS)


def _own_formats(recording: Path) -> Iterator[Path]:
    for stem in (CAMERA_ENDING.sub("", recording.stem, count=1), recording.stem):
        yield from (recording.with_name(stem + BOX_FILE_ENDING).with_suffix(suffix) for suffix in (".npy", ".NPY"))
    if recording.name.startswith("image_") and (root := recording.parent.parent).name:
        name = recording.name.replace("image_", "annotation_", 1)
        yield root.with_name(f"{root.name}_annotations") / recording.parent.name / name


def has_labels(recordings: Iterable[Path]) -> bool:
    return any(map(RecordingLabels(suffixes=(".xml", ".txt")).find, recordings))


def pair_labels(contents: Contents, recordings: Mapping[str, Sequence[Path]]) -> dict[Path, Path | None]:
    """Each recording's label file. Of one that was converted and lies there in two formats, the first is taken."""
    finder = RecordingLabels(suffixes=(".xml", ".txt"))
    found = {path: finder.find(path) for paths in recordings.values() for path in paths}
    for split, paths in recordings.items():
        if paths and not any(found[path] for path in paths):
            raise Unlabelled(
                f"No recording of the {split} split of {contents.source} has a label file. For {paths[0]}, expected "
                f"{next(_own_formats(paths[0])).name}, or a YOLO .txt or a Pascal VOC .xml of the same name."
            )
    owners = {file: path for path, file in reversed(found.items())}
    pairs = {path: file for path, file in found.items() if not file or owners[file] == path}
    if None in owners:
        if any(file and file.suffix.lower() == ".npy" for file in owners):
            name = next(_own_formats(owners[None])).name
            raise SpikedetError(f"{owners[None]} has no {name}. Add its labels, or take it out of the dataset.")
        finder.check_strays(pairs, {folder: finder.homes(folder) for folder in by_folder(contents.every_file())})
    return pairs
