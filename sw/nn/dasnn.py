"""DASNN, the spiking YOLOX behind SDA. Its time steps lie one after another along the batch axis."""

from functools import partial

import torch
from torch import Tensor, nn

from spikedet.spec.events import POLARITIES
from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.layers import SpikingConv
from spikedet.sw.nn.neuron import replace_neurons
from spikedet.sw.nn.streaming import PLIF
from spikedet.sw.nn.yolox import CSP, SPP, YoloxHead, YoloxNeck

SCALES = {"t": (8, 1), "s": (32, 1), "m": (48, 2)}  # These are the stem's width and the repeats. Scale t is our own.


class DASNN(nn.Module):
    """It sees its input at each of `window` steps or, given several `slots` of SDA-MTF, one slot at each step.

    The published stem ends in SiLU. With `spiking_stem` it ends in a neuron, and the whole network compiles.
    """

    nms_iou = 0.65

    def __init__(
        self,
        scale: str = "m",
        classes: int = 2,
        channels: int = 2,
        *,
        window: int = 3,
        slots: int = 1,
        spiking_stem: bool = False,
    ) -> None:
        super().__init__()
        if scale not in SCALES:
            raise SpikedetError(f"DASNN has no scale {scale!r}. Choose {', '.join(SCALES)}.")
        base, repeats = SCALES[scale]
        self.slots, self.steps = slots, slots if slots > 1 else window

        def stage(width: int, *layers: nn.Module) -> nn.Module:
            return nn.Sequential(SpikingConv(width // 2, width, 3, 2), *layers)

        def sew_stage(width: int, units: int) -> nn.Module:
            return stage(width, CSP(width, width, units, shortcut=True))

        # A 2×2 space to depth and then a 3×3 convolution are this one convolution, with the same weights.
        self.stem = nn.Sequential(
            nn.Conv2d(channels // slots, base, 6, 2, 2, bias=False), nn.BatchNorm2d(base, eps=1e-3, momentum=0.03)
        )
        self.stem_neuron = PLIF(self.steps) if spiking_stem else nn.SiLU()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(sew_stage(2 * base, repeats), sew_stage(4 * base, 3 * repeats)),
                sew_stage(8 * base, 3 * repeats),
                stage(16 * base, SPP(16 * base), CSP(16 * base, 16 * base, repeats)),
            ]
        )
        self.neck = YoloxNeck(4 * base, repeats)
        self.head = YoloxHead((4 * base, 8 * base, 16 * base), classes)
        replace_neurons(self, partial(PLIF, self.steps))

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        spikes, maps = self.stem_neuron(self._stem_currents(frames)), []
        for stage in self.stages:
            spikes = stage(spikes)
            maps.append(spikes)
        return tuple(logits.unflatten(0, (self.steps, -1)).mean(0) for logits in self.head(self.neck(maps)))

    def _stem_currents(self, frames: Tensor) -> Tensor:
        if self.slots == 1:
            return torch.cat([self.stem(frames)] * self.steps)
        maps = frames.split(POLARITIES, 1)  # Where there is a second rail, its slots follow those of the first.
        return self.stem(torch.cat([torch.cat(maps[slot :: self.slots], 1) for slot in range(self.slots)]))
