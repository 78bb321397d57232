"""Distillation: a loss for differing from a teacher's outputs on the same pictures."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.sw.tasks.detection.loss import BINS_WEIGHT, CLASS_WEIGHT
from spikedet.sw.training.checkpoint import Checkpoint


def load_teacher(teacher: Checkpoint, host: Host, channels: int) -> nn.Module:
    """Check that a checkpoint can teach a student that has this host and these input channels."""
    theirs = teacher.description
    if any(each.head and each.head.kind == "yolox" for each in (theirs.host, host)):
        raise SpikedetError("A network with YOLOX's head can neither teach nor be taught. Leave `teacher` out.")
    for what, its, ours in [
        ("task", theirs.host.task or "detect", host.task or "detect"),
        ("classes", theirs.host.names, host.names),
        ("input channels", theirs.shape[0], channels),
        (
            "front end",
            *(h.events and h.events.model_dump(exclude={"synapses", "simulated"}) for h in (theirs.host, host)),
        ),
    ]:
        if its != ours:
            raise SpikedetError(
                f"The teacher {teacher.path} has the {what} {its}, and this run has {ours}. "
                "Give a teacher that was trained on the same kind of data."
            )
    return teacher.network()


def distillation_loss(student: Any, teacher: Any) -> Tensor:
    """Compare class logits along axis 1 or, for a detector's tuple of outputs, every level that both have."""
    if isinstance(student, Tensor):
        return _divergence(student.float(), teacher.float(), 1).mean()
    return _between_detectors(student, teacher)


def _divergence(student: Tensor, teacher: Tensor, axis: int) -> Tensor:
    return F.kl_div(student.log_softmax(axis), teacher.log_softmax(axis), reduction="none", log_target=True).sum(axis)


def _between_detectors(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    """Scores are compared in every cell, and the sides of boxes where the teacher sees an object."""
    levels = {scores.shape: (sides, scores) for sides, scores in zip(teacher[::2], teacher[1::2], strict=True)}
    losses, objects = [], []
    for sides, scores in zip(student[::2], student[1::2], strict=True):
        if scores.shape not in levels:
            continue
        their_sides, their_scores = (logits.float() for logits in levels[scores.shape])
        wanted = their_scores.sigmoid()
        mismatch, least = (
            F.binary_cross_entropy_with_logits(each, wanted, reduction="sum") for each in (scores.float(), their_scores)
        )
        bins = min(sides.shape[1], their_sides.shape[1]) // 4  # Bin i is a distance of i strides in any head.
        ours, theirs = (each.unflatten(1, (4, -1))[:, :, :bins].float() for each in (sides, their_sides))
        sureness = wanted.amax(1)
        losses.append(
            CLASS_WEIGHT * (mismatch - least) + BINS_WEIGHT * (sureness * _divergence(ours, theirs, 2).mean(1)).sum()
        )
        objects.append(sureness.sum())
    if not losses:
        raise SpikedetError("The teacher's head has no stride in common with this network's. Give another teacher.")
    return torch.stack(losses).sum() / torch.stack(objects).sum().clamp(min=1)
