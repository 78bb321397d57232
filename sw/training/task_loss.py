"""A task's own loss, with the terms that only some recipes add."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from spikedet.spec.host import YOLOX_BOX_CHANNELS
from spikedet.sw.data import IGNORED
from spikedet.sw.tasks.detection.yolox_loss import yolox_loss
from spikedet.sw.tasks.task import Task
from spikedet.sw.training.recipes import Recipe


def task_loss(
    task: type[Task], recipe: Recipe, outputs: Any, targets: Any, height: int, last_epoch: bool
) -> dict[str, Tensor]:
    if recipe.task == "detect" and outputs[0].shape[1] == YOLOX_BOX_CHANNELS:
        return yolox_loss(outputs, targets, height, l1=last_epoch and recipe.epochs > 1)
    terms = task.loss(outputs, targets, height)
    if recipe.dice and recipe.task == "segment":
        terms["dice"] = recipe.dice * dice_loss(outputs, targets)
    return terms


def dice_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """One minus the soft overlap, as a mean over the batch's classes. Like mIoU, it weighs rare classes in full."""
    labels = F.interpolate(masks[:, None], logits.shape[2:], mode="nearest-exact").flatten().long()
    known = labels != IGNORED
    said = logits.float().movedim(1, -1).flatten(0, 2)[known].softmax(1)
    truth = F.one_hot(labels[known], logits.shape[1]).to(said.dtype)
    present = truth.sum(0) > 0
    overlap = 2 * (said * truth).sum(0) / (said + truth).sum(0).clamp(min=1)
    return ((1 - overlap) * present).sum() / present.sum().clamp(min=1)
