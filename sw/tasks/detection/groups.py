"""Cutting a crowded scene into groups, so that comparing labels with detections takes linear time and memory."""

from collections.abc import Iterator

import numpy as np

from spikedet.sw.data import Sample
from spikedet.sw.tasks.detection.boxes import Detections

MOST_PAIRS = 100_000  # A scene with no more pairs of a label and a detection stays whole.


def labels_of(sample: Sample) -> Detections:
    """Give a sample's boxes in the form of detections, whose score is 1 for a crowd and otherwise 0."""
    crowd = np.repeat([0, 1], [len(sample.boxes), len(sample.crowd_boxes)])
    return Detections(np.vstack([sample.boxes, sample.crowd_boxes]), crowd, np.r_[sample.classes, sample.crowd_classes])


def independent_groups(labels: Detections, found: Detections) -> Iterator[tuple[Detections, Detections]]:
    """A detection can match only a label that covers half of it, and so holds its centre."""
    if len(labels) * len(found) <= MOST_PAIRS:
        yield labels, found
        return
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    by_x = np.argsort(centres[:, 0])
    xs = centres[by_x, 0]
    group_of_label, label_of = np.arange(len(labels) + 1), np.full(len(found), len(labels))  # The last has no label.
    for number, (x1, y1, x2, y2) in enumerate(labels.boxes):
        near = by_x[xs.searchsorted(x1) : xs.searchsorted(x2, "right")]
        inside = near[(centres[near, 1] >= y1) & (centres[near, 1] <= y2)]
        if len(rivals := label_of[inside][label_of[inside] < len(labels)]):
            group_of_label[np.isin(group_of_label, group_of_label[rivals])] = number
        label_of[inside] = number
    members = [_members(numbers, len(labels) + 1) for numbers in (group_of_label[:-1], group_of_label[label_of])]
    for own_labels, own_found in zip(*members, strict=True):
        if len(own_labels) or len(own_found):
            yield labels[own_labels], found[own_found]


def _members(group_of: np.ndarray, groups: int) -> list[np.ndarray]:
    return np.split(np.argsort(group_of, kind="stable"), np.cumsum(np.bincount(group_of, minlength=groups))[:-1])
