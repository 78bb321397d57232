"""Labelled datasets and image files. No PyTorch."""

from spikedet.sw.data.dataset import Dataset, Sample
from spikedet.sw.data.images import list_images, read_image
from spikedet.sw.data.load import load_dataset

__all__ = ["Dataset", "Sample", "list_images", "load_dataset", "read_image"]
