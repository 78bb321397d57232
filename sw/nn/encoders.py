"""The encoders of the classifier and the segmenter. Each gives a map for every stride, the finest first."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.attention import Pooling, SpikingAttention
from spikedet.sw.nn.attention_block import Attention, AttentionBlock, make_attention
from spikedet.sw.nn.layers import ConvNorm, Residual, SpikingConv
from spikedet.sw.nn.neuron import TELIF

# E-SpikeFormer's widths at strides 4, 8 and 16, and in its last blocks. The paper's models are scale m.
WIDTHS = {"n": (24, 48, 96, 128), "s": (32, 64, 128, 192), "m": (48, 96, 192, 240), "l": (64, 128, 256, 360)}
REDUCTION, KERNEL = 4, 3  # These sizes in DSSA give both of the published parameter counts.


class Encoder(nn.ModuleList):
    widths: tuple[int, ...]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = [pixels]
        for stage in self:
            maps.append(stage(maps[-1]))
        return maps[1:]


class SmallEncoder(Encoder):
    """Scale t has plain residual stages and one attention block. It gives spikes at strides 4, 8 and 16."""

    widths = (32, 64, 128)

    def __init__(self, channels: int, attention: Attention, pooling: Pooling, window: int) -> None:
        conv, residual = partial(SpikingConv, kernel=3, window=window), partial(Residual, window=window)
        block = AttentionBlock(128, 2, attention, pooling, window=window)
        super().__init__(
            [
                nn.Sequential(conv(channels, 16, stride=2), conv(16, 32, stride=2), conv(32, 32)),
                nn.Sequential(conv(32, 64, stride=2), residual(64, 64)),
                nn.Sequential(conv(64, 128, stride=2), residual(128, 128), block),
            ]
        )


class Branch(nn.Sequential):
    """Fires a membrane, passes the spikes through its layers, and adds their result to that membrane."""

    def __init__(self, *layers: nn.Module, window: int) -> None:
        super().__init__(TELIF(window), *layers)

    def forward(self, membrane: Tensor) -> Tensor:
        return membrane + super().forward(membrane)


class _Unfired(nn.Module):
    """An attention without its own shortcut and last neuron."""

    def __init__(self, attention: SpikingAttention, channels: int) -> None:
        super().__init__()
        attention.project = ConvNorm(channels, channels)
        self.attention = attention

    def forward(self, spikes: Tensor) -> Tensor:
        return self.attention.project(self.attention.mix(spikes))


class MembraneEncoder(Encoder):
    """E-SpikeFormer, whose shortcuts carry membrane values. It gives those at strides 2, 4, 8 and 16."""

    def __init__(self, widths: tuple[int, ...], channels: int, attention: Attention, pooling: Pooling, window: int):
        conv, branch = partial(SpikingConv, window=window), partial(Branch, window=window)

        def separable(width: int, kernel: int) -> nn.Module:
            wide = 2 * width
            return branch(conv(width, wide), conv(wide, wide, kernel, groups=wide), ConvNorm(wide, width))

        def convolve(width: int) -> nn.Module:
            return nn.Sequential(separable(width, 7), branch(conv(width, 4 * width, 3), ConvNorm(4 * width, width, 3)))

        def attend(width: int) -> nn.Module:
            mixer = make_attention(attention, width, pooling, window, reduction=REDUCTION, kernel=KERNEL)
            return nn.Sequential(
                separable(width, 3),
                branch(_Unfired(mixer, width) if isinstance(mixer, SpikingAttention) else mixer),
                branch(conv(width, 4 * width, bias=True), ConvNorm(4 * width, width, bias=True)),
            )

        def stage(inputs: int, width: int, stride: int, block: Callable[[int], nn.Module], count: int) -> nn.Sequential:
            entry = ConvNorm(inputs, width, 3, stride, bias=True)
            return nn.Sequential(TELIF(window), entry, *(block(width) for _ in range(count)))

        second, third, fourth, last = widths
        first = second // 2
        super().__init__(
            [
                nn.Sequential(ConvNorm(channels, first, 7, 2, bias=True), convolve(first)),
                stage(first, second, 2, convolve, 1),
                stage(second, third, 2, convolve, 2),
                nn.Sequential(stage(third, fourth, 2, attend, 6), stage(fourth, last, 1, attend, 2)),
            ]
        )
        self.widths = first, second, third, last


def make_encoder(scale: str, channels: int, attention: Attention, pooling: Pooling, window: int) -> Encoder:
    if scale == "t":
        return SmallEncoder(channels, attention, pooling, window)
    if scale not in WIDTHS:
        raise SpikedetError(f"Classifiers and segmenters have no scale {scale!r}. Choose t, {', '.join(WIDTHS)}.")
    return MembraneEncoder(WIDTHS[scale], channels, attention, pooling, window)
