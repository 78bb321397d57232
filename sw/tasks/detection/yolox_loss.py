"""YOLOX's loss: SimOTA's assignment, then overlap, objectness and class cross-entropy."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from spikedet.sw.tasks.detection.loss import Targets, flatten_cells, iou

BOX_WEIGHT, OVERLAP_COST = 5.0, 3.0
RADIUS = 1.5  # A box's candidates lie within this many strides of its centre.
BEST_OVERLAPS = 10  # The sum of so many says how many cells a box takes.


def decode(values: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    middle, half = centres + (values[:, :2] - 0.5) * strides, values[:, 2:4].clamp(max=10).exp() * strides / 2
    return torch.cat([middle - half, middle + half], 1)


@torch.no_grad()
def assign(values: Tensor, scores: Tensor, centres: Tensor, strides: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Give the matches, as the indices of boxes and of cells."""
    middles = (targets.boxes[:, None, :2] + targets.boxes[:, None, 2:]) / 2
    near = ((centres - middles).abs() < RADIUS * strides).all(2)
    box, cell = near.nonzero(as_tuple=True)
    image = targets.images[box]
    overlap = iou(decode(values[image, cell], centres[cell], strides[cell]), targets.boxes[box])
    sureness = (scores[image, cell].sigmoid() * values[image, cell, 4:].sigmoid()).sqrt().nan_to_num()
    wanted = F.one_hot(targets.classes[box], scores.shape[2]).to(sureness.dtype)
    cost = F.binary_cross_entropy(sureness, wanted, reduction="none").sum(1) - OVERLAP_COST * (overlap + 1e-8).log()

    def table(entries: Tensor, elsewhere: float) -> Tensor:
        return entries.new_full(near.shape, elsewhere).index_put_((box, cell), entries)

    most = min(BEST_OVERLAPS, near.shape[1])
    counts = table(overlap, 0).topk(most).values.sum(1, keepdim=True).floor().clamp(min=1)
    cheapest = table(cost, torch.inf).topk(most, largest=False).indices
    chosen = torch.zeros_like(near).scatter_(1, cheapest, torch.arange(most, device=near.device) < counts)[box, cell]
    box, cell, cost, place = (each[chosen] for each in (box, cell, cost, image * near.shape[1] + cell))
    least = cost.new_full((scores.shape[0] * near.shape[1],), torch.inf).scatter_reduce(0, place, cost, "amin")
    return box[cost == least[place]], cell[cost == least[place]]


def yolox_loss(outputs: Sequence[Tensor], targets: Targets, height: int, l1: bool = False) -> dict[str, Tensor]:
    """`l1` adds the distance of the raw box values from those wanted, as YOLOX does at the end of a run."""
    values, scores, centres, strides = flatten_cells(outputs, height)
    box, cell = assign(values, scores, centres, strides, targets)
    image, truth = targets.images[box], targets.boxes[box]
    overlap = iou(decode(values[image, cell], centres[cell], strides[cell]), truth)
    present = torch.zeros_like(values[..., 4]).index_put_((image, cell), values.new_ones(()))
    wanted = F.one_hot(targets.classes[box], scores.shape[2]) * overlap.detach()[:, None]
    terms = {
        "box": BOX_WEIGHT * (1 - overlap.square()).sum(),
        "object": F.binary_cross_entropy_with_logits(values[..., 4], present, reduction="sum"),
        "class": F.binary_cross_entropy_with_logits(scores[image, cell], wanted, reduction="sum"),
    }
    if l1:
        offsets = ((truth[:, :2] + truth[:, 2:]) / 2 - centres[cell]) / strides[cell] + 0.5
        sizes = ((truth[:, 2:] - truth[:, :2]) / strides[cell]).log()
        terms["l1"] = (values[image, cell, :4] - torch.cat([offsets, sizes], 1)).abs().sum()
    return {name: term / max(1, len(box)) for name, term in terms.items()}
