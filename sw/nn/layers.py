"""Spiking convolutions and the residual blocks made of them. Every block takes spikes and returns spikes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from spikedet.sw.nn.neuron import TELIF


class ConvNorm(nn.Module):
    """Convolution and batch norm: spikes in, membrane values out."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, *, bias: bool = False
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bias)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)

    def forward(self, spikes: Tensor) -> Tensor:
        return self.norm(self.conv(spikes))


class SpikingConv(ConvNorm):
    """Convolution, batch norm and neuron. A `shortcut` joins the membrane before the neuron fires."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        *,
        window: int = 8,
        bias: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups, bias=bias)
        self.neuron = TELIF(window)

    def forward(self, spikes: Tensor, shortcut: Tensor | None = None) -> Tensor:
        membrane = super().forward(spikes)
        return self.neuron(membrane if shortcut is None else membrane + shortcut)


class Residual(nn.Module):
    """Two convolutions, channels → hidden → channels, with a shortcut: YOLO's bottleneck, or with kernel 1 its MLP."""

    def __init__(self, channels: int, hidden: int, kernel: int = 3, *, window: int = 8) -> None:
        super().__init__()
        self.first = SpikingConv(channels, hidden, kernel, window=window)
        self.second = SpikingConv(hidden, channels, kernel, window=window)

    def forward(self, spikes: Tensor) -> Tensor:
        return self.second(self.first(spikes), shortcut=spikes)


class C3k(nn.Module):
    """Two half-width branches, one of them through two bottlenecks, joined by a convolution."""

    def __init__(self, channels: int, *, window: int = 8) -> None:
        super().__init__()
        half = channels // 2
        self.deep = nn.Sequential(
            SpikingConv(channels, half, window=window), *(Residual(half, half, window=window) for _ in range(2))
        )
        self.shallow = SpikingConv(channels, half, window=window)
        self.join = SpikingConv(2 * half, channels, window=window)

    def forward(self, spikes: Tensor) -> Tensor:
        return self.join(torch.cat([self.deep(spikes), self.shallow(spikes)], 1))


class Aggregation(nn.Module):
    """A chain of units whose every output is concatenated: YOLO's C3k2 (`split`) and A2C2f.

    With `shortcut`, the result is scaled by a learned factor per channel and added to the input.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: int,
        unit: Callable[[int], nn.Module],
        repeats: int,
        *,
        split: bool = False,
        shortcut: bool = False,
        window: int = 8,
    ) -> None:
        super().__init__()
        self.hidden, self.split = hidden, split
        self.enter = SpikingConv(inputs, (1 + split) * hidden, window=window)
        self.units = nn.ModuleList(unit(hidden) for _ in range(repeats))
        self.leave = ConvNorm((1 + split + repeats) * hidden, outputs)
        self.scale = nn.Parameter(torch.full((1, outputs, 1, 1), 0.01)) if shortcut else None
        self.neuron = TELIF(window)

    def forward(self, spikes: Tensor) -> Tensor:
        entered = self.enter(spikes)
        maps = list(entered.split(self.hidden, 1)) if self.split else [entered]
        for unit in self.units:
            maps.append(unit(maps[-1]))
        membrane = self.leave(torch.cat(maps, 1))
        return self.neuron(membrane if self.scale is None else membrane * self.scale + spikes)
