"""The paper's classifier at scales n to l, and the smaller scale t, which a CPU can train."""

from torch import Tensor, nn

from spikedet.sw.nn.attention import Pooling
from spikedet.sw.nn.attention_block import Attention
from spikedet.sw.nn.encoders import make_encoder
from spikedet.sw.nn.head import ClassHead
from spikedet.sw.nn.layers import SpikingConv

SMALL_FEATURES = 256


class SpikeClassifier(nn.Module):
    """It takes pixels ÷ 255, and returns a logit for each class. Scale m is the paper's, with 7.8 M parameters."""

    def __init__(
        self,
        scale: str = "m",
        classes: int = 1000,
        channels: int = 3,
        *,
        window: int = 8,
        attention: Attention = "full",
        pooling: Pooling = "mean",
    ) -> None:
        super().__init__()
        self.encoder = make_encoder(scale, channels, attention, pooling, window)
        small, width = scale == "t", self.encoder.widths[-1]
        self.widen = SpikingConv(width, SMALL_FEATURES, window=window) if small else nn.Identity()
        self.head = ClassHead(SMALL_FEATURES if small else width, classes, normalised=small, window=window)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.widen(self.encoder(pixels)[-1]))
