"""Event front ends that train with the detector. `spikedet.sw.events` runs the same ones without PyTorch."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from spikedet.spec.events import KERNEL_SHAPE, POLARITIES, EventInput, Synapses
from spikedet.sw.events.aggregation import THRESHOLD, GatedNeurons, aggregate, eas_synapses, rails, split_weights
from spikedet.sw.events.front_end import TIME_STEPS
from spikedet.sw.nn.neuron import TELIF
from spikedet.sw.nn.streaming import fire


class GateSynapses(nn.Module):
    """The six 3×3 convolutions of a layer of gated neurons, as one.

    The candidate starts as a blur of its own polarity: a lone event stays below the threshold, and neighbours together
    pass it. A purely random start can leave a polarity silent, and so without a gradient.
    """

    def __init__(self) -> None:
        super().__init__()
        kernel = torch.empty(KERNEL_SHAPE)
        for gate in kernel.split(POLARITIES):
            gate[:, :POLARITIES] = nn.init.orthogonal_(torch.empty(2, 2, 3, 3), math.sqrt(2))
            gate[:, POLARITIES:] = nn.init.kaiming_uniform_(torch.empty(2, 2, 3, 3), math.sqrt(5))
        row = torch.tensor([0.5, 1, 0.5])
        blur = torch.eye(POLARITIES)[:, :, None, None] * torch.outer(row, row)
        kernel[-POLARITIES:, :POLARITIES] = 0.25 * kernel[-POLARITIES:, :POLARITIES] + 0.75 * blur
        # Flat, so that a trainer does not lay it out channels-last: maps of two channels are several times slower so.
        self.kernel = nn.Parameter(kernel.flatten())
        self.bias = nn.Parameter(torch.zeros(len(kernel)))

    def forward(self, counts: Tensor, spikes: Tensor | None) -> tuple[Tensor, ...]:
        inputs = counts if spikes is None else torch.cat([counts, spikes], 1)
        kernel = self.kernel.view(KERNEL_SHAPE)[:, : inputs.shape[1]]
        return functional.conv2d(inputs, kernel, self.bias, padding=1).to(counts.dtype).chunk(3, 1)


class EasSynapses(nn.Module):
    """The four 5×5 convolutions of EAS-SNN's sampler. The current starts as the counts, so that neurons fire."""

    def __init__(self, settings: EventInput) -> None:
        super().__init__()
        self.settings = settings
        kernels = [nn.init.kaiming_uniform_(torch.empty(shape), math.sqrt(5)) for shape in settings.kernel_shapes]
        kernels[0][:POLARITIES, :, 2, 2] += torch.eye(POLARITIES)
        kernels[1][POLARITIES:, :POLARITIES, 2, 2] += torch.eye(POLARITIES)
        self.kernel = nn.Parameter(torch.cat([kernel.flatten() for kernel in kernels]))
        self.bias = nn.Parameter(torch.zeros(sum(map(len, kernels))))

    def forward(self, counts: Tensor, spikes: Tensor) -> tuple[Tensor, ...]:
        weights = split_weights(self.settings, self.kernel, self.bias)
        results = eas_synapses(partial(functional.conv2d, padding=2), weights, counts, spikes)
        return tuple(each.to(counts.dtype) for each in results)


class EventFrontEnd(nn.Module):
    """Turns counts (N × 2·slices × H × W, the newest slice first) into the spike trains that a detector takes."""

    def __init__(self, settings: EventInput) -> None:
        super().__init__()
        self.settings = settings
        make = partial(EasSynapses, settings) if settings.front_end == "eas" else GateSynapses
        self.synapses = nn.ModuleList(make() for _ in range(settings.layers))
        side = settings.threshold_side
        self.thresholds = (
            nn.Parameter(torch.full((settings.layers, POLARITIES * side * side), THRESHOLD)) if side else None
        )
        self.output = TELIF(TIME_STEPS)

    @property
    def layers(self) -> list[GateSynapses | EasSynapses]:
        return [layer for layer in self.synapses if isinstance(layer, GateSynapses | EasSynapses)]

    def represent(self, counts: Tensor) -> list[Tensor]:
        """The maps before rounding. Where inference masks with the spike, training does with the sigmoid."""
        soft = self.training and self.settings.mask == "spike"
        settings = self.settings.model_copy(update={"mask": "sigmoid"}) if soft else self.settings
        layers = [GatedNeurons(synapses, torch.sigmoid, fire, leak=settings.leak) for synapses in self.synapses]
        for layer, thresholds in zip(layers, () if self.thresholds is None else self.thresholds, strict=False):
            square = thresholds.view(POLARITIES, settings.threshold_side, -1)
            layer.threshold = square[:, : counts.shape[2], : counts.shape[3]]
        return aggregate(settings, [each.contiguous() for each in counts.split(POLARITIES, 1)], layers)

    def forward(self, counts: Tensor) -> Tensor:
        if not self.synapses:
            return counts.view_as(counts)
        maps = torch.cat(rails(self.settings, self.represent(counts)), 1)
        return (maps if self.settings.real else self.output(maps)).contiguous(memory_format=torch.channels_last)

    def describe(self) -> EventInput:
        """The settings with the present weights, for the host."""
        thresholds = [[]] * len(self.layers) if self.thresholds is None else self.thresholds.tolist()
        learned = (
            Synapses(kernel=tuple(layer.kernel.tolist()), bias=tuple(layer.bias.tolist()), thresholds=tuple(own))
            for layer, own in zip(self.layers, thresholds, strict=True)
        )
        return self.settings.model_copy(update={"synapses": tuple(learned)})


class EventDetector(nn.Module):
    """A front end and the detector behind it, to be trained as one."""

    def __init__(self, settings: EventInput, detector: nn.Module) -> None:
        super().__init__()
        self.front_end, self.detector = EventFrontEnd(settings), detector

    def forward(self, counts: Tensor) -> tuple[Tensor, ...]:
        return self.detector(self.front_end(counts))


def without_front_end(network: nn.Module) -> nn.Module:
    """Give the part of a network that is compiled."""
    return network.detector if isinstance(network, EventDetector) else network
