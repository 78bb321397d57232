"""What a dataset holds before its labels are read, and which of its parts serve as the splits."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spikedet.support.errors import SpikedetError

ListFiles = Callable[[Path], list[Path]]
Parts = Mapping[str | None, Sequence[Path]]
"""The files of `train`, `val` and `test`. Those under `None` name no split."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contents:
    source: Path
    parts: Parts
    names: tuple[str, ...] = ()
    described_by: Sequence[Path] = ()
    roots: Sequence[Path] = ()  # the folders that `data.yaml` names
    pose_values: int = 0  # the numbers that follow each box in YOLO's pose labels
    faults: Mapping[str | None, SpikedetError] = field(default_factory=dict)  # of parts that could not be listed

    def every_file(self) -> Iterator[Path]:
        return (file for part in self.parts.values() for file in part)

    def files_of(self, chosen: Mapping[str, str | None]) -> dict[str, Sequence[Path]]:
        """The files of the parts that `choose_parts` gave."""
        if fault := next((self.faults[part] for part in chosen.values() if part in self.faults), None):
            raise fault
        return {split: self.parts[part] for split, part in chosen.items()}


def choose_parts(source: Path, found: Collection[str | None], splits: Sequence[str]) -> dict[str, str | None]:
    """Which part serves as each of the splits that are wanted. A validation split may still have to be held out."""
    chosen: dict[str, str | None] = {split: split for split in splits if split in found}
    if "train" in splits and "train" not in chosen:
        if None not in found:
            raise SpikedetError(f"{source} has no training split. Name its folder or file `train`.")
        chosen = {"train": None, **chosen}
    if "val" in splits and "val" not in chosen:
        if "test" in found:
            chosen["val"] = "test"
        elif "train" not in splits:
            if "train" in found or None not in found:
                raise SpikedetError(
                    f"{source} has no validation split. Name its folder, file or list `val`. To score the training "
                    "split, give its own folder."
                )
            chosen["val"] = None
    return chosen


def apart(source: Path, parts: Parts) -> dict[str | None, list[Path]]:
    """Each file once, and none in training that is also held out, as when `train: images` and `val: images/val`."""
    files = {split: {_identity(file): file for file in reversed(part)} for split, part in parts.items()}
    train = files.get("train", {})
    for split in ("val", "test"):
        if not (shared := train.keys() & files.get(split, {}).keys()):
            continue
        if len(shared) < len(train) or len(shared) < len(files[split]):
            outer = train if len(shared) < len(train) else files[split]
            for key in shared:
                del outer[key]
        elif split == "val":
            log.warning("%s validates on its training split, so its scores say nothing of other data.", source)
    return {split: list(reversed(found.values())) for split, found in files.items()}


def _identity(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return file
    return (status.st_dev, status.st_ino, file.name) if status.st_ino else file
