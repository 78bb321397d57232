"""Which labels a detector finds, misses or mistakes for another class, at the confidence that users are shown."""

from collections import Counter

import numpy as np

from spikedet.sw.data import Sample
from spikedet.sw.tasks.detection.boxes import Detections, area, intersection, iou
from spikedet.sw.tasks.detection.groups import independent_groups, labels_of
from spikedet.sw.tasks.scores import Fault

BACKGROUND = -1
MATCH_IOU = 0.5


def confusion(sample: Sample, shown: Detections) -> Counter[tuple[int, int]]:
    """Count pairs of a true and a predicted class. The surest detection takes the free label that it overlaps most."""
    pairs: Counter[tuple[int, int]] = Counter()
    for everything, found in independent_groups(labels_of(sample), shown):
        labels, crowds, found = everything[everything.scores == 0], everything[everything.scores == 1], found.best()
        overlaps, free = iou(found.boxes, labels.boxes), np.ones(len(labels), bool)
        covered = area(intersection(found.boxes[:, None], crowds.boxes)) >= MATCH_IOU * area(found.boxes)[:, None]
        excused = (covered & (found.classes[:, None] == crowds.classes)).any(axis=1)
        for said, row, in_crowd in zip(found.classes.tolist(), overlaps, excused, strict=True):
            if (row * free >= MATCH_IOU).any():
                free[best := (row * free).argmax()] = False
                pairs[int(labels.classes[best]), said] += 1
            elif not in_crowd:
                pairs[BACKGROUND, said] += 1
        pairs.update((truth, BACKGROUND) for truth in labels.classes[free].tolist())
    return pairs


def fault(pairs: Counter[tuple[int, int]]) -> Fault:
    kinds: Counter[str] = Counter()
    for (truth, said), count in pairs.items():
        if truth != said:
            kinds["missed" if said == BACKGROUND else "false" if truth == BACKGROUND else "of a wrong class"] += count
    return Fault(kinds.total(), ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
