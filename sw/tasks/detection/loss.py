"""The detection loss: task-aligned assignment, then complete IoU, class cross-entropy and distribution focal loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BOX_WEIGHT, CLASS_WEIGHT, BINS_WEIGHT = 7.5, 0.5, 1.5
POSITIVES_PER_BOX = 10  # at each level that suits the box
FEWEST_CELLS, MOST_CELLS = 4, 12  # A level suits the boxes that are this many of its cells long.
_EPSILON = 1e-7


class Targets(NamedTuple):
    """All the boxes of a batch: x1, y1, x2, y2 in pixels, with each box's class and the index of its image."""

    boxes: Tensor
    classes: Tensor
    images: Tensor


class Cells(NamedTuple):
    """The head's logits with every level's cells along one axis, and each cell's centre and stride."""

    sides: Tensor  # batch, cell, side, bin
    scores: Tensor  # batch, cell, class
    centres: Tensor
    strides: Tensor


def flatten_cells(outputs: Sequence[Tensor], height: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Give the box values, class logits, centre and stride of every level's cells, along one axis."""
    centres, strides = [], []
    for level in outputs[::2]:
        rows, columns = level.shape[2:]
        y, x = torch.meshgrid(*(torch.arange(n, device=level.device) + 0.5 for n in (rows, columns)), indexing="ij")
        centres.append(torch.stack([x, y], -1).view(-1, 2) * (height // rows))
        strides.append(centres[-1].new_full((rows * columns, 1), height // rows))
    sides, scores = (
        torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in outputs[first::2]], 1).float()
        for first in (0, 1)
    )
    return sides, scores, torch.cat(centres), torch.cat(strides)


def flatten_levels(outputs: Sequence[Tensor], height: int) -> Cells:
    sides, *others = flatten_cells(outputs, height)
    return Cells(sides.unflatten(2, (4, -1)), *others)


def decode(sides: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    distances = (sides.softmax(-1) * torch.arange(sides.shape[-1], device=sides.device)).sum(-1) * strides
    return torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of corresponding rows."""
    (low1, high1), (low2, high2) = first.chunk(2, 1), second.chunk(2, 1)
    overlap = (high1.minimum(high2) - low1.maximum(low2)).clamp(min=0).prod(1)
    return overlap / ((high1 - low1).prod(1) + (high2 - low2).prod(1) - overlap + _EPSILON)


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """CIoU of corresponding rows."""
    (low1, high1), (low2, high2) = first.chunk(2, 1), second.chunk(2, 1)
    size1, size2, overlap = high1 - low1, high2 - low2, iou(first, second)
    diagonal = (high1.maximum(high2) - low1.minimum(low2)).square().sum(1) + _EPSILON
    distance = ((low1 + high1 - low2 - high2) / 2).square().sum(1)
    angle1, angle2 = ((size[:, 0] / (size[:, 1] + _EPSILON)).atan() for size in (size1, size2))
    aspect = 4 / math.pi**2 * (angle1 - angle2).square()
    return overlap - distance / diagonal - (aspect / (1 - overlap + aspect + _EPSILON)).detach() * aspect


@torch.no_grad()
def assign(cells: Cells, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """The positives, as (box index, cell index, soft target). Only cells inside a box are ever decoded."""
    low, high = targets.boxes[:, None].chunk(2, 2)
    # A box thinner than a stride could fall between cell centres, and so never be learned.
    reach = ((high - low) / 2).maximum(cells.strides / 2 + 1e-3)
    inside = ((cells.centres - (low + high) / 2).abs() < reach).all(2)
    # Each level learns the boxes of its own size. If levels competed for boxes, the first to learn would win them all.
    strides, levels = cells.strides[:, 0].unique(return_inverse=True)
    length = (high - low).amax(2) / strides
    long_enough = (length >= FEWEST_CELLS) | (strides == strides[0])
    suits = long_enough & ((length <= MOST_CELLS) | ~F.pad(long_enough[:, 1:], (0, 1)))  # or no coarser level takes it
    inside &= suits[:, levels]
    box, cell = inside.nonzero(as_tuple=True)
    image = targets.images[box]
    predicted = decode(cells.sides[image, cell], cells.centres[cell], cells.strides[cell])
    overlap = complete_iou(predicted, targets.boxes[box]).clamp(min=1e-3)
    alignment = cells.scores[image, cell, targets.classes[box]].sigmoid().clamp(min=1e-9).sqrt() * overlap**6

    def largest(values: Tensor, groups: Tensor, count: int) -> Tensor:
        return values.new_zeros(count).scatter_reduce(0, groups, values, "amax")[groups]

    group, groups = box * len(strides) + levels[cell], suits.numel()
    table = alignment.new_zeros(groups, inside.shape[1]).index_put_((group, cell), alignment)
    best = table.topk(min(POSITIVES_PER_BOX, table.shape[1])).indices
    chosen = torch.zeros_like(table, dtype=torch.bool).scatter_(1, best, True)[group, cell]
    places = cells.scores.shape[0] * cells.scores.shape[1]
    chosen &= overlap == largest(overlap * chosen, image * inside.shape[1] + cell, places)
    box, cell, group, overlap, alignment = (each[chosen] for each in (box, cell, group, overlap, alignment))
    return box, cell, alignment / largest(alignment, group, groups) * largest(overlap, group, groups)


def detection_loss(outputs: Sequence[Tensor], targets: Targets, height: int) -> dict[str, Tensor]:
    """The three weighted terms, for a head's outputs on images `height` pixels tall."""
    cells = flatten_levels(outputs, height)
    box, cell, quality = assign(cells, targets)
    image, truth = targets.images[box], targets.boxes[box]
    sides, centres, strides = cells.sides[image, cell], cells.centres[cell], cells.strides[cell]

    wanted_scores = torch.zeros_like(cells.scores).index_put_((image, cell, targets.classes[box]), quality)
    class_loss = F.binary_cross_entropy_with_logits(cells.scores, wanted_scores, reduction="sum")
    box_loss = (quality * (1 - complete_iou(decode(sides, centres, strides), truth))).sum()

    bins = torch.arange(sides.shape[-1], device=sides.device)
    distances = (torch.cat([centres - truth[:, :2], truth[:, 2:] - centres], 1) / strides).clamp(0, len(bins) - 1.01)
    wanted_bins = (1 - (distances[..., None] - bins).abs()).clamp(min=0)
    bins_loss = (quality * -(wanted_bins * sides.log_softmax(-1)).sum(-1).mean(-1)).sum()

    total = quality.sum().clamp(min=1)
    return {
        "box": BOX_WEIGHT * box_loss / total,
        "class": CLASS_WEIGHT * class_loss / total,
        "bins": BINS_WEIGHT * bins_loss / total,
    }
