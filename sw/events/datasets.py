"""Datasets of recordings, and the windows of their samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from spikedet.spec.events import EventInput
from spikedet.sw.data import Dataset, config, list_images
from spikedet.sw.data.load import YAML, Medium, load
from spikedet.sw.events.formats import list_recordings, open_recording
from spikedet.sw.events.labels import EventSample, label_file, read_labels
from spikedet.sw.events.windows import count_slices, windows

CALTECH_BACKGROUND = "BACKGROUND_Google"  # pictures of no class, which published results leave out


def _list(folder: Path) -> list[Path]:
    return [path for path in list_recordings(folder) if path.parent.name != CALTECH_BACKGROUND]


def load_recordings(path: Path | str, splits: Sequence[str] = ("train", "val")) -> Dataset[EventSample]:
    """Like `load_dataset`, for a folder or a `data.yaml` of recordings."""
    dataset = load(Path(path).absolute(), splits, Medium("event recordings", _list, read_labels))
    labels = map(label_file, dict.fromkeys(sample.path for sample in (*dataset.train, *dataset.val)))
    return replace(dataset, described_by=(*dataset.described_by, *filter(None, labels)))


def holds_recordings(path: Path | str) -> bool:
    """Whether a dataset has more labelled recordings than images."""
    places = [Path(path)]
    if places[0].suffix.lower() in YAML and places[0].is_file():
        described = config.read_config(places[0])
        places = [config.locate(places[0], described, entry) for entry in (described.train or described.val)[:1]]
    for folder in filter(Path.is_dir, places):
        recordings = _list(folder.absolute())
        return any(map(label_file, recordings)) and len(recordings) > len(list_images(folder))
    return False


def read_counts(samples: Iterable[EventSample], slicing: EventInput) -> Iterator[np.ndarray]:
    """Each sample's slices. Neighbours from one recording, which are in order of time, share a pass over it."""
    for path, neighbours in groupby(samples, lambda sample: sample.path):
        group = list(neighbours)
        stream = windows(open_recording(path), [sample.time_us for sample in group], slicing.window_us)
        for sample, events in zip(group, stream, strict=True):
            yield count_slices(events, sample.time_us, slicing, (sample.width, sample.height))
