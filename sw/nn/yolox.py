"""YOLOX's blocks, neck and head, which DASNN and RVT share. Each replaces the TE-LIF neurons with its own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spikedet.sw.nn.layers import SpikingConv

PRIOR_LOGIT = -math.log(99)


class Unit(nn.Sequential):
    """Two convolutions. A `shortcut` is added after the neuron, as in SEW ResNet, so values may pass 1."""

    def __init__(self, channels: int, shortcut: bool) -> None:
        super().__init__(SpikingConv(channels, channels), SpikingConv(channels, channels, 3))
        self.shortcut = shortcut

    def forward(self, spikes: Tensor) -> Tensor:
        result = super().forward(spikes)
        return result + spikes if self.shortcut else result


class CSP(nn.Module):
    """Two half-width branches, one of them through `repeats` units, joined by a convolution."""

    def __init__(self, inputs: int, outputs: int, repeats: int, shortcut: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.deep = nn.Sequential(SpikingConv(inputs, half), *(Unit(half, shortcut) for _ in range(repeats)))
        self.shallow = SpikingConv(inputs, half)
        self.join = SpikingConv(2 * half, outputs)

    def forward(self, spikes: Tensor) -> Tensor:
        return self.join(torch.cat([self.deep(spikes), self.shallow(spikes)], 1))


class SPP(nn.Module):
    """Spatial pyramid pooling. A pool of 5, repeated, gives those of 9 and 13."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = SpikingConv(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.join = SpikingConv(2 * channels, channels)

    def forward(self, spikes: Tensor) -> Tensor:
        maps = [self.narrow(spikes)]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return self.join(torch.cat(maps, 1))


class YoloxNeck(nn.Module):
    """A top-down and then a bottom-up path over maps of 1, 2 and 4 times `width` channels."""

    def __init__(self, width: int, repeats: int) -> None:
        super().__init__()
        self.upsample = nn.Upsample(scale_factor=2)
        self.narrows = nn.ModuleList(SpikingConv(2 * each, each) for each in (2 * width, width))
        self.top_down = nn.ModuleList(CSP(2 * each, each, repeats) for each in (2 * width, width))
        self.downs = nn.ModuleList(SpikingConv(each, each, 3, 2) for each in (width, 2 * width))
        self.bottom_up = nn.ModuleList(CSP(each, each, repeats) for each in (2 * width, 4 * width))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        spikes, narrowed = maps[2], []
        for narrow, fuse, finer in zip(self.narrows, self.top_down, maps[1::-1], strict=True):
            narrowed.append(narrow(spikes))
            spikes = fuse(torch.cat([self.upsample(narrowed[-1]), finer], 1))
        levels = [spikes]
        for down, fuse, coarser in zip(self.downs, self.bottom_up, narrowed[::-1], strict=True):
            levels.append(fuse(torch.cat([down(levels[-1]), coarser], 1)))
        return levels


class YoloxLevel(nn.Module):
    """At one stride, five values for a box (x, y, log width, log height and objectness), and a logit for each class."""

    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        self.shared = SpikingConv(inputs, width)
        self.box_tower, self.class_tower = (
            nn.Sequential(SpikingConv(width, width, 3), SpikingConv(width, width, 3)) for _ in range(2)
        )
        self.boxes, self.scores = nn.Conv2d(width, 5, 1), nn.Conv2d(width, classes, 1)
        assert self.boxes.bias is not None and self.scores.bias is not None
        nn.init.constant_(self.boxes.bias[4:], PRIOR_LOGIT)
        nn.init.constant_(self.scores.bias, PRIOR_LOGIT)

    def forward(self, spikes: Tensor) -> list[Tensor]:
        spikes = self.shared(spikes)
        return [self.boxes(self.box_tower(spikes)), self.scores(self.class_tower(spikes))]


class YoloxHead(nn.ModuleList):
    """Turns one map per stride into [boxes, scores, boxes, scores, …]. `train` knows it by its five box values."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__(YoloxLevel(width, widths[0], classes) for width in widths)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(logits for level, spikes in zip(self, maps, strict=True) for logits in level(spikes))
