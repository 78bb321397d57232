"""Dual-Stream Spiking Attention (DSSA)."""

from typing import Literal, get_args

from torch import Tensor, nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.layers import ConvNorm, Residual, SpikingConv
from spikedet.sw.nn.neuron import TELIF

Attention = Literal["full", "no_global", "no_local", "with_key"]
Pooling = Literal["mean", "sum"]


def _check_choice(key: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise SpikedetError(f"There is no {key} {value!r}. Choose {', '.join(get_args(choices))}.")


class GlobalMixer(nn.Module):
    """MLP(TE(Q pooled over positions)): one membrane value per channel.

    The paper's sum saturates the neuron and grows with the image, so the default is the mean.
    """

    def __init__(self, channels: int, pooling: Pooling = "mean", *, window: int = 8) -> None:
        super().__init__()
        _check_choice("pooling", pooling, Pooling)
        self.pooling = pooling
        self.neuron = TELIF(window)
        self.squeeze = SpikingConv(channels, channels // 2, window=window)
        self.expand = nn.Conv2d(channels // 2, channels, 1, bias=False)

    def forward(self, query: Tensor) -> Tensor:
        pooled = query.mean((2, 3), keepdim=True) if self.pooling == "mean" else query.sum((2, 3), keepdim=True)
        return self.expand(self.squeeze(self.neuron(pooled)))


class LocalAmplifier(ConvNorm):
    """A depthwise convolution of Q, which returns membrane values and not spikes."""

    def __init__(self, channels: int, kernel: int = 5) -> None:
        super().__init__(channels, channels, kernel, groups=channels)


class DSSA(nn.Module):
    """TE(x + W_O · TE((GlobalMixer(Q) + LocalAmplifier(Q)) ⊙ V)). `variant` selects the paper's ablations."""

    def __init__(
        self, channels: int, variant: Attention = "full", pooling: Pooling = "mean", *, window: int = 8
    ) -> None:
        super().__init__()
        _check_choice("attention", variant, Attention)
        _check_choice("pooling", pooling, Pooling)
        self.query = SpikingConv(channels, channels, window=window)
        self.value = SpikingConv(channels, channels, window=window)
        self.key = SpikingConv(channels, channels, window=window) if variant == "with_key" else None
        self.match = TELIF(window) if variant == "with_key" else nn.Identity()
        self.mixer = None if variant == "no_global" else GlobalMixer(channels, pooling, window=window)
        self.amplifier = None if variant == "no_local" else LocalAmplifier(channels)
        self.gate = TELIF(window)
        self.project = SpikingConv(channels, channels, window=window)

    def forward(self, spikes: Tensor) -> Tensor:
        query = self.query(spikes)
        if self.key is not None:
            query = self.match(query * self.key(spikes))
        streams = [stream(query) for stream in (self.mixer, self.amplifier) if stream is not None]
        attention = sum(streams[1:], start=streams[0])
        return self.project(self.gate(attention * self.value(spikes)), shortcut=spikes)


class AttentionBlock(nn.Sequential):
    """DSSA, then an MLP that is `ratio` times as wide."""

    def __init__(
        self, channels: int, ratio: float, variant: Attention = "full", pooling: Pooling = "mean", *, window: int = 8
    ) -> None:
        super().__init__(
            DSSA(channels, variant, pooling, window=window), Residual(channels, int(ratio * channels), 1, window=window)
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.trunc_normal_(module.weight, std=0.02)
