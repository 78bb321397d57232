"""The labels of recordings: Prophesee's box files, N-Caltech101's outlines, and VOC or YOLO files as PEDRo has them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_bytes
from spikedet.sw.data import Sample, pixel_labels, voc, yolo
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.data.dataset import Label, parse_all
from spikedet.sw.data.layout import LABEL_FOLDERS
from spikedet.sw.data.load import Splits, Unlabelled
from spikedet.sw.events.formats import BOX_FILE_ENDING, open_recording
from spikedet.sw.events.recording import LATEST_US, Recording, Size, checked_size

GEN1_SIZE, GEN1_NAMES = (304, 240), ("car", "pedestrian")
BOX_FIELDS = ("class_id", "x", "y", "w", "h")
BOX_RECORD = np.dtype(
    [
        ("t", "<i8"),
        *((side, "<f4") for side in "xywh"),
        ("class_id", "<u4"),
        ("track_id", "<u4"),
        ("class_confidence", "<f4"),
    ]
)


@dataclass(frozen=True, eq=False)
class EventSample(Sample):
    """The boxes of a recording at one instant."""

    time_us: int = 0
    history_us: int = 0  # since the recording's first event
    simulated: bool = False
    gen1: bool = False  # in Gen1's layout and from a sensor of its size, and so scored by its protocol


def label_file(recording: Path) -> Path | None:
    spellings = (
        spelt for place in _label_places(recording) for spelt in (place, place.with_suffix(place.suffix.upper()))
    )
    return next(filter(Path.is_file, spellings), None)


def _box_file(recording: Path) -> Path:
    return recording.with_name(recording.stem.removesuffix("_td").removesuffix("_cd") + BOX_FILE_ENDING)


def _label_places(recording: Path) -> Iterator[Path]:
    yield _box_file(recording)
    if recording.name.startswith("image_") and (root := recording.parent.parent).name:
        name = recording.name.replace("image_", "annotation_", 1)
        yield root.with_name(f"{root.name}_annotations") / recording.parent.name / name
    for suffix, folder in ((".xml", "xml"), (".txt", "yolo")):
        yield recording.with_suffix(suffix)
        for root in (root for root in recording.parents[:2] if root.name):
            for name in (folder, *LABEL_FOLDERS):
                yield root.with_name(name) / recording.relative_to(root).with_suffix(suffix)


def read_labels(source: Path, recordings: dict[str, list[Path]], names: tuple[str, ...]) -> Splits[EventSample]:
    """A box file gives a sample for each of its times. Other labels hold at a recording's last event."""
    files = {path: label_file(path) for paths in recordings.values() for path in paths}
    for split, paths in recordings.items():
        if paths and not any(files[path] for path in paths):
            raise Unlabelled(
                f"No recording of the {split} split of {source} has a label file. For {paths[0]}, expected "
                f"{_box_file(paths[0]).name}, or a YOLO .txt or a Pascal VOC .xml of the same name."
            )
    labelled = {
        suffix: [f for f in files.values() if f and f.suffix.lower() == suffix] for suffix in (".npy", ".xml", ".bin")
    }
    if labelled[".npy"] and (bare := next((path for path, file in files.items() if not file), None)):
        raise SpikedetError(f"{bare} has no {_box_file(bare).name}. Add its labels, or take it out of the dataset.")
    names = names or voc.names_in(labelled[".xml"]) or tuple(sorted({f.parent.name for f in labelled[".bin"]}))

    # Only small things are kept of each recording, since a dataset may not fit in memory.
    size = _common_size(parse_all(lambda path: open_recording(path).size, files))

    def read(path: Path) -> list[EventSample]:
        return _samples(open_recording(path), files[path], size, names)

    splits = {split: [s for part in parse_all(read, paths) for s in part] for split, paths in recordings.items()}
    samples = [sample for split in splits.values() for sample in split]
    highest = max((sample.classes.max(initial=0) for sample in samples), default=0)
    if not names and highest < len(GEN1_NAMES) and all(sample.gen1 for sample in samples):
        names = GEN1_NAMES
    return names or tuple(map(str, range(highest + 1))), {split: list(found) for split, found in splits.items()}


