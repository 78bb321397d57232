"""The spiking attentions that the paper compares DSSA with, fitted to TE-LIF as docs/papers.md describes."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from spikedet.sw.nn.attention import Pooling, SpikingAttention, pooled
from spikedet.sw.nn.layers import SpikingConv
from spikedet.sw.nn.neuron import TELIF

QKTA_HEADS, SDSA3_HEAD_WIDTH = 8, 32


class _QueryAndKey(SpikingAttention):
    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__()
        self.pooling = pooling
        self.query = SpikingConv(channels, channels, window=window)
        self.key = SpikingConv(channels, channels, window=window)
        self.gate = TELIF(window)
        self.project = SpikingConv(channels, channels, window=window)


class QKCA(_QueryAndKey):
    """QKFormer's channel attention: K ⊙ TE(Q pooled over positions)."""

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__(channels, pooling, window=window)
        self.mask = TELIF(window)

    def mix(self, spikes: Tensor) -> Tensor:
        return self.gate(self.key(spikes) * self.mask(pooled(self.query(spikes), self.pooling)))


class QKTA(QKCA):
    """QKFormer's token attention: K ⊙ TE(Q pooled over the channels of each head)."""

    head_sums: Tensor

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__(channels, pooling, window=window)
        width = channels // math.gcd(channels, QKTA_HEADS)
        weights = torch.full((channels, width, 1, 1), 1 / width if pooling == "mean" else 1.0)
        self.register_buffer("head_sums", weights, persistent=False)

    def mix(self, spikes: Tensor) -> Tensor:
        channels, width = self.head_sums.shape[:2]
        sums = functional.conv2d(self.query(spikes), self.head_sums, groups=channels // width)
        return self.gate(self.key(spikes) * self.mask(sums))


class SDSA1(QKCA):
    """The Spike-driven Transformer's attention: Q ⊙ TE(K ⊙ V pooled over positions)."""

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__(channels, pooling, window=window)
        self.value = SpikingConv(channels, channels, window=window)

    def mix(self, spikes: Tensor) -> Tensor:
        return self.gate(self.query(spikes) * self.mask(pooled(self.key(spikes) * self.value(spikes), self.pooling)))


class SDSA3(_QueryAndKey):
    """Meta-SpikeFormer's attention: TE(Q (Kᵀ V) ÷ N√d) in each head. It does not compile."""

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__(channels, pooling, window=window)
        self.value = SpikingConv(channels, channels, window=window)
        self.head_width = max(width for width in range(1, SDSA3_HEAD_WIDTH + 1) if channels % width == 0)

    def mix(self, spikes: Tensor) -> Tensor:
        query, key, value = (
            branch(spikes).flatten(2).unflatten(1, (-1, self.head_width))
            for branch in (self.query, self.key, self.value)
        )
        scale = math.sqrt(self.head_width) * (key.shape[-1] if self.pooling == "mean" else 1)
        return self.gate(((value @ key.mT / scale) @ query).reshape(spikes.shape))
