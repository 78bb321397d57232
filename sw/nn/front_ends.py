"""Event front ends that train with the detector. `spikedet.sw.events` runs the same ones without PyTorch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from spikedet.spec.events import KERNEL_SHAPE, POLARITIES, EventInput, Synapses
from spikedet.sw.events.aggregation import GatedNeurons, aggregate, rails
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


class EventFrontEnd(nn.Module):
    """Turns counts (N × 2·slices × H × W, the newest slice first) into the spike trains that a detector takes."""

    def __init__(self, settings: EventInput) -> None:
        super().__init__()
        self.settings = settings
        self.synapses = nn.ModuleList(GateSynapses() for _ in range(settings.layers))
        self.output = TELIF(TIME_STEPS)

    @property
    def layers(self) -> list[GateSynapses]:
        return [layer for layer in self.synapses if isinstance(layer, GateSynapses)]

    def represent(self, counts: Tensor) -> list[Tensor]:
        """The maps before rounding. Training always masks with the sigmoid."""
        settings = self.settings.model_copy(update={"mask": "sigmoid"}) if self.training else self.settings
        layers = [GatedNeurons(synapses, torch.sigmoid, fire) for synapses in self.synapses]
        return aggregate(settings, [each.contiguous() for each in counts.split(POLARITIES, 1)], layers)

    def forward(self, counts: Tensor) -> Tensor:
        if not self.synapses:
            return counts.view_as(counts)
        spikes = self.output(torch.cat(rails(self.settings, self.represent(counts)), 1))
        return spikes.contiguous(memory_format=torch.channels_last)

    def describe(self) -> EventInput:
        """The settings with the present weights, for the host."""
        learned = (
            Synapses(kernel=tuple(layer.kernel.tolist()), bias=tuple(layer.bias.tolist())) for layer in self.layers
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
