"""Chooses each node's code: its step, zero and ceiling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Indices, Link, Node, Reals
from spikedet.compiler.quantise.exact_scale import find_exact_scale
from spikedet.compiler.quantise.qparams import ParamsByNode, QuantParams, taps_per_weight, unclipped_range, unit_weights
from spikedet.compiler.quantise.statistics import BIN_CENTRES, ChannelStats
from spikedet.compiler.refusal import UnsupportedError
from spikedet.spec.network import MAX_CEILING

MOST_BITS = MAX_CEILING.bit_length()
SUMMED_BITS = 22  # of a membrane that a later layer scales and adds, which needs room in its accumulator
WEIGHED_BITS = 20  # of an exact membrane that synapses read
EXTRA_BITS = 6  # of a converted network's membranes, over its spike trains
SIGNED_BITS = 11  # where ReLUs get 8: with no exact zeros and two tails, 8 would cause most of a network's error
STEPS_PER_WEIGHT = 32  # a membrane this fine, against its largest weight, adds less error than int8 weights have
HEADROOM = 4  # of a wide tensor, over what calibration saw
CLIPPING_COST = 8  # against rounding errors of the same size: rare large values are what a detector looks for
SMALLEST = 1e-30


@dataclass(frozen=True)
class Roles:
    """How nodes are read, which decides how they are best stored."""

    spikes: set[Node]  # by synapses, a gate or a maximum
    gates: set[Node]
    padded: set[Node]
    summed: set[Node]  # by any layer
    outputs: set[Node]

    @classmethod
    def of(cls, graph: Graph) -> "Roles":
        roles = cls(set(), set(), set(), set(), {output.node for output in graph.outputs})
        for node in reversed(graph.nodes()):
            roles.summed.update(node.sources)
            if node.product:
                roles.spikes.add(node.product.source)
                roles.gates.add(node.product.source)
            if node.maximum or node.selects:  # it takes its source's code
                for role in (roles.spikes, roles.padded):
                    role.update(node.sources[:1] if node in role else [])
                roles.spikes.update(node.sources if node.maximum else [])
                continue
            for piece in node.pieces:
                roles.spikes.update(link.source for link in piece.sum.links if link.source_op_name)
                roles.padded.update(link.source for link in piece.sum.links if link.pads(piece.sum.size))
        return roles


@dataclass(frozen=True)
class Chooser:
    params_of: ParamsByNode
    roles: Roles
    converted: bool
    window: int
    accumulator_bits: int
    stats: Callable[[Node], ChannelStats]  # calibrates if it has to
    refined: frozenset[Node]

    def choose(self, node: Node) -> QuantParams:
        if node.maximum or node.selects:
            return self.params_of[node.links[0].source].take(_strongest_inputs(node.links[0]))
        least, most = unclipped_range(node, self.params_of)
        if node.integer:
            return _whole_numbers(node, least, most)
        spikes = node in self.roles.spikes
        bits = min(
            self._most_bits(node, signed=bool((np.maximum(least, node.low) < 0).any())), self.accumulator_bits - 2
        )
        bounded_gate = node in self.roles.gates and not node.low.any() and np.isfinite(node.high).all()
        if exact := self._exact(node, least, most, min(bits, 8) if bounded_gate else bits):
            return exact
        low, high = np.clip(least, node.low, node.high), np.clip(most, node.low, node.high)
        if bounded_gate and not self.converted:  # as a HardSigmoid in a quantised graph
            return self._covering(node, node.low, high, 8)
        if not self.converted:
            needed = int(np.ceil(np.log2(max(((high - low) / self._resolution(node)).max(), 1)))) + 1
            if needed <= 16 or not spikes:
                limit = SUMMED_BITS if node in self.roles.summed else MOST_BITS
                return self._covering(node, low, high, min(bits, 16 if needed <= 16 else min(needed + 1, limit)))
            bits = min(bits, 16)
        stats, alive = self.stats(node), low < high
        seen = spike_range(node, stats, bits) if spikes and self.converted else wide_range(node, stats, HEADROOM)
        low, high = (np.clip(end, np.minimum(low, np.maximum(node.low, 0)), high) for end in seen)
        least_span = np.where(alive, self._reach(node) * 2.0 ** (bits + 2 - self.accumulator_bits), 0)
        return self._covering(node, low, np.maximum(high, np.minimum(low + least_span, node.high)), bits)

    def _most_bits(self, node: Node, signed: bool) -> int:
        if not self.converted:
            return WEIGHED_BITS if node in self.roles.spikes else MOST_BITS
        if node not in self.roles.spikes:
            return 16 if node in self.roles.outputs else self.window + EXTRA_BITS
        if not signed and node not in self.refined:
            return self.window
        wide = self.window == 8 and self.accumulator_bits >= SIGNED_BITS + 16
        return SIGNED_BITS if wide else min(self.window + 1, 8)

    def _reach(self, node: Node) -> Reals:
        """How far apart the sums of two inputs can lie, which the accumulator has to span in the output's steps."""
        reach = np.zeros(node.channels)
        for link in node.links:
            source = self.params_of[link.source]
            reach += np.abs(unit_weights(link, source)).sum(axis=(1, 2, 3)) * taps_per_weight(link) * source.qmax
        if node.product:
            gate = self.params_of[node.product.source]
            reach *= gate.scale[node.product.channels] * gate.qmax
        return reach

    def _exact(self, node: Node, least: Reals, most: Reals, bits: int) -> QuantParams | None:
        floors, tops = np.where(least < node.low, node.low, -np.inf), np.where(most > node.high, node.high, np.inf)
        grid = find_exact_scale(node, self.params_of, [floors, tops])
        if grid is None:
            return None
        scale, anchor = grid
        if node in self.roles.outputs and not sums.is_whole(anchor / scale):
            scale = scale / _small_odd_factor(scale)  # a zero such as 1/3 has no float32
        first = np.ceil((np.clip(least, node.low, node.high) - anchor) / scale - 1e-3)
        last = np.maximum(np.floor((np.clip(most, node.low, node.high) - anchor) / scale + 1e-3), first)
        zero_point = -(anchor / scale + first)
        if node in self.roles.padded and np.isinf(floors).all() and np.isinf(tops).all() and sums.is_whole(zero_point):
            shared = np.full_like(zero_point, max(np.rint(zero_point.max()), 0))  # one value pads all channels
            zero_point = shared if (last + anchor / scale + shared).max() < 2**bits else zero_point
        highest = np.rint(last + anchor / scale + zero_point)
        qmax = max(highest.max(), 1)
        if qmax >= 2**bits or (np.isfinite(tops) & (highest < qmax) & (first < last)).any():
            return None
        return QuantParams(scale, zero_point, int(qmax), anchor + first * scale, anchor + last * scale)

    def _resolution(self, node: Node) -> Reals:
        """A step whose rounding is lost in the errors that the node's sum has anyway."""
        noisy: list[Reals] = [np.zeros(node.channels)]
        clean = []
        for link in node.links:
            source = self.params_of[link.source]
            largest = _largest_weights(link, source)
            if source.bits > 12:
                noisy.append(largest)
            elif link.source_op_name:
                noisy.append(largest / STEPS_PER_WEIGHT)
            clean.append(np.where(largest > 0, largest / 256, np.inf))
        noise = np.max(noisy, axis=0)
        resolution = np.where(noise > 0, noise, np.min(clean, axis=0))
        return resolution * (self.params_of[node.product.source].scale[node.product.channels] if node.product else 1)

    def _covering(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        qmax = 2**bits - 1
        shared_zero = node in self.roles.padded and not node.clipped
        params = covering(low, high, qmax, shared_zero=shared_zero)
        scale = params.scale
        if np.isinf(node.high).all():  # or the ceiling would no longer be the bound
            scale = self._convenient(node, scale, spare=bits > 8)
        return QuantParams(scale, params.zero_point if shared_zero else -low / scale, qmax, low, high)

    def _convenient(self, node: Node, scale: Reals, spare: bool) -> Reals:
        """A step no finer than `step` that suits the weights; up to twice as coarse if there are bits to `spare`."""
        if not self.converted and node in self.roles.summed:
            return np.exp2(np.ceil(np.log2(scale)))  # so that shortcuts are shifts
        links = node.links if spare else [link for link in node.links if not link.source_op_name]
        if not links or node.product:
            return scale
        weights = np.array([_largest_weights(link, self.params_of[link.source]) for link in links])
        reach = weights * np.array([self.params_of[link.source].qmax for link in links])[:, None]
        weight = np.take_along_axis(weights, reach.argmax(axis=0)[None], axis=0)[0]
        weight = np.where(weight > 0, weight, scale)
        if spare and any(link.source_op_name for link in links):
            return weight / 127 * np.exp2(np.ceil(np.log2(scale * 127 / weight)))  # the largest weight is 127
        unit = np.exp2(np.ceil(np.log2(weight / scale / 127)))
        return weight / (np.floor(weight / scale / unit) * unit)  # the largest weight is exact


def _largest_weights(link: Link, source: QuantParams) -> Reals:
    return np.abs(unit_weights(link, source)).max(axis=(1, 2, 3))


def _small_odd_factor(values: Reals) -> Reals:
    """Of each value that is a number under 256 times a power of two; otherwise 1."""
    mantissas = np.frexp(values)[0] * 256
    whole = mantissas.astype(np.intp)
    return np.where(whole == mantissas, whole / (whole & -whole), 1)


def _strongest_inputs(link: Link) -> Indices:
    return link.inputs[link.group, np.abs(link.weights).max(axis=(2, 3)).argmax(axis=1)]


def _whole_numbers(node: Node, least: Reals, most: Reals) -> QuantParams:
    least, most = (np.clip(sums.floor(end), node.low, node.high) for end in (least, most))
    low = np.where(np.isfinite(node.low), node.low, least.min())
    if np.isfinite(node.high).any():  # the ceiling has to be that bound, in every channel that can reach it
        low = np.where(np.isfinite(node.low), low, node.high - (node.high - least).max())
    span = (most - low).max()
    if span > MAX_CEILING:
        raise UnsupportedError(f"its integers span {span:.3g}, past 2^24. Clip them, as a neuron does.")
    return QuantParams(np.ones(node.channels), -low, max(int(span), 1), least, most)


def covering(low: Reals, high: Reals, qmax: int, *, shared_zero: bool) -> QuantParams:
    """The finest code for these ranges. With `shared_zero`, one integer is 0.0 in every channel, and can pad them."""
    if not shared_zero:
        scale = np.maximum((high - low) / qmax, np.maximum(np.abs(low) * 2.0**-24, SMALLEST))
        return QuantParams.filling(scale, -low / scale, qmax)
    below, above = np.maximum(-low, 0), np.maximum(high, SMALLEST)
    zero_point = np.clip(np.rint(np.median(below / (below + above)) * qmax), 1, qmax - 1) if below.any() else 0
    scale = np.maximum(below / max(zero_point, 1), above / (qmax - zero_point))
    return QuantParams.filling(scale, np.full_like(scale, zero_point), qmax)


def wide_range(node: Node, stats: ChannelStats, headroom: float) -> tuple[Reals, Reals]:
    """What calibration saw, with zero, and room on both sides; more of it when there were few values."""
    low, high = np.minimum(stats.minimum, 0), np.maximum(stats.maximum, 0)
    room = (high - low) * (headroom - 1) / 2 * (1 + 4 / np.sqrt(stats.count))
    room = np.where(room > 0, room, room.max())
    return np.maximum(low - room, node.low), np.minimum(high + room, node.high)


def spike_range(node: Node, stats: ChannelStats, bits: int) -> tuple[Reals, Reals]:
    """The range that costs least, in rounding inside it and clipping outside, on values like the calibration's."""
    unseen = (1 + 4 / np.sqrt(stats.count)) * (2 if bits > 8 else 1)
    extremes = np.maximum(np.stack([np.minimum(stats.maximum, node.high), -np.maximum(stats.minimum, node.low)], 1), 0)
    nonzero = stats.histogram[:, :, 1:].sum(axis=(1, 2))
    ends = extremes.copy()
    for side in (0, 1):
        best = np.full(node.channels, np.inf)
        for fraction in np.geomspace(1, 1 / 16, 17):
            end = extremes[:, side] * fraction
            excess = np.maximum(np.minimum(BIN_CENTRES, extremes[:, side, None]) - end[:, None], 0)
            rounding = nonzero * ((end + ends[:, 1 - side]) / 2**bits) ** 2 / 12
            cost = rounding + CLIPPING_COST * (stats.histogram[:, side] * excess**2).sum(axis=1)
            ends[:, side], best = np.where(cost < best, end, ends[:, side]), np.minimum(cost, best)
    # A channel that hardly fired in calibration may yet: its sums came near enough.
    rare = (stats.maximum - stats.minimum) / 4 / np.sqrt(1 + nonzero / 16)
    high, low = np.maximum(ends[:, 0] * unseen, rare), -ends[:, 1] * unseen
    room = _room_to_spare(high - low, stats.influence)
    high = np.where(high > low, high * room, np.median(high - low))
    return np.maximum(low * room, node.low), np.minimum(high, node.high)


def _room_to_spare(spans: Reals, influence: Reals) -> Reals:
    """Factors that widen the channels whose rounding hardly matters, since new images often exceed their ranges."""
    spans = np.maximum(spans, SMALLEST)
    harmless = np.sqrt(np.mean(spans**2 * influence) / 2 / np.maximum(influence, SMALLEST))
    return np.clip(np.maximum(harmless, np.median(spans)), spans, spans.max()) / spans
