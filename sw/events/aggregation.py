"""SDA, SDA-MTF and EAS, written once for NumPy and PyTorch. A map is … × polarities × height × width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spikedet.spec.events import POLARITIES, EventInput

THRESHOLD = 1.0
Map = Any  # an array or a tensor


@dataclass
class GatedNeurons:
    """A gated recurrent spiking neuron for each pixel and polarity, with its state."""

    synapses: Callable[[Map, Map | None], Sequence[Map]]  # counts and last spikes to R and F (as logits) and c
    sigmoid: Callable[[Map], Map]
    fire: Callable[[Map], Map]  # 1 where its argument is above zero, else 0
    on_step: Callable[[Map, Map, Map], None] = lambda r, f, spikes: None
    threshold: Map = THRESHOLD
    leak: float = 0.0  # Above zero, it takes the place of R and F.
    current: Map = 0.0
    held: Map = 0.0
    spikes: Map | None = None

    def step(self, counts: Map, mask: Map | None = None) -> tuple[Map, Map]:
        """The membrane potential before its reset, and the spikes."""
        r_logit, f_logit, candidate = self.synapses(counts, self.spikes)
        r, f = (self.leak or self.sigmoid(logit) for logit in (r_logit, f_logit))
        self.current = f * self.current + (candidate if mask is None else mask * candidate)
        potential = r * self.held + self.current
        self.spikes = self.fire(potential - self.threshold)
        self.held = potential * (1 - self.spikes)
        self.on_step(r, f, self.spikes)
        return potential, self.spikes


def aggregate(settings: EventInput, slices: Sequence[Map], layers: Sequence[GatedNeurons]) -> list[Map]:
    """The representation of slices of counts, which come newest first: a map for each slice, slot or the whole."""
    if settings.front_end == "counts":
        return list(slices)
    length = len(slices) // settings.frames
    frames = (slices[first : first + length] for first in range(0, len(slices), length))
    return [each for frame in frames for each in _one_frame(settings, frame, [replace(layer) for layer in layers])]


def _one_frame(settings: EventInput, slices: Sequence[Map], layers: Sequence[GatedNeurons]) -> list[Map]:
    if settings.front_end == "eas":
        return [_until_first_spike(slices, layers[0])]
    if settings.front_end == "sda-mtf":
        return _fused(settings, slices, *layers)
    steps = (layers[0].step(counts) for counts in slices)
    continuous = settings.front_end == "sda-continuous"
    return [sum(potential if continuous else spikes * potential for potential, spikes in steps)]


def split_weights(settings: EventInput, kernel: Map, bias: Map) -> list[tuple[Map, Map]]:
    """Cut a layer's flat weights into the kernel and bias of each of its convolutions."""
    parts = []
    for shape in settings.kernel_shapes:
        parts.append((kernel[: math.prod(shape)].reshape(shape), bias[: shape[0]]))
        kernel, bias = kernel[math.prod(shape) :], bias[shape[0] :]
    return parts


def eas_synapses(convolve: Callable[..., Map], weights: Sequence[tuple[Map, Map]], counts: Map, spikes: Map) -> Map:
    """A(q) + B(s), where each is two convolutions with a ReLU between them."""
    of_counts = convolve(convolve(counts, *weights[0]).clip(0), *weights[1])
    both = of_counts + convolve(convolve(spikes, *weights[2]).clip(0), *weights[3])
    return both[..., :POLARITIES, :, :], both[..., POLARITIES:, :, :]


def rails(settings: EventInput, maps: list[Map]) -> list[Map]:
    """What the output neurons read. They fire only for positive values, so a signed map is followed by its negative."""
    return maps + [-each for each in maps] if settings.signed else maps


def _until_first_spike(slices: Sequence[Map], layer: GatedNeurons) -> Map:
    """EAS-SNN's sampler sums each potential up to its first spike. Its synapses give one gate and a current."""
    held = total = result = spikes = 0 * slices[0]
    waiting: Map = 1.0
    for counts in slices:
        gate_logit, current = layer.synapses(counts, spikes)
        gate = layer.sigmoid(gate_logit)
        potential = gate * held + current
        spikes = layer.fire(potential - layer.threshold)
        held, total = potential * (1 - spikes), total + potential
        result, waiting = result + waiting * spikes * total, waiting * (spikes == 0)
        layer.on_step(gate, 0 * gate, spikes)
    return result


def _fused(settings: EventInput, slices: Sequence[Map], fine: GatedNeurons, coarse: GatedNeurons) -> list[Map]:
    """Algorithm 1 of the supplement. Its index k is one-hot here: `active[j]` is 1 where k = j + 1."""
    slots: list[Map] = [0.0] * settings.slots
    active: list[Map] = [1.0] + [0.0] * (settings.slots - 1)
    segment: Map = 0.0  # f[k], the coarse potentials since the last coarse spike
    per_coarse = len(slices) // settings.coarse_slices
    for first in range(0, len(slices), per_coarse):
        group = slices[first : first + per_coarse]
        gathered, fired = coarse.step(sum(group[1:], group[0]))
        segment = segment + gathered
        mask = coarse.sigmoid(segment) if settings.mask == "sigmoid" else fired if settings.mask == "spike" else None
        for counts in group:
            potential, spikes = fine.step(counts, mask)
            gathered = gathered + spikes * potential
        slots = [slot + share * gathered for slot, share in zip(slots, active, strict=True)]
        moves = fired > 0  # an index has no gradient
        stays = ~moves
        active = [here * stays + before * moves for here, before in zip(active, [0.0, *active], strict=False)]
        segment = segment * stays
    return slots
