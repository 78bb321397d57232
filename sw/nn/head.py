"""Heads for detection and classification. They end at raw logits; the host decodes them."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from spikedet.sw.nn.layers import SpikingConv
from spikedet.sw.nn.neuron import TELIF

LOGIT_STEP, LOWEST_LOGIT = 1 / 8, -12


def as_bytes(logits: Tensor) -> Tensor:
    """Pass box logits through an 8-step neuron, which halves their memory traffic. Softmax ignores the offset."""
    return ((logits - LOWEST_LOGIT) / LOGIT_STEP + 0.5).floor().clamp(0, 255) * LOGIT_STEP


class HeadLevel(nn.Module):
    """Box and class logits at one stride: 4 × `bins` for the distances to a box's sides, and one per class."""

    def __init__(self, box_width: int, class_width: int, classes: int, stride: int, bins: int) -> None:
        super().__init__()
        self.shared: nn.Module = nn.Identity()
        self.box_tower: nn.Module = nn.Identity()
        self.class_tower: nn.Module = nn.Identity()
        self.boxes = nn.Conv2d(box_width, 4 * bins, 1)
        self.scores = nn.Conv2d(class_width, classes, 1)
        assert self.boxes.bias is not None and self.scores.bias is not None
        nn.init.ones_(self.boxes.bias)
        nn.init.constant_(self.scores.bias, math.log(5 / classes / (640 / stride) ** 2))  # five objects in 640²

    def forward(self, spikes: Tensor) -> list[Tensor]:
        spikes = self.shared(spikes)
        boxes = self.boxes(self.box_tower(spikes))
        return [boxes if self.training else as_bytes(boxes), self.scores(self.class_tower(spikes))]


class DetectionHead(nn.ModuleList):
    """Turns one map per stride into [boxes, scores, boxes, scores, …], which is what `train` expects of a network.

    The default is YOLO's head, with a tower each for boxes and classes. `light` has one convolution for both.
    """

    def __init__(
        self,
        widths: Sequence[int],
        strides: Sequence[int],
        classes: int,
        *,
        bins: int = 16,
        light: bool = False,
        least_width: int = 64,
        window: int = 8,
    ) -> None:
        super().__init__()
        box_width = max(least_width, widths[0] // 4)
        class_width = box_width if light else max(widths[0], min(classes, 100))
        for width, stride in zip(widths, strides, strict=True):
            level = HeadLevel(box_width, class_width, classes, stride, bins)
            if light:
                level.shared = SpikingConv(width, box_width, 3, window=window)
            else:
                level.box_tower = nn.Sequential(
                    SpikingConv(width, box_width, 3, window=window), SpikingConv(box_width, box_width, 3, window=window)
                )
                level.class_tower = nn.Sequential(
                    SpikingConv(width, width, 3, groups=width, window=window),
                    SpikingConv(width, class_width, window=window),
                    SpikingConv(class_width, class_width, 3, groups=class_width, window=window),
                    SpikingConv(class_width, class_width, window=window),
                )
            self.append(level)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(logits for level, spikes in zip(self, maps, strict=True) for logits in level(spikes))


class ClassHead(nn.Module):
    """The mean over positions, a neuron and a linear layer. A mean of spikes is first `normalised`."""

    def __init__(self, channels: int, classes: int, *, normalised: bool = True, window: int = 8) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03) if normalised else nn.Identity()
        self.neuron = TELIF(window)
        self.scores = nn.Linear(channels, classes)
        nn.init.trunc_normal_(self.scores.weight, std=0.02)

    def forward(self, values: Tensor) -> Tensor:
        return self.scores(self.neuron(self.norm(values.mean((2, 3), keepdim=True))).flatten(1))
