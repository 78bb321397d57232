"""SpikeDet: the paper's network at scales n to x, and the smaller scales t and p, which a CPU can train."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from spikedet.spec.neuron import MAX_WINDOW
from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.attention import Pooling
from spikedet.sw.nn.attention_block import Attention, AttentionBlock
from spikedet.sw.nn.head import ClassHead, DetectionHead
from spikedet.sw.nn.layers import Aggregation, C3k, Residual, SpikingConv
from spikedet.sw.nn.neuron import TELIF


@dataclass(frozen=True)
class Scale:
    repeats: int
    width: float
    widest: int
    mlp_ratio: float
    deep_units: bool = False
    attention_shortcut: bool = False

    def channels(self, nominal: int) -> int:
        return math.ceil(min(nominal, self.widest) * self.width / 8) * 8


SCALES = {
    "n": Scale(1, 0.25, 1024, 2.5),
    "s": Scale(1, 0.5, 1024, 2.5),
    "m": Scale(1, 1.0, 512, 4, deep_units=True),
    "l": Scale(2, 1.0, 512, 4, deep_units=True, attention_shortcut=True),
    "x": Scale(2, 1.5, 512, 4, deep_units=True, attention_shortcut=True),
}


class SpikeDet(nn.Module):
    """The detector takes pixels ÷ 255, and returns box and class logits at each stride.

    Scales n to x follow YOLOv12's layout. Scale t has plain residual stages whose widths fill a 32-output array,
    no bottom-up neck, and light heads at strides 8 and 16. Scale p is t with half the weights: its last stage is
    only attention, and its neck and heads are narrower, but have two more time steps for precise boxes.
    `width` multiplies the channels of the layers.
    """

    def __init__(
        self,
        scale: str = "n",
        classes: int = 80,
        channels: int = 3,
        *,
        window: int = 8,
        attention: Attention = "full",
        pooling: Pooling = "mean",
        width: float = 1.0,
    ) -> None:
        super().__init__()
        block = partial(AttentionBlock, variant=attention, pooling=pooling, window=window)
        self.upsample = nn.Upsample(scale_factor=2)
        self.downs, self.bottom_up = nn.ModuleList(), nn.ModuleList()
        if scale in ("t", "p"):
            self._build_small(scale, width, classes, channels, block, window)
        elif scale in SCALES:
            self._build(replace(SCALES[scale], width=SCALES[scale].width * width), classes, channels, block, window)
        else:
            raise SpikedetError(f"There is no scale {scale!r}. Choose t, {', '.join(SCALES)} or p.")

    def _build(self, scale: Scale, classes: int, channels: int, block: Callable[..., nn.Module], window: int) -> None:
        c64, c128, c256, c512, c1024 = (scale.channels(nominal) for nominal in (64, 128, 256, 512, 1024))
        down = partial(SpikingConv, kernel=3, stride=2, window=window)
        chain = partial(Aggregation, window=window)
        c3k = partial(C3k, window=window)

        def early_unit(width: int) -> nn.Module:
            return c3k(width) if scale.deep_units else Residual(width, width // 2, window=window)

        def attention_unit(width: int) -> nn.Module:
            return nn.Sequential(block(width, scale.mlp_ratio), block(width, scale.mlp_ratio))

        def early(inputs: int, outputs: int) -> nn.Module:
            return chain(inputs, outputs, outputs // 4, early_unit, scale.repeats, split=True)

        def attend(width: int) -> nn.Module:
            return chain(width, width, width // 2, attention_unit, 2 * scale.repeats, shortcut=scale.attention_shortcut)

        def fuse(inputs: int, outputs: int, split: bool = False) -> nn.Module:
            return chain(inputs, outputs, outputs // 2, c3k, scale.repeats, split=split)

        self.stem = down(channels, c64)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(
                    down(c64, c128, groups=2), early(c128, c256), down(c256, c256, groups=4), early(c256, c512)
                ),
                nn.Sequential(down(c512, c512), attend(c512)),
                nn.Sequential(down(c512, c1024), attend(c1024)),
            ]
        )
        self.top_down = nn.ModuleList([fuse(c1024 + c512, c512), fuse(c512 + c512, c256)])
        self.downs.extend([down(c256, c256), down(c512, c512)])
        self.bottom_up.extend([fuse(c256 + c512, c512), fuse(c512 + c1024, c1024, split=True)])
        self.head = DetectionHead((c256, c512, c1024), (8, 16, 32), classes, window=window)

    def _build_small(
        self, scale: str, factor: float, classes: int, channels: int, block: Callable[..., nn.Module], window: int
    ) -> None:
        c16, c32, c64, c96, c128 = (math.ceil(nominal * factor / 4) * 4 for nominal in (16, 32, 64, 96, 128))
        conv, residual = partial(SpikingConv, window=window), partial(Residual, window=window)
        self.stem = conv(channels, c16, 3, 2)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(conv(c16, c32, 3, 2), conv(c32, c32, 3), conv(c32, c64, 3, 2), residual(c64, c32)),
                nn.Sequential(conv(c64, c96, 3, 2), residual(c96, c64)),
            ]
        )
        if scale == "t":
            self.stages.append(nn.Sequential(conv(c96, c128, 3, 2), residual(c128, c64), block(c128, 2)))
            fusions = [(c128 + c96, c96, c64), (c96 + c64, c64, c32)]
        else:
            self.stages.append(nn.Sequential(conv(c96, c64, 3, 2), block(c64, 1)))
            fusions, window = [(c64 + c96, c64, c32), (c64 + c64, c64, c32)], min(window + 2, MAX_WINDOW)
        self.top_down = nn.ModuleList(
            nn.Sequential(conv(inputs, width, window=window), residual(width, hidden, window=window))
            for inputs, width, hidden in fusions
        )
        widths = [width for _, width, _ in reversed(fusions)]
        self.head = DetectionHead(widths, (8, 16), classes, bins=12, light=True, least_width=c64, window=window)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        spikes, maps = self.stem(pixels), []
        for stage in self.stages:
            spikes = stage(spikes)
            maps.append(spikes)
        for level, fuse in zip((1, 0), self.top_down, strict=True):
            maps[level] = fuse(torch.cat([self.upsample(maps[level + 1]), maps[level]], 1))
        for level, (down, fuse) in enumerate(zip(self.downs, self.bottom_up, strict=True), start=1):
            maps[level] = fuse(torch.cat([down(maps[level - 1]), maps[level]], 1))
        return self.head(maps[: len(self.head)])


def firing_norms(network: nn.Module) -> list[nn.BatchNorm2d]:
    """The batch norms that feed a TE-LIF neuron directly, and so set its effective threshold."""
    firing = (m for m in network.modules() if isinstance(m, SpikingConv | ClassHead) and isinstance(m.neuron, TELIF))
    return [module.norm for module in firing if isinstance(module.norm, nn.BatchNorm2d)]
