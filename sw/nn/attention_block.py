"""Chooses an attention by name, and puts an MLP behind it."""

from typing import Any, get_args

from torch import nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.attention import DSSA, Pooling, Variant, check_choice
from spikedet.sw.nn.layers import Residual
from spikedet.sw.nn.rival_attention import QKCA, QKTA, SDSA1, SDSA3

RIVALS: dict[str, type[nn.Module]] = {"sdsa1": SDSA1, "sdsa3": SDSA3, "qkta": QKTA, "qkca": QKCA}

Attention = str | type[nn.Module]
"""A name, or a class that is built as `Mine(channels, window=T)` and maps spikes to spikes of the same shape."""


def make_attention(attention: Attention, channels: int, pooling: Pooling, window: int, **sizes: int) -> nn.Module:
    """`sizes` are DSSA's `reduction` and `kernel`."""
    check_choice("pooling", pooling, get_args(Pooling))
    if isinstance(attention, str):
        check_choice("attention", attention, (*get_args(Variant), *RIVALS))
        if attention in RIVALS:
            return RIVALS[attention](channels, pooling, window=window)
        variant: Any = attention
        return DSSA(channels, variant, pooling, window=window, **sizes)
    try:
        return attention(channels, window=window)
    except TypeError as error:
        raise SpikedetError(f"Your attention must be a class that takes `(channels, window=T)`: {error}.") from error


class AttentionBlock(nn.Sequential):
    """An attention, then an MLP that is `ratio` times as wide."""

    def __init__(
        self, channels: int, ratio: float, variant: Attention = "full", pooling: Pooling = "mean", *, window: int = 8
    ) -> None:
        super().__init__(
            make_attention(variant, channels, pooling, window),
            Residual(channels, int(ratio * channels), 1, window=window),
        )
        for module in (self if isinstance(variant, str) else self[1]).modules():
            if isinstance(module, nn.Conv2d):
                nn.init.trunc_normal_(module.weight, std=0.02)
