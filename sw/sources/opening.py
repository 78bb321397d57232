"""The one place that decides what a user's input is."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from spikedet.spec.host import Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset, Sample, TaskName, list_images, list_split, load_dataset
from spikedet.sw.data.arrays import map_npy
from spikedet.sw.data.dataset import Unlabelled
from spikedet.sw.data.load import DATASET_SUFFIXES
from spikedet.sw.events.datasets import holds_recordings, list_dataset_recordings, load_recordings
from spikedet.sw.events.formats import named_as_recording
from spikedet.sw.events.labels import EventSample
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.frames import FrameSource
from spikedet.sw.sources.images import VIDEO_SUFFIXES, ImageSource, VideoSource
from spikedet.sw.sources.memory import in_memory, labelled_sources, memory_sources
from spikedet.sw.sources.recordings import InstantsSource, RecordingSource, WholeRecordingSource
from spikedet.sw.sources.source import Inputs, Source

Data = Any
"""A file, a folder, a dataset, an array, a tensor or a PIL image; or several, such as the batches of a DataLoader."""

Split = Literal["train", "val"]
NO_OPTIONS = HostOptions()
IMAGES_ONLY = "This model takes images. For recordings, train a model on recordings."

log = logging.getLogger(__name__)


def open_inputs(data: Data, host: Host, options: HostOptions = NO_OPTIONS, split: Split | None = None) -> Inputs:
    """Open what a model with this `host` is given. Of a dataset that is `split`, or else all of its splits."""
    if (options.step_ms or options.time_unit or options.sensor_size) and not host.events:
        raise SpikedetError(f"--step-ms, --time-unit and --sensor-size are for recordings. {IMAGES_ONLY}")
    single = isinstance(data, str | os.PathLike) or in_memory(data) or not isinstance(data, Iterable)
    parts = [
        _open(entry, "input" if single else f"input {number}", host, options, split)
        for number, entry in enumerate([data] if single else data)
    ]
    sources = [source for part in parts for source in part.sources]
    if not sources:
        raise SpikedetError(_remedy(host))
    recordings = (source.recording for source in sources if isinstance(source, RecordingSource))
    if host.events and host.events.simulated and not all(recording.simulated for recording in recordings):
        log.warning("This model was trained on simulated events, which real ones differ from.")
    files = [file for part in parts for file in part.files]
    return Inputs(sources, files, {path: fault for part in parts for path, fault in part.skipped.items()})


def open_dataset(
    data: Path | str, host: Host, split: Split, options: HostOptions = NO_OPTIONS, task: TaskName | None = "detect"
) -> Dataset:
    """Read a split with its labels, and check that it suits the model."""
    of_events = holds_recordings(data)
    dataset: Dataset = (
        load_recordings(data, [split], task=task, stated=options.stated)
        if of_events
        else load_dataset(data, [split], task=task)
    )
    if of_events != bool(host.events):
        taken, held = ("images", "event recordings") if of_events else ("event recordings", "images")
        raise SpikedetError(f"The model takes {taken}, but {data} holds {held}. Give a dataset of {taken}.")
    return dataset


def sample_inputs(dataset: Dataset, samples: Sequence[Sample], host: Host, options: HostOptions) -> Inputs:
    """Give an item for each of a dataset's samples. Their paths become absolute, so that they hold on a worker."""
    if (options.protocol or options.noise) and not host.events:
        raise SpikedetError("A protocol and noise are for event recordings. Leave them out.")
    samples = [replace(sample, path=sample.path.absolute()) for sample in samples]
    return Inputs(list(_sample_sources(samples, host, options)), list(dataset.files()), dict(dataset.skipped))


def open_labelled(data: Data, host: Host, options: HostOptions) -> tuple[Dataset, Inputs]:
    """Take a classifier's batches in memory as a validation split."""
    if options.protocol or options.noise:
        raise SpikedetError("A protocol and noise are for files of event recordings. Leave them out.")
    sources = list(labelled_sources(data, host.preprocessing or Preprocessing(), len(host.names)))
    if host.events and any(source.still for source in sources):
        raise SpikedetError("The data holds images, and this model takes event recordings. Give frames as floats.")
    return Dataset(host.names, val=[source.samples[0] for source in sources], task="classify"), Inputs(sources)


