"""Mean average precision, by the COCO evaluator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Sample
from spikedet.sw.host.boxes import Detections, corner_and_size
from spikedet.sw.host.detector import Detector

SCORING_CONFIDENCE = 0.001
COCO_DETECTIONS = 100  # that count, for each image and class


class Scores(NamedTuple):
    map50: float
    map50_95: float


def evaluate(detector: Detector, samples: Sequence[Sample]) -> Scores:
    """Score a detector whose class numbers are those of the samples."""
    found = [detector.detect(detector.read(sample.path), SCORING_CONFIDENCE, every_class=True) for sample in samples]
    return score_images(detector, samples, found)


def score_images(detector: Detector, samples: Sequence[Sample], found: Sequence[Detections]) -> Scores:
    # A scene of many tiles holds many images' worth of objects.
    tiles = max((detector.tile_count(sample.height, sample.width) for sample in samples), default=1)
    return mean_average_precision(samples, found, COCO_DETECTIONS * tiles)


def mean_average_precision(
    samples: Sequence[Sample], detections: Sequence[Detections], max_detections: int = COCO_DETECTIONS
) -> Scores:
    from faster_coco_eval import COCO, COCOeval_faster

    if not any(len(sample.boxes) for sample in samples):
        raise SpikedetError("The validation split has no labelled object, so there is nothing to score.")
    truth: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    for image, (sample, found) in enumerate(zip(samples, detections, strict=True)):
        truth += _annotations(image, sample.boxes, sample.classes, "iscrowd", 0)
        truth += _annotations(image, sample.crowd_boxes, sample.crowd_classes, "iscrowd", 1)
        guesses += _annotations(image, found.boxes, found.classes, "score", found.scores)
    images = [{"id": image} for image in range(len(samples))]
    categories = [{"id": category} for category in sorted({entry["category_id"] for entry in truth})]

    def collection(entries: list[dict[str, Any]]) -> COCO:
        numbered = [{"id": number, **entry} for number, entry in enumerate(entries, 1)]
        return COCO({"images": images, "categories": categories, "annotations": numbered})

    evaluator = COCOeval_faster(collection(truth), collection(guesses), "bbox", print_function=lambda *_: None)
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e12]], ["all"]
    evaluator.params.maxDets = [max_detections]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = np.ma.masked_less(evaluator.eval["precision"], 0)  # IoU threshold first; −1 where a class is absent
    return Scores(float(precision[0].mean()), float(precision.mean()))


def _annotations(image: int, boxes: np.ndarray, classes: np.ndarray, key: str, values: Any) -> list[dict[str, Any]]:
    columns = corner_and_size(boxes).tolist(), classes.tolist(), np.broadcast_to(values, len(boxes)).tolist()
    return [
        {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], key: value}
        for box, category, value in zip(*columns, strict=True)
    ]
