"""The paper's segmenter at scales n to l, and the smaller scale t, which a CPU can train."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spikedet.sw.nn.attention import Pooling
from spikedet.sw.nn.attention_block import Attention
from spikedet.sw.nn.encoders import make_encoder
from spikedet.sw.nn.layers import ConvNorm, Residual, SpikingConv
from spikedet.sw.nn.neuron import TELIF

PYRAMID_WIDTH = 128


class FeaturePyramid(nn.Module):
    """The top-down neck of Semantic FPN, on membrane values."""

    def __init__(self, widths: Sequence[int], window: int) -> None:
        super().__init__()
        self.upsample = nn.Upsample(scale_factor=2)
        self.laterals = nn.ModuleList(_fired_conv(width, 1, window, bias=True) for width in widths)
        self.outputs = nn.ModuleList(_fired_conv(PYRAMID_WIDTH, 3, window, bias=True) for _ in widths)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        levels = [lateral(membrane) for lateral, membrane in zip(self.laterals, maps, strict=True)]
        for level in reversed(range(len(levels) - 1)):
            levels[level] = levels[level] + self.upsample(levels[level + 1])
        return [output(membrane) for output, membrane in zip(self.outputs, levels, strict=True)]


class PyramidHead(nn.Module):
    """Semantic FPN's head brings every level to the finest stride, and reads the classes from their sum."""

    def __init__(self, levels: int, classes: int, window: int) -> None:
        super().__init__()
        self.towers = nn.ModuleList([_fired_conv(PYRAMID_WIDTH, 3, window)])
        for level in range(1, levels):
            doubling = nn.Upsample(scale_factor=2, mode="bilinear")
            steps = (_fired_conv(PYRAMID_WIDTH, 3, window).append(doubling) for _ in range(level))
            self.towers.append(nn.Sequential(*steps))
        self.neuron = TELIF(window)
        self.scores = nn.Conv2d(PYRAMID_WIDTH, classes, 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        first, *others = (tower(membrane) for tower, membrane in zip(self.towers, maps, strict=True))
        return self.scores(self.neuron(sum(others, start=first)))


class LightHead(nn.Module):
    """Scale t joins each map of spikes to the next finer one, as the small detectors do."""

    def __init__(self, widths: Sequence[int], classes: int, window: int) -> None:
        super().__init__()
        self.upsample = nn.Upsample(scale_factor=2)
        self.top_down = nn.ModuleList(
            nn.Sequential(SpikingConv(coarse + fine, fine, window=window), Residual(fine, 32, window=window))
            for coarse, fine in zip(widths[:0:-1], widths[-2::-1], strict=True)
        )
        self.scores = nn.Conv2d(widths[0], classes, 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        spikes = maps[-1]
        for fuse, finer in zip(self.top_down, maps[-2::-1], strict=True):
            spikes = fuse(torch.cat([self.upsample(spikes), finer], 1))
        return self.scores(spikes)


class SpikeSegmenter(nn.Module):
    """It takes pixels ÷ 255, and returns a map of logits for each class, at stride 2 or, for scale t, at stride 4.

    Scale m is the paper's, with 9.3 M parameters.
    """

    def __init__(
        self,
        scale: str = "m",
        classes: int = 150,
        channels: int = 3,
        *,
        window: int = 8,
        attention: Attention = "full",
        pooling: Pooling = "mean",
    ) -> None:
        super().__init__()
        self.encoder = make_encoder(scale, channels, attention, pooling, window)
        small, widths = scale == "t", self.encoder.widths
        self.neck = nn.Identity() if small else FeaturePyramid(widths, window)
        self.head = LightHead(widths, classes, window) if small else PyramidHead(len(widths), classes, window)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.neck(self.encoder(pixels)))


def _fired_conv(inputs: int, kernel: int, window: int, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(TELIF(window), ConvNorm(inputs, PYRAMID_WIDTH, kernel, bias=bias))
