"""SDA and SDA-MTF, written once for NumPy and PyTorch. A map is … × polarities × height × width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spikedet.spec.events import EventInput

THRESHOLD = 1.0
Map = Any  # an array or a tensor


@dataclass
class GatedNeurons:
    """A gated recurrent spiking neuron for each pixel and polarity, with its state."""

    synapses: Callable[[Map, Map | None], Sequence[Map]]  # counts and last spikes to R and F (as logits) and c
    sigmoid: Callable[[Map], Map]
    fire: Callable[[Map], Map]  # 1 where its argument is above zero, else 0
    on_step: Callable[[Map, Map, Map], None] = lambda r, f, spikes: None
    current: Map = 0.0
    held: Map = 0.0
    spikes: Map | None = None

    def step(self, counts: Map, mask: Map | None = None) -> tuple[Map, Map]:
        """The membrane potential before its reset, and the spikes."""
        r_logit, f_logit, candidate = self.synapses(counts, self.spikes)
        r, f = self.sigmoid(r_logit), self.sigmoid(f_logit)
        self.current = f * self.current + (candidate if mask is None else mask * candidate)
        potential = r * self.held + self.current
        self.spikes = self.fire(potential - THRESHOLD)
        self.held = potential * (1 - self.spikes)
        self.on_step(r, f, self.spikes)
        return potential, self.spikes


def aggregate(settings: EventInput, slices: Sequence[Map], layers: Sequence[GatedNeurons]) -> list[Map]:
    """The representation of slices of counts, which come newest first: a map for each slice, slot or the whole."""
    if settings.front_end == "counts":
        return list(slices)
    if settings.front_end == "sda-mtf":
        return _fused(settings, slices, *layers)
    steps = (layers[0].step(counts) for counts in slices)
    continuous = settings.front_end == "sda-continuous"
    return [sum(potential if continuous else spikes * potential for potential, spikes in steps)]


def rails(settings: EventInput, maps: list[Map]) -> list[Map]:
    """What the output neurons read. They fire only for positive values, so a signed map is followed by its negative."""
    return maps + [-each for each in maps] if settings.signed else maps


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
        mask = fired if settings.mask == "spike" else coarse.sigmoid(segment)
        for counts in group:
            potential, spikes = fine.step(counts, mask)
            gathered = gathered + spikes * potential
        slots = [slot + share * gathered for slot, share in zip(slots, active, strict=True)]
        moves = fired > 0  # an index has no gradient
        stays = ~moves
        active = [here * stays + before * moves for here, before in zip(active, [0.0, *active], strict=False)]
        segment = segment * stays
    return slots
