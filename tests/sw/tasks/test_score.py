import json
from pathlib import Path

import numpy as np
import pytest

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.dataset import Label, Sample
from spikedet.sw.tasks.detection import groups, score
from spikedet.sw.tasks.detection.boxes import Detections


def mean_average_precision(*arguments):
    figures = score.score_detections(*arguments).figures
    return figures["map50"], figures["map50_95"]


def corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def sample(*labels):
    return Sample.from_labels(Path("a.png"), 1000, 1000, labels)


def detections(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


def test_reproduces_the_published_scores_of_the_coco_api(shared_data):
    truth = json.loads((shared_data / "coco_eval/instances_val2014_100.json").read_text())
    guesses = json.loads((shared_data / "coco_eval/instances_val2014_fakebbox100_results.json").read_text())
    samples, found = [], []
    for image in sorted(entry["id"] for entry in truth["images"]):
        labels = [a for a in truth["annotations"] if a["image_id"] == image]
        samples.append(sample(*(Label(a["category_id"], *corners(a["bbox"]), a["iscrowd"]) for a in labels)))
        mine = [g for g in guesses if g["image_id"] == image]
        found.append(detections(*([*corners(g["bbox"]), g["score"], g["category_id"]] for g in mine)))
    figures = score.score_detections(samples, found).figures
    published = {"map50": 0.696973, "map50_95": 0.504581}
    assert {key: figures[key] for key in published} == pytest.approx(published, abs=1e-6)
    assert (figures["map75"], figures["mar"]) == pytest.approx((0.573, 0.595), abs=5e-4)


def test_a_box_counts_up_to_its_overlap():
    found = detections([0, 0, 100, 72, 0.9, 0])  # a hit at 0.50, 0.55, ... 0.70: five thresholds of ten
    assert mean_average_precision([sample(Label(0, 0, 0, 100, 100))], [found]) == pytest.approx((1, 0.5))


def test_a_detection_in_a_crowd_is_no_mistake():
    truth = sample(Label(0, 0, 0, 10, 10), Label(0, 100, 100, 500, 500, crowd=True))
    found = detections([200, 200, 220, 220, 0.9, 0], [0, 0, 10, 10, 0.5, 0])
    assert mean_average_precision([truth], [found])[0] == pytest.approx(1)


def test_finding_nothing_scores_zero():
    assert mean_average_precision([sample(Label(0, 0, 0, 9, 9))], [detections()]) == (0, 0)


def test_a_split_without_objects_is_refused():
    with pytest.raises(SpikedetError, match="no labelled object"):
        mean_average_precision([sample()], [detections()])


def test_a_crowded_scene_scores_the_same_in_groups_which_hold_few_pairs(monkeypatch):
    random = np.random.default_rng(0)
    corner = random.uniform(0, 950, (400, 2))
    boxes, classes = np.hstack([corner, corner + random.uniform(10, 50, (400, 2))]), random.integers(2, size=400)
    truth = sample(*(Label(c, *box, crowd=n % 50 == 0) for n, (c, box) in enumerate(zip(classes, boxes, strict=True))))
    guesses = np.tile(boxes, (4, 1)) + random.normal(0, np.repeat([1, 2, 4, 20], 400)[:, None], (1600, 1))
    found = Detections(guesses, random.random(1600), np.tile(classes, 4))
    grouped, parts = (
        mean_average_precision([truth], [found], 700),
        groups.independent_groups(groups.labels_of(truth), found),
    )
    assert sum(len(labels) * len(own) for labels, own in parts) < 400 * 1600 / 20
    monkeypatch.setattr(groups, "MOST_PAIRS", 10**9)
    assert grouped == pytest.approx(mean_average_precision([truth], [found], 700), abs=1e-12)
    assert 0.1 < grouped[1] < grouped[0] < 0.9
