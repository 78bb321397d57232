"""The labels of recordings: Prophesee's box files, N-Caltech101's outlines, and VOC or YOLO files as PEDRo has them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_bytes
from spikedet.sw.data import Sample, pixel_labels, voc, yolo
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.dataset import Label, Labelled, parse_all
from spikedet.sw.events.formats import caltech, open_recording
from spikedet.sw.events.label_files import pair_labels
from spikedet.sw.events.recording import LATEST_US, UNSTATED, Recording, Size, Stated, checked_size

GEN1_SIZE, GEN1_NAMES = (304, 240), ("car", "pedestrian")
SENSORS = ((34, 34), (128, 128), (240, 180), GEN1_SIZE, (320, 240), (320, 320), (346, 260), (640, 480), (1280, 720))
EARLIEST_US, USUAL_US = 200_000, 61_000_000  # a last label this long after the first event is plainly on its clock
QUICKLY_READ_BYTES = 2**23
LATEST_LABEL_US = 1_000_000  # after the last event, since a still scene gives none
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
    """The boxes or the class of a recording at one instant."""

    noun: ClassVar[str] = "recording"

    time_us: int = 0
    history_us: int = 0  # since the recording's first event
    simulated: bool = False
    gen1: bool = False  # in Gen1's layout and from a sensor of its size, and so scored by its protocol
    stated: Stated = UNSTATED  # how its recording is to be opened


def bare_sample(path: Path, stated: Stated) -> EventSample:
    """A whole recording, at its last event."""
    recording = open_recording(path, stated)
    summary = recording.summary
    sample = EventSample.from_labels(path, max(1, summary.width), max(1, summary.height), ())
    return replace(
        sample, time_us=summary.last_us, history_us=summary.duration_us, simulated=recording.simulated, stated=stated
    )


def read_labels(contents: Contents, recordings: Mapping[str, Sequence[Path]], stated: Stated) -> Labelled[EventSample]:
    """A box file gives a sample for each of its times. Other labels hold at a recording's last event."""
    files = pair_labels(contents, recordings)
    kinds = {
        kind: [file for file in files.values() if file and file.suffix.lower() == kind] for kind in (".xml", ".bin")
    }
    names = contents.names or pixel_labels.names_in(parse_all(voc.read_boxes, kinds[".xml"]))
    names = names or tuple(sorted({file.parent.name for file in kinds[".bin"]}))

    # Only small things are kept of each recording, since a dataset may not fit in memory.
    sizes = parse_all(lambda path: open_recording(path, stated).size, files)
    reach = max((size[0] for size in sizes), default=0), max((size[1] for size in sizes), default=0)

    def read(path: Path) -> list[EventSample]:
        found = _samples(open_recording(path, stated), files[path], reach, names)
        return [replace(sample, stated=stated) for sample in found]

    splits = {
        split: [sample for part in parse_all(read, [path for path in paths if path in files]) for sample in part]
        for split, paths in recordings.items()
    }
    samples = [sample for split in splits.values() for sample in split]
    highest = max((sample.classes.max(initial=0) for sample in samples), default=0)
    if not names and highest < len(GEN1_NAMES) and all(sample.gen1 for sample in samples):
        names = GEN1_NAMES
    return Labelled(names or numbers_as_names(highest + 1), splits, list(filter(None, files.values())))


def _sensor_with(reach: Size) -> Size | None:
    """The known sensor whose edges the events nearly reach."""
    return next((size for size in SENSORS if all(0.95 * a <= b <= a for a, b in zip(size, reach, strict=True))), None)


def _samples(recording: Recording, file: Path | None, reach: Size, names: tuple[str, ...]) -> list[EventSample]:
    """`reach` is that of all the dataset's events, since those of one recording may not reach the sensor's edges."""
    kind, class_count = file.suffix.lower() if file else "", len(names) or yolo.MAX_CLASSES
    known = recording.stated_size or _sensor_with(reach)
    size = known or (GEN1_SIZE if kind == ".npy" and reach[0] <= GEN1_SIZE[0] and reach[1] <= GEN1_SIZE[1] else reach)
    first = next(recording.chunks(), None)
    instants: dict[int, list[Label]] = {}
    labels: list[Label] = []
    if file and kind == ".npy":
        instants = _read_boxes(file, class_count)
        instants = _on_its_clock(instants, recording, int(first.t.min()), file) if first and instants else instants
    elif file and kind == ".xml":
        stated_size, boxes = voc.read_boxes(file)
        size = checked_size(file, *stated_size) if all(stated_size) else size
        labels = pixel_labels.checked(pixel_labels.numbered(boxes, names, file), size, file, recording.path.name)
    elif file and kind == ".txt":
        if (labels := yolo.read_labels(file, *size, class_count)) and not known:
            raise SpikedetError(
                f"{file} gives shares of the sensor, but {recording.path.name} does not state its size; events reach "
                f"{reach[0]}×{reach[1]}. Give --sensor-size WIDTH HEIGHT."
            )
    elif file:
        size, labels = caltech.SIZES["N-Caltech101"], [_read_outline(file, names)]

    def sample(time_us: int, labels: Iterable[Label]) -> EventSample:
        return replace(
            EventSample.from_labels(recording.path, *size, labels),
            time_us=time_us,
            history_us=time_us - int(first.t.min()) if first else 0,
            simulated=recording.simulated,
            gen1=kind == ".npy" and size == GEN1_SIZE and not recording.simulated,
        )

    return [sample(*instant) for instant in sorted((instants or {recording.summary.last_us: labels}).items())]


def _on_its_clock(
    instants: dict[int, list[Label]], recording: Recording, first_us: int, file: Path
) -> dict[int, list[Label]]:
    """Labels count in the recording's time or, if most of them then miss its events, in the clock that it stores."""
    times = np.array(list(instants))
    plausible = not recording.stored_zero_us and first_us + EARLIEST_US <= times.max() <= first_us + USUAL_US
    if plausible and recording.path.stat().st_size > QUICKLY_READ_BYTES:
        return instants  # which saves a pass over each of Gen1's recordings
    last_us = recording.summary.last_us
    for shift in (0, recording.stored_zero_us):
        shifted = times + shift
        if ((first_us <= shifted) & (shifted <= last_us + LATEST_LABEL_US)).mean() >= 0.5:
            if len(times) > 1 and 500 * (shifted.max() - first_us) < last_us - first_us:
                break  # all in its first instant, as labels in milliseconds are
            return {time + shift: labels for time, labels in instants.items()}
    raise SpikedetError(
        f"The labels in {file}, from {times.min():,} to {times.max():,} µs, miss the events of {recording.path.name}, "
        f"from {first_us:,} to {last_us:,} µs. Give the labels in microseconds of the recording's time; "
        "--time-unit states the unit of the events."
    )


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