def sample_conditions(samples: Sequence[Sample], options: HostOptions) -> dict[str, Any]:
    """Say what a score on recordings holds for: whether the events are simulated, and what noise was added."""
    simulated = [sample.simulated for sample in samples if isinstance(sample, EventSample)]
    noise = {"noise": options.noise, "noise_level": options.noise_level} if options.noise else {}
    return {"simulated": any(simulated), **noise} if simulated else {}


def _sample_sources(samples: Sequence[Sample], host: Host, options: HostOptions) -> Iterator[Source]:
    preprocessing = host.preprocessing or Preprocessing()
    if host.events is None:
        yield from (ImageSource(each.path.name, preprocessing, each.path, samples=[each]) for each in samples)
        return
    instants, first = [sample for sample in samples if isinstance(sample, EventSample)], 0
    for path, group in groupby(instants, lambda sample: sample.path):
        own = list(group)
        common = path.name, preprocessing, host.events, options
        if own[0].category is None:
            yield InstantsSource(*common, instants, first, samples=own)
        else:
            yield WholeRecordingSource(*common, path, instants, first, samples=own)
        first += len(own)


def _open(entry: Data, name: str, host: Host, options: HostOptions, split: Split | None) -> Inputs:
    if isinstance(entry, tuple | list) and entry and in_memory(entry[0]):
        entry = entry[0]  # A DataLoader gives each batch with its labels.
    if in_memory(entry):
        sources = list(memory_sources(name, entry, host.preprocessing or Preprocessing()))
        if host.events and any(source.still for source in sources):
            raise SpikedetError(f"{name} is an image, and this model takes event recordings. {_remedy(host)}")
        return Inputs(sources)
    if not isinstance(entry, str | os.PathLike):
        remedy = "Wrap it in a DataLoader." if hasattr(entry, "__getitem__") else _remedy(host)
        raise SpikedetError(f"{name} is of the type {type(entry).__name__}. {remedy}")
    path = Path(entry)
    if not path.exists():
        raise SpikedetError(f"There is no {path}. {_remedy(host)}")
    several = path.is_dir() or path.suffix.lower() in DATASET_SUFFIXES
    if several and split and (dataset := _labelled_recordings(path, host, options, split)):
        return sample_inputs(dataset, getattr(dataset, split), host, options)
    files = list_split(path, split, list_dataset_recordings if host.events else list_images) if several else [path]
    if not files:
        raise SpikedetError(f"There are no {_plural(host)} in {path}.")
    return Inputs([_file_source(file, host, options) for file in files], [path, *files])


def _labelled_recordings(path: Path, host: Host, options: HostOptions, split: Split) -> Dataset | None:
    """A labelled recording is looked at only where it has labels, as when it is scored."""
    try:
        return open_dataset(path, host, split, options, task=None) if holds_recordings(path) else None
    except Unlabelled:
        return None


def _file_source(file: Path, host: Host, options: HostOptions) -> Source:
    name, suffix, preprocessing = str(file), file.suffix.lower(), host.preprocessing or Preprocessing()
    if suffix == ".npy" and not (host.events and map_npy(file).ndim <= 2):  # Events are a table.
        return FrameSource(name, file)
    if host.events:
        return RecordingSource(name, preprocessing, host.events, options, file)
    if named_as_recording(file):
        raise SpikedetError(f"{file} is named as an event recording. {IMAGES_ONLY}")
    return (VideoSource if suffix in VIDEO_SUFFIXES else ImageSource)(name, preprocessing, file)


def _plural(host: Host) -> str:
    return "event recordings" if host.events else "images"


def _remedy(host: Host) -> str:
    return f"Give {_plural(host)}, a folder of them or a .npy file of frames."
