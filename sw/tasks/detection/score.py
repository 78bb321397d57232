"""Average precision, by the COCO evaluator."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spikedet.sw.data import Sample
from spikedet.sw.tasks.detection.boxes import Detections, corner_and_size
from spikedet.sw.tasks.detection.confusion import BACKGROUND, confusion, fault
from spikedet.sw.tasks.detection.groups import independent_groups, labels_of
from spikedet.sw.tasks.scores import Details, Scores, confusion_rows, ratio, worst_rows
from spikedet.sw.tasks.task import SHOWN_CONFIDENCE, NothingToScore

SCORING_CONFIDENCE = 0.001
COCO_DETECTIONS = 100  # This many count, for each image and class.
# These are COCO's ranges of area, but its upper limit of 10¹⁰ square pixels is raised.
SIZES = {"all": [0, 1e12], "small": [0, 32**2], "medium": [32**2, 96**2], "large": [96**2, 1e12]}
AT_50, AT_75 = 0, 5  # The evaluator's overlaps run from 0.50 to 0.95 in steps of 0.05.
NAMES = {
    "map50": "mAP50",
    "map50_95": "mAP50:95",
    "map75": "mAP75",
    **{f"map_{size}": f"mAP of {size} objects" for size in list(SIZES)[1:]},
    "mar": "mAR",
    "objects": "Objects",
    "ap50": "AP50",
    "ap50_95": "AP50:95",
    "ap75": "AP75",
    "precision": "Precision",
    "recall": "Recall",
}


def check_labelled(samples: Sequence[Sample]) -> None:
    if not any(len(sample.boxes) for sample in samples):
        raise NothingToScore("The validation split has no labelled object, so there is nothing to score.")


def score_detections(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    max_detections: int = COCO_DETECTIONS,
    label: Callable[[int], str] = str,
) -> Scores:
    """A class's precision and recall, the confusion and the faults are of the detections that users are shown."""
    check_labelled(samples)
    categories, precision, recall = _evaluate(samples, detections, max_detections)
    figures = {"map50": _mean(precision[AT_50, ..., 0]), "map50_95": _mean(precision[..., 0])}
    figures |= {"map75": _mean(precision[AT_75, ..., 0]), "mar": _mean(recall[..., 0])}
    figures |= {f"map_{size}": _mean(precision[..., number]) for number, size in enumerate(SIZES) if number}

    scenes = [confusion(a, b[b.scores >= SHOWN_CONFIDENCE]) for a, b in zip(samples, detections, strict=True)]
    pairs, labelled, shown = Counter[tuple[int, int]](), Counter[int](), Counter[int]()
    for scene in scenes:
        pairs.update(scene)
    for (truth, said), count in pairs.items():
        labelled[truth] += count
        shown[said] += count
    present = {number: precision[:, :, place, 0] for place, number in enumerate(categories) if labelled[number]}
    classes = [
        {"name": label(number), "objects": labelled[number]}
        | {"ap50": _mean(own[AT_50]), "ap50_95": _mean(own), "ap75": _mean(own[AT_75])}
        | {"precision": ratio(pairs[number, number], shown[number])}
        | {"recall": ratio(pairs[number, number], labelled[number])}
        for number, own in present.items()
    ]
    details = Details(
        classes,
        confusion_rows(pairs, lambda number: "(background)" if number == BACKGROUND else label(number)),
        {label(number): own[AT_50].round(4).tolist() for number, own in present.items()},
        worst_rows([sample.path for sample in samples], list(map(fault, scenes))),
    )
    return Scores(figures, NAMES, ("map50", "map50_95"), "map50_95", {}, details)


def _evaluate(
    samples: Sequence[Sample], detections: Sequence[Detections], max_detections: int
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Give the classes, precision by overlap, recall, class and size, and recall by overlap, class and size."""
    from faster_coco_eval import COCO, COCOeval_faster

    truth: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    scenes = zip(map(labels_of, samples), (counted(found, max_detections) for found in detections), strict=True)
    groups = [group for scene in scenes for group in independent_groups(*scene)]
    for image, (labels, found) in enumerate(groups):
        truth += coco_rows(image, labels, "iscrowd")
        guesses += coco_rows(image, found, "score")
    images, categories = [{"id": image} for image in range(len(groups))], sorted({e["category_id"] for e in truth})

    def collection(entries: list[dict[str, Any]]) -> COCO:
        numbered = [{"id": n, "area": e["bbox"][2] * e["bbox"][3], **e} for n, e in enumerate(entries, 1)]
        return COCO({"images": images, "categories": [{"id": each} for each in categories], "annotations": numbered})

    evaluator = COCOeval_faster(collection(truth), collection(guesses), "bbox", print_function=lambda *_: None)
    evaluator.params.areaRng, evaluator.params.areaRngLbl = list(SIZES.values()), list(SIZES)
    evaluator.params.maxDets = [max_detections]
    evaluator.evaluate()
    evaluator.accumulate()
    return categories, evaluator.eval["precision"][..., 0], evaluator.eval["recall"][..., 0]


def counted(found: Detections, most: int) -> Detections:
    """Keep the best `most` of each class."""
    if len(found) <= most:
        return found
    return Detections.join([found[found.classes == each].best(most) for each in np.unique(found.classes)])


def _mean(values: np.ndarray) -> float | None:
    """The evaluator gives −1 where a class has no label of a size."""
    return ratio(values[values >= 0].sum(), int((values >= 0).sum()))


def coco_rows(image: int | str, found: Detections, score_key: str) -> list[dict[str, Any]]:
    columns = corner_and_size(found.boxes).tolist(), found.classes.tolist(), found.scores.tolist()
    return [
        {"image_id": image, "category_id": category, "bbox": box, score_key: value}
        for box, category, value in zip(*columns, strict=True)
    ]
