"""A labelled dataset of images becomes one of simulated recordings, in Gen1's layout."""

from pathlib import Path

import numpy as np
import yaml

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.support.progress import Progress
from spikedet.sw.data import Dataset, read_image
from spikedet.sw.events.formats import BOX_FILE_ENDING
from spikedet.sw.events.formats.prophesee import simulated_dat
from spikedet.sw.events.labels import box_table
from spikedet.sw.events.sensor import Glide, Sensor, record

MAX_PIXELS = 2**24
MAX_SIDE = 2**13


def simulate_dataset(
    dataset: Dataset, folder: Path, sensor: Sensor, intensity: Intensity, seed: int, progress: Progress
) -> int:
    """Write a recording and a box file for each image, and return the number of events. Each sensor fits its image."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpikedetError(f"{folder} is not an empty folder. Choose another, or remove it.")
    jobs = [(split, *numbered) for split in ("train", "val") for numbered in enumerate(getattr(dataset, split))]
    for _, _, sample in jobs:
        if sample.width * sample.height > MAX_PIXELS or max(sample.width, sample.height) > MAX_SIDE:
            raise SpikedetError(f"{sample.path} is over 16 million pixels, or {MAX_SIDE:,} a side. Cut it into tiles.")
    total = 0
    with replacing(folder) as scratch:
        for done, (split, number, sample) in enumerate(jobs):
            progress("Recording", done, len(jobs))
            rng = np.random.default_rng([seed, split == "val", number])
            events = record(read_image(sample.path, 1, intensity)[..., 0], sensor, Glide.draw(sensor, rng), rng)
            total += len(events)
            place, name = scratch / split, f"{number:06}_{sample.path.stem}"
            place.mkdir(parents=True, exist_ok=True)
            (place / f"{name}_td.dat").write_bytes(simulated_dat(events, (sample.width, sample.height)))
            np.save(place / f"{name}{BOX_FILE_ENDING}", box_table(sample, sensor.duration_us))
        described = {"train": "train", "val": "val", "names": list(dataset.names)}
        text = yaml.safe_dump(described | {"simulated": sensor.model_dump() | {"seed": seed}}, sort_keys=False)
        (scratch / "data.yaml").write_text(text, encoding="utf-8")
    return total
