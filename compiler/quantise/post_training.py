"""The quantiser for ReLU networks, whose activations become spike trains by calibration."""

from spikedet.compiler.graph import Link, Node, Reals
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.ranges import spike_range, wide_range
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.quantise.weights import WeightPrecision

EXTRA_BITS = 6  # A membrane has this many bits more than a spike train.
SIGNED_BITS = 11  # With two tails and no exact zeros, a signed tensor of 8 bits would cause most of a network's error.
FINEST_BITS = 15  # A refined tensor still fits two bytes.


class PostTrainingQuantiser(Quantiser):
    """Gives each channel the range that loses least on values like those of the calibration frames."""

    def weight_precision(self, node: Node, link: Link) -> WeightPrecision:
        # The constant of a pool scales a whole map's mean, and a second digit costs it little.
        exacting = not link.source_op_name and node.size == (1, 1) and self.settings.window == 8
        return WeightPrecision(1 + max(self.refinements.digits[node], exacting))

    def _most_bits(self, node: Node, signed: bool) -> int:
        window, refinements = self.settings.window, self.refinements.steps[node]
        if node not in self.roles.spikes:
            return 16 if node in self.roles.outputs else min(window + EXTRA_BITS + 2 * refinements, 16)
        # A pooled tensor has few values, which cost next to nothing but each stand for a whole map.
        pooled = node.size == (1, 1) != self.graph.input.size
        refinements += pooled and window == 8
        if not signed and (not refinements or node in self.roles.single_bytes):
            return window
        if window < 8 or self.settings.accumulator_bits < SIGNED_BITS + 16:
            return min(window + 1, 8)
        return min(SIGNED_BITS + 2 * (refinements + signed - 1), FINEST_BITS)

    def _approximate(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        stats = self.calibration.statistics().channels_of[node]
        is_gate = node in self.roles.gates
        seen = spike_range(node, stats, bits, is_gate=is_gate) if node in self.roles.spikes else wide_range(node, stats)
        return self._within_seen(node, low, high, seen, bits)
