"""Datasets of recordings, and the windows of their samples."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset, TaskName, config, folders, list_images
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.layout import by_folder
from spikedet.sw.data.load import Medium, find, load_contents
from spikedet.sw.events.formats import list_recordings, named_as_recording, open_recording
from spikedet.sw.events.formats.arrays import is_table
from spikedet.sw.events.label_files import has_labels
from spikedet.sw.events.labels import EventSample, bare_sample, read_labels
from spikedet.sw.events.recording import UNSTATED, Stated
from spikedet.sw.events.windows import count_slices, windows

CALTECH_BACKGROUND = "BACKGROUND_Google"  # pictures of no class, which published results leave out


def list_dataset_recordings(folder: Path) -> list[Path]:
    """Without N-Caltech101's outlines, which are `.bin` files too."""
    found = list_recordings(folder)
    return [
        path
        for path in found
        if path.parent.name != CALTECH_BACKGROUND and not path.match("*_annotations/*/annotation_*.bin")
    ]


def load_recordings(
    path: Path | str,
    splits: Sequence[str] = ("train", "val"),
    *,
    task: TaskName | None = "detect",
    stated: Stated = UNSTATED,
) -> Dataset[EventSample]:
    """Like `load_dataset`, for a folder or a `data.yaml` of recordings."""
    if task == "segment":
        raise SpikedetError("Recordings have boxes or a class, and no masks. Choose the task detect or classify.")
    contents = find(path, list_dataset_recordings, task)
    assert isinstance(contents, Contents)
    medium = Medium(
        "event recordings", has_labels, partial(read_labels, stated=stated), partial(bare_sample, stated=stated)
    )
    return load_contents(contents, splits, task, medium)


def holds_recordings(path: Path | str) -> bool:
    """Whether a dataset has more recordings than images, with labels or in a folder for each class."""
    place = folders.entry_of(Path(path).absolute())
    if place.suffix.lower() in folders.YAML and place.is_file():
        described = config.read_config(place)
        found = []
        for entry in (*described.val[:1], *described.test[:1], *described.train[:1]):
            with suppress(SpikedetError):  # A split that is missing is a mistake only once it is asked for.
                found.append(config.locate(place, described, entry))
        if found and found[0].is_file():
            return any(map(named_as_recording, config.listed_files(found[0], place.parent)[:1]))
        place = found[0] if found else place
    recordings = list_dataset_recordings(place) if place.is_dir() else []
    if not recordings or len(recordings) <= len(list_images(place)):
        return False
    return has_labels(recordings) or (len(by_folder(recordings)) > 1 and not _holds_frames(recordings[0]))


def _holds_frames(file: Path) -> bool:
    return file.suffix.lower() == ".npy" and not is_table(map_npy(file))


def read_counts(samples: Iterable[EventSample], slicing: EventInput) -> Iterator[np.ndarray]:
    """Each sample's slices. Neighbours from one recording, which are in order of time, share a pass over it."""
    for path, neighbours in groupby(samples, lambda sample: sample.path):
        group = list(neighbours)
        stream = windows(open_recording(path, group[0].stated), [sample.time_us for sample in group], slicing.window_us)
        for sample, events in zip(group, stream, strict=True):
            yield count_slices(events, sample.time_us, slicing, (sample.width, sample.height))