def _common_size(sizes: Sequence[Size]) -> Size:
    """For recordings that state none: events in one of them may not reach the sensor's edges."""
    return max((size[0] for size in sizes), default=0), max((size[1] for size in sizes), default=0)


def _samples(recording: Recording, file: Path | None, size: Size, names: tuple[str, ...]) -> list[EventSample]:
    kind, class_count = file.suffix.lower() if file else "", len(names) or yolo.MAX_CLASSES
    if kind == ".npy" and size[0] <= GEN1_SIZE[0] and size[1] <= GEN1_SIZE[1]:
        size = GEN1_SIZE
    size = recording.stated_size or size
    instants: dict[int, list[Label]] = {}
    labels: list[Label] = []
    if file and kind == ".npy":
        instants = _read_boxes(file, class_count)
    elif file and kind == ".xml":
        stated, placed = voc.read_labels(file, names)
        size = checked_size(file, *stated) if all(stated) else size
        labels = pixel_labels.checked(placed, size, file, recording.path.name)
    elif file and kind == ".txt":
        labels = yolo.read_labels(file, *size, class_count)
    elif file:
        labels = [_read_outline(file, names)]
    first = next(recording.chunks(), None)

    def sample(time_us: int, labels: Iterable[Label]) -> EventSample:
        return replace(
            EventSample.from_labels(recording.path, *size, labels),
            time_us=time_us,
            history_us=time_us - int(first.t.min()) if first else 0,
            simulated=recording.simulated,
            gen1=kind == ".npy" and size == GEN1_SIZE and not recording.simulated,
        )

    return [sample(*instant) for instant in sorted((instants or {recording.summary.last_us: labels}).items())]


def _read_boxes(file: Path, class_count: int) -> dict[int, list[Label]]:
    table = map_npy(file)
    fields = table.dtype.names or ()
    keys = ("t" if "t" in fields else "ts", *BOX_FIELDS)
    if table.ndim != 1 or not all(key in fields and table.dtype[key].kind in "iuf" for key in keys):
        raise SpikedetError(f"{file} is not a box file, which has the fields t (or ts), {', '.join(BOX_FIELDS)}.")
    instants: dict[int, list[Label]] = {}
    for row, values in enumerate(zip(*(table[key].tolist() for key in keys), strict=True)):
        time, category, x, y, width, height = values
        if not np.isfinite(np.array(values, float)).all() or abs(time) >= LATEST_US:
            raise SpikedetError(f"{file}, row {row}: a number is not finite, or is far too large.")
        if category % 1 or not 0 <= category < class_count:
            raise SpikedetError(f"{file}, row {row}: class {category} is not one of 0 to {class_count - 1}.")
        if time % 1:
            raise SpikedetError(f"{file}, row {row}: the time {time} is a fraction. Give whole microseconds.")
        instants.setdefault(int(time), []).append(Label(int(category), x, y, x + width, y + height))
    return instants


def box_table(sample: Sample, time_us: int) -> np.ndarray:
    """The content of a box file."""
    table = np.zeros(len(sample.boxes), BOX_RECORD)
    table["t"], table["class_id"], table["class_confidence"] = time_us, sample.classes, 1
    table["x"], table["y"] = sample.boxes[:, :2].T
    table["w"], table["h"] = (sample.boxes[:, 2:] - sample.boxes[:, :2]).T
    table["track_id"] = np.arange(len(table))
    return table


def _read_outline(file: Path, names: tuple[str, ...]) -> Label:
    """The first matrix of an N-Caltech101 annotation: its rows, its columns, then (x, y) pairs."""
    content = read_bytes(file)
    values = np.frombuffer(content, "<i2", len(content) // 2).astype(int)
    if len(values) < 2 or values[0] != 2 or not 0 < 2 * values[1] <= len(values) - 2 or file.parent.name not in names:
        raise SpikedetError(f"{file} is cut off, or not an N-Caltech101 annotation of one of the dataset's classes.")
    corners = values[2 : 2 + 2 * values[1]].reshape(-1, 2)
    return Label(names.index(file.parent.name), *corners.min(axis=0), *corners.max(axis=0))
