"""Dual-Stream Spiking Attention (DSSA)."""

from collections.abc import Sequence
from typing import Literal, get_args

from torch import Tensor, nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.layers import ConvNorm, SpikingConv
from spikedet.sw.nn.neuron import TELIF

Variant = Literal["full", "no_global", "no_local", "with_key"]
Pooling = Literal["mean", "sum"]


def check_choice(key: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SpikedetError(f"There is no {key} {value!r}. Choose {', '.join(choices)}.")


def pooled(values: Tensor, pooling: Pooling) -> Tensor:
    return values.mean((2, 3), keepdim=True) if pooling == "mean" else values.sum((2, 3), keepdim=True)


class SpikingAttention(nn.Module):
    """TE(x + W_O · mix(x)), where `mix` maps spikes to spikes."""

    project: ConvNorm

    def mix(self, spikes: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, spikes: Tensor) -> Tensor:
        return self.project(self.mix(spikes), shortcut=spikes)


class GlobalMixer(nn.Module):
    """MLP(TE(Q pooled over positions)): one membrane value per channel.

    The paper's sum saturates the neuron and grows with the image, so the default is the mean.
    """

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8, reduction: int = 2) -> None:
        super().__init__()
        check_choice("pooling", pooling, get_args(Pooling))
        self.pooling = pooling
        self.neuron = TELIF(window)
        self.squeeze = SpikingConv(channels, channels // reduction, window=window)
        self.expand = nn.Conv2d(channels // reduction, channels, 1, bias=False)

    def forward(self, query: Tensor) -> Tensor:
        return self.expand(self.squeeze(self.neuron(pooled(query, self.pooling))))


class LocalAmplifier(ConvNorm):
    """A depthwise convolution of Q, which returns membrane values and not spikes."""

    def __init__(self, channels: int, kernel: int = 5) -> None:
        super().__init__(channels, channels, kernel, groups=channels)


class DSSA(SpikingAttention):
    """TE(x + W_O · TE((GlobalMixer(Q) + LocalAmplifier(Q)) ⊙ V)). `variant` selects the paper's ablations."""

    def __init__(
        self,
        channels: int,
        variant: Variant = "full",
        pooling: Pooling = "mean",
        *,
        window: int = 8,
        reduction: int = 2,
        kernel: int = 5,
    ) -> None:
        super().__init__()
        check_choice("attention", variant, get_args(Variant))
        check_choice("pooling", pooling, get_args(Pooling))
        self.query = SpikingConv(channels, channels, window=window)
        self.value = SpikingConv(channels, channels, window=window)
        self.key = SpikingConv(channels, channels, window=window) if variant == "with_key" else None
        self.match = TELIF(window) if variant == "with_key" else nn.Identity()
        self.mixer = (
            None if variant == "no_global" else GlobalMixer(channels, pooling, window=window, reduction=reduction)
        )
        self.amplifier = None if variant == "no_local" else LocalAmplifier(channels, kernel)
        self.gate = TELIF(window)
        self.project = SpikingConv(channels, channels, window=window)

    def mix(self, spikes: Tensor) -> Tensor:
        query = self.query(spikes)
        if self.key is not None:
            query = self.match(query * self.key(spikes))
        streams = [stream(query) for stream in (self.mixer, self.amplifier) if stream is not None]
        attention = sum(streams[1:], start=streams[0])
        return self.gate(attention * self.value(spikes))
