"""Labelled datasets and image files. No PyTorch."""

from spikedet.sw.data.dataset import IGNORED, Dataset, Sample, TaskName
from spikedet.sw.data.images import Scene, list_images, open_image, read_image
from spikedet.sw.data.load import list_split, load_dataset

__all__ = [
    "IGNORED",
    "Dataset",
    "Sample",
    "Scene",
    "TaskName",
    "list_images",
    "list_split",
    "load_dataset",
    "open_image",
    "read_image",
]
