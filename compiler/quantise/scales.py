"""Chooses each node's scale, zero point and largest integer, as far as both quantisers choose alike."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.calibration import Calibration
from spikedet.compiler.graph import Graph, Indices, Link, Node, Reals
from spikedet.compiler.quantise.exact_scale import find_exact_scale
from spikedet.compiler.quantise.inputs import InputEncoding, encode_input
from spikedet.compiler.quantise.qparams import (
    QuantParams,
    covering,
    largest_weights,
    taps_per_weight,
    unclipped_range,
    unit_weights,
)
from spikedet.compiler.quantise.roles import Roles
from spikedet.compiler.quantise.weights import WeightPrecision
from spikedet.compiler.refusal import Refusals, UnsupportedError
from spikedet.spec.host import Preprocessing
from spikedet.spec.network import MAX_CEILING


@dataclass(frozen=True)
class QuantiserSettings:
    accumulator_bits: int
    window: int
    preprocessing: Preprocessing | None


@dataclass(frozen=True)
class Refinements:
    """Counts how many times each node has been given another digit for its weights, or more time steps."""

    digits: Counter[Node] = field(default_factory=Counter)
    steps: Counter[Node] = field(default_factory=Counter)


class Quantiser(ABC):
    """Holds the parameters of every node. A node is stored exactly if it can be, and otherwise as a subclass says."""

    def __init__(
        self,
        graph: Graph,
        calibration: Calibration,
        settings: QuantiserSettings,
        refinements: Refinements,
        encoding: InputEncoding | None = None,
    ) -> None:
        self.graph, self.calibration, self.settings, self.refinements = graph, calibration, settings, refinements
        self.roles = Roles.of(graph)
        # A frame that is held out still shows what kind of numbers the input takes.
        frames = [*calibration.frames, *calibration.held_out]
        self.input = encoding or encode_input(graph, self.roles, settings.preprocessing, frames)
        self.params_of = {port.node: port.params for port in self.input.ports}
        # These nodes' stored values are the graph's own, with nothing rounded away.
        self.exact = {node for node in graph.nodes() if node.integer} | ({graph.input} if self.input.exact else set())
        refusals = Refusals()
        for node in graph.nodes():
            if node.pieces and node not in self.params_of:
                try:
                    self.params_of[node] = self._choose(node)
                except UnsupportedError as reason:
                    refusals.add("Node", node.name, reason)
                    # A stand-in lets the later nodes be checked too.
                    self.params_of[node] = QuantParams.filling(np.ones(node.channels), np.zeros(node.channels), 1)
        refusals.raise_any()

    @abstractmethod
    def weight_precision(self, node: Node, link: Link) -> WeightPrecision:
        """Say how many digits a link's weights get."""

    @abstractmethod
    def _most_bits(self, node: Node, signed: bool) -> int:
        """Return the most bits that are worth spending on a node."""

    @abstractmethod
    def _approximate(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        """Choose for a node that cannot be stored exactly. Its values are proved to lie from `low` to `high`."""

    def _choose(self, node: Node) -> QuantParams:
        if node.maximum or node.selects:
            self._keep_exact(node, node.sources[:1])
            return self.params_of[node.links[0].source].take(_strongest_inputs(node.links[0]))
        least, most = unclipped_range(node, self.params_of)
        if node.integer:
            return _whole_numbers(node, least, most)
        signed = bool((np.maximum(least, node.low) < 0).any())
        bits = min(self._most_bits(node, signed), self.settings.accumulator_bits - 2)
        if exact := self._exact(node, least, most, min(bits, 8) if self._is_bounded_gate(node) else bits):
            self._keep_exact(node, node.sources)
            return exact
        return self._approximate(node, np.clip(least, node.low, node.high), np.clip(most, node.low, node.high), bits)

    def _keep_exact(self, node: Node, sources: list[Node]) -> None:
        if self.exact.issuperset(sources):
            self.exact.add(node)

    def _is_bounded_gate(self, node: Node) -> bool:
        return node in self.roles.gates and not node.low.any() and bool(np.isfinite(node.high).all())

    def _exact(self, node: Node, least: Reals, most: Reals, bits: int) -> QuantParams | None:
        floors, tops = np.where(least < node.low, node.low, -np.inf), np.where(most > node.high, node.high, np.inf)
        found = find_exact_scale(node, self.params_of, [floors, tops])
        if found is None:
            return None
        scale, anchor = found
        if node in self.roles.outputs and not sums.is_whole(anchor / scale):
            scale = scale / _small_odd_factor(scale)  # A zero point such as 1/3 has no float32.
        first = np.ceil((np.clip(least, node.low, node.high) - anchor) / scale - 1e-3)
        last = np.maximum(np.floor((np.clip(most, node.low, node.high) - anchor) / scale + 1e-3), first)
        zero_point = -(anchor / scale + first)
        if node in self.roles.padded and np.isinf(floors).all() and np.isinf(tops).all() and sums.is_whole(zero_point):
            shared = np.full_like(zero_point, max(np.rint(zero_point.max()), 0))  # One value then pads all channels.
            zero_point = shared if (last + anchor / scale + shared).max() < 2**bits else zero_point
        highest = np.rint(last + anchor / scale + zero_point)
        qmax = max(highest.max(), 1)
        if qmax >= 2**bits or (np.isfinite(tops) & (highest < qmax) & (first < last)).any():
            return None
        return QuantParams(scale, zero_point, int(qmax), anchor + first * scale, anchor + last * scale)

    def _within_seen(self, node: Node, low: Reals, high: Reals, seen: tuple[Reals, Reals], bits: int) -> QuantParams:
        """Cover the range that calibration suggests, but no more than is proved, and no finer than the sums allow."""
        alive = low < high
        low, high = (np.clip(end, np.minimum(low, np.maximum(node.low, 0)), high) for end in seen)
        least_span = np.where(alive, self._reach(node) * 2.0 ** (bits + 2 - self.settings.accumulator_bits), 0)
        return self._covering(node, low, np.maximum(high, np.minimum(low + least_span, node.high)), bits)

    def _reach(self, node: Node) -> Reals:
        """Return how far apart the sums of two inputs can lie. The accumulator has to span that."""
        reach = np.zeros(node.channels)
        for link in node.links:
            source = self.params_of[link.source]
            reach += np.abs(unit_weights(link, source)).sum(axis=(1, 2, 3)) * taps_per_weight(link) * source.qmax
        if node.product:
            gate = self.params_of[node.product.source]
            reach *= gate.scale[node.product.channels] * gate.qmax
        return reach

    def _covering(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        qmax = 2**bits - 1
        shared_zero = node in self.roles.padded and not node.clipped
        params = covering(low, high, qmax, shared_zero=shared_zero)
        scale = params.scale
        if np.isinf(node.high).all():  # Otherwise the largest integer would no longer be the bound.
            scale = self._convenient(node, scale, spare=bits > 8)
        return QuantParams(scale, params.zero_point if shared_zero else -low / scale, qmax, low, high)

    def _convenient(self, node: Node, scale: Reals, spare: bool) -> Reals:
        """Coarsen a scale so that it suits the weights, by up to twice if there are bits to `spare`."""
        links = node.links if spare else [link for link in node.links if not link.source_op_name]
        if not links or (node.product and not self.graph.converted):
            return scale
        weights = np.array([largest_weights(link, self.params_of[link.source]) for link in links])
        reach = weights * np.array([self.params_of[link.source].qmax for link in links])[:, None]
        weight = np.take_along_axis(weights, reach.argmax(axis=0)[None], axis=0)[0]
        if node.product:
            weight = weight * self.params_of[node.product.source].scale[node.product.channels]
        weight = np.where(weight > 0, weight, scale)
        if spare and any(link.source_op_name for link in links):
            return weight / 127 * np.exp2(np.ceil(np.log2(scale * 127 / weight)))  # The largest weight is 127.
        unit = np.exp2(np.ceil(np.log2(weight / scale / 127)))
        return weight / (np.floor(weight / scale / unit) * unit)  # The largest weight is exact.


def _small_odd_factor(values: Reals) -> Reals:
    """Return the odd factor of each value that is a number under 256 times a power of two, and 1 for the others."""
    mantissas = np.frexp(values)[0] * 256
    whole = mantissas.astype(np.intp)
    return np.where(whole == mantissas, whole / (whole & -whole), 1)


def _strongest_inputs(link: Link) -> Indices:
    return link.inputs[link.group, np.abs(link.weights).max(axis=(2, 3)).argmax(axis=1)]


def _whole_numbers(node: Node, least: Reals, most: Reals) -> QuantParams:
    least, most = (np.clip(sums.floor(end), node.low, node.high) for end in (least - node.strict, most))
    low = np.where(np.isfinite(node.low), node.low, least.min())
    if np.isfinite(node.high).any():  # The ceiling has to be that bound in every channel that can reach it.
        low = np.where(np.isfinite(node.low), low, node.high - (node.high - least).max())
    span = (most - low).max()
    if span > MAX_CEILING:
        raise UnsupportedError(f"its integers span {span:.3g}, past 2^24. Clip them, as a neuron does.")
    return QuantParams(np.ones(node.channels), -low, max(int(span), 1), least, most)
