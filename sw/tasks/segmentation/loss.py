"""The segmentation loss."""

import torch.nn.functional as F
from torch import Tensor

from spikedet.sw.data import IGNORED


def segmentation_loss(logits: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """Give the mean cross-entropy of the labelled pixels, after the logits are resized to the masks' size."""
    planes = logits.float().contiguous()  # Cross-entropy would otherwise copy the large map into this layout.
    resized = F.interpolate(planes, masks.shape[1:], mode="bilinear", align_corners=False)
    total = F.cross_entropy(resized, masks.long(), ignore_index=IGNORED, reduction="sum")
    return {"pixel": total / (masks != IGNORED).sum().clamp(min=1)}  # A plain mean of no pixels would be NaN.
