"""Mean average precision, by the COCO evaluator."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from spikedet.sw.data import Sample
from spikedet.sw.tasks.detection.boxes import Detections, corner_and_size
from spikedet.sw.tasks.task import NothingToScore

SCORING_CONFIDENCE = 0.001
COCO_DETECTIONS = 100  # This many count, for each image and class.
MOST_PAIRS = 100_000  # A scene with more pairs of a label and a detection is scored in groups.


def check_labelled(samples: Sequence[Sample]) -> None:
    if not any(len(sample.boxes) for sample in samples):
        raise NothingToScore("The validation split has no labelled object, so there is nothing to score.")


def coco_scores(
    samples: Sequence[Sample], detections: Sequence[Detections], max_detections: int = COCO_DETECTIONS
) -> dict[str, float]:
    from faster_coco_eval import COCO, COCOeval_faster

    check_labelled(samples)
    truth: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    scenes = zip(samples, detections, strict=True)
    groups = [group for sample, found in scenes for group in _groups(_labels(sample), found, max_detections)]
    for image, (labels, found) in enumerate(groups):
        truth += _annotations(image, labels, "iscrowd")
        guesses += _annotations(image, found, "score")
    images = [{"id": image} for image in range(len(groups))]
    categories = [{"id": category} for category in sorted({entry["category_id"] for entry in truth})]

    def collection(entries: list[dict[str, Any]]) -> COCO:
        numbered = [{"id": number, **entry} for number, entry in enumerate(entries, 1)]
        return COCO({"images": images, "categories": categories, "annotations": numbered})

    evaluator = COCOeval_faster(collection(truth), collection(guesses), "bbox", print_function=lambda *_: None)
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e12]], ["all"]
    evaluator.params.maxDets = [max_detections]
    evaluator.evaluate()
    evaluator.accumulate()
    # The first axis is the overlap that a hit needs. A class without labels has −1.
    precision = np.ma.masked_less(evaluator.eval["precision"], 0)
    return {"map50": float(precision[0].mean()), "map50_95": float(precision.mean())}


def _labels(sample: Sample) -> Detections:
    """Give a sample's boxes in the form of detections, whose score is 1 for a crowd and otherwise 0."""
    crowd = np.repeat([0, 1], [len(sample.boxes), len(sample.crowd_boxes)])
    return Detections(np.vstack([sample.boxes, sample.crowd_boxes]), crowd, np.r_[sample.classes, sample.crowd_classes])


def _groups(labels: Detections, found: Detections, max_detections: int) -> Iterator[tuple[Detections, Detections]]:
    """Cut a crowded scene into groups that cannot match each other, since the evaluator compares every pair.

    A detection can match only a label that covers half of it, and so holds its centre.
    """
    if len(labels) * len(found) <= MOST_PAIRS:
        yield labels, found
        return
    found = Detections.join([found[found.classes == each].best(max_detections) for each in np.unique(found.classes)])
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


def _annotations(image: int, found: Detections, score_key: str) -> list[dict[str, Any]]:
    columns = corner_and_size(found.boxes).tolist(), found.classes.tolist(), found.scores.tolist()
    return [
        {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], score_key: value}
        for box, category, value in zip(*columns, strict=True)
    ]
