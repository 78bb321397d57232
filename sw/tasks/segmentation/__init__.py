"""Semantic segmentation: a class for each pixel, judged by mean intersection over union."""
