"""The quantiser for ReLU networks, whose activations become spike trains by calibration."""

from spikedet.compiler.graph import Link, Node, Reals
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.ranges import spike_range, wide_range
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.quantise.weights import WeightPrecision

EXTRA_BITS = 6  # A membrane has this many bits more than a spike train.
SIGNED_BITS = 11  # With two tails and no exact zeros, a signed tensor of 8 bits would cause most of a network's error.
FINEST_BITS = 13  # A tensor that needs more still fits two bytes, and leaves its readers room in the accumulator.


class PostTrainingQuantiser(Quantiser):
    """Gives each channel the range that loses least on values like those of the calibration frames."""

    def weight_precision(self, node: Node, link: Link) -> WeightPrecision:
        return WeightPrecision(2 if self.refinements[node] else 1)

    def _most_bits(self, node: Node, signed: bool) -> int:
        window, refinements = self.settings.window, self.refinements[node]
        if node not in self.roles.spikes:
            return 16 if node in self.roles.outputs or refinements else window + EXTRA_BITS
        # A pooled tensor has few values, which cost next to nothing but each stand for a whole map.
        pooled = node.size == (1, 1) != self.graph.input.size
        refinements += pooled and window == 8
        if not signed and (not refinements or node in self.roles.single_bytes):
            return window
        if window < 8 or self.settings.accumulator_bits < SIGNED_BITS + 16:
            return min(window + 1, 8)
        return FINEST_BITS if refinements + signed > 1 else SIGNED_BITS

    def _approximate(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        stats = self.calibration.statistics().channels_of[node]
        seen = spike_range(node, stats, bits) if node in self.roles.spikes else wide_range(node, stats)
        return self._within_seen(node, low, high, seen, bits)
