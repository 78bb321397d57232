import math

import numpy as np
import pytest
import torch

from spikedet.spec.host import Head, Level
from spikedet.sw.tasks.detection import head
from spikedet.sw.tasks.detection.loss import Targets, assign, complete_iou, decode, detection_loss, flatten_levels


def targets(boxes, classes=None, images=None):
    zeros = [0] * len(boxes)
    return Targets(
        torch.tensor(boxes).float().view(-1, 4),
        torch.tensor(classes or zeros).long(),
        torch.tensor(images or zeros).long(),
    )


def random_outputs(batch=1):
    torch.manual_seed(0)
    return [torch.randn(batch, depth, side, side, requires_grad=True) for side in (8, 4) for depth in (32, 3)]


def test_complete_iou_of_a_worked_example():
    iou, aspect = 2 / 10, 4 / math.pi**2 * (math.atan(1) - math.atan(2)) ** 2
    expected = iou - 4 / (25 + 4) - aspect**2 / (1 - iou + aspect)
    assert complete_iou(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 0, 5, 2]])).item() == pytest.approx(
        expected, abs=1e-6
    )


def test_training_decodes_boxes_as_the_host_does():
    outputs = [output.detach() for output in random_outputs()]
    cells = flatten_levels(outputs, 64)
    levels = Level(stride=8, boxes="a", scores="b"), Level(stride=16, boxes="c", scores="d")
    found = head.decode(
        Head(levels=levels, bins=8), dict(zip("abcd", map(np.asarray, outputs), strict=True)), 1e-9, False
    )
    ours = decode(cells.sides[0], cells.centres, cells.strides)[cells.scores[0].amax(1).argsort()]
    np.testing.assert_allclose(ours, found.boxes[found.scores.argsort()], atol=1e-3)


def test_the_loss_equals_a_box_by_box_computation():
    outputs = random_outputs(batch=2)
    truth = targets([[3, 5, 50, 60], [10, 2, 62, 55], [20, 20, 60, 45]], classes=[2, 0, 1], images=[0, 0, 1])
    cells = flatten_levels([output.detach() for output in outputs], 64)

    claims = {}
    for number, (box, category, image) in enumerate(zip(*truth, strict=True)):
        predicted = decode(cells.sides[image], cells.centres, cells.strides)
        overlaps = complete_iou(predicted, box.expand_as(predicted))
        metric = cells.scores[image, :, category].sigmoid() ** 0.5 * overlaps.clamp(min=0) ** 6
        inside = [n for n, (x, y) in enumerate(cells.centres) if box[0] < x < box[2] and box[1] < y < box[3]]
        for cell in sorted(inside, key=lambda n, metric=metric: -metric[n])[:10]:
            claims.setdefault((int(image), cell), []).append((overlaps[cell], metric[cell], number))
    assert any(len(rivals) > 1 for rivals in claims.values())
    winners = {place: max(rivals) for place, rivals in claims.items()}

    wanted, box_loss, bins_loss = torch.zeros_like(cells.scores), 0, 0
    for (image, cell), (overlap, metric, number) in winners.items():
        overlaps, metrics, _ = zip(*(winner for winner in winners.values() if winner[2] == number), strict=True)
        quality = wanted[image, cell, truth.classes[number]] = metric * max(overlaps) / max(metrics)
        box_loss += quality * (1 - overlap)
        distances = (truth.boxes[number] - cells.centres[cell].repeat(2)).abs() / cells.strides[cell]
        for distance, logs in zip(distances.clamp(max=6.99), cells.sides[image, cell].log_softmax(1), strict=True):
            below = int(distance)
            bins_loss -= quality * ((below + 1 - distance) * logs[below] + (distance - below) * logs[below + 1]) / 4
    class_loss = -(wanted * cells.scores.sigmoid().log() + (1 - wanted) * (-cells.scores).sigmoid().log()).sum()

    expected = torch.stack([7.5 * box_loss, 0.5 * class_loss, 1.5 * bins_loss]) / wanted.sum()
    torch.testing.assert_close(torch.stack(list(detection_loss(outputs, truth, 64).values())), expected)


def test_a_box_between_cell_centres_still_has_a_positive():
    box, _, quality = assign(flatten_levels(random_outputs(), 64), targets([[13, 13, 19, 19]]))
    assert len(box) and (quality > 0).all()


def test_a_batch_of_background_only_lowers_the_scores():
    outputs = random_outputs()
    sum(detection_loss(outputs, targets([]), 64).values()).backward()
    assert (outputs[1].grad > 0).all() and not outputs[0].grad.any()
