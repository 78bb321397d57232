"""The classification loss."""

import torch.nn.functional as F
from torch import Tensor

SMOOTHING = 0.1


def classification_loss(logits: Tensor, classes: Tensor) -> dict[str, Tensor]:
    return {"class": F.cross_entropy(logits.flatten(1).float(), classes, label_smoothing=SMOOTHING)}
