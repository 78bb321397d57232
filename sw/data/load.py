"""From the path that a user gives to a dataset."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from spikedet.sw.data import yolo
from spikedet.sw.data.dataset import Dataset
from spikedet.sw.data.images import list_images


def load_dataset(path: Path | str, splits: Sequence[str] = ("train", "val")) -> Dataset:
    """Read and check every label of the given splits."""
    path = Path(path)
    file = path / "data.yaml" if path.is_dir() else path
    config = yaml.safe_load(file.read_bytes())
    names = config["names"]
    names = tuple(names.values() if isinstance(names, dict) else names)
    samples = {split: yolo.read_samples(list_images(file.parent / config[split]), len(names)) for split in splits}
    return Dataset(names, **samples)
