"""The quantiser for ReLU networks, whose activations become spike trains by calibration."""

from spikedet.compiler.graph import Link, Node, Reals
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.ranges import spike_range, wide_range
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.quantise.weights import SecondDigit

EXTRA_BITS = 6  # A membrane has this many bits more than a spike train.
SIGNED_BITS = 11  # With two tails and no exact zeros, a signed tensor of 8 bits would cause most of a network's error.


class PostTrainingQuantiser(Quantiser):
    """Gives each channel the range that loses least on values like those of the calibration frames."""

    def second_digit(self, node: Node, link: Link) -> SecondDigit:
        return "always" if node in self.refined else "never"

    def _most_bits(self, node: Node, signed: bool) -> int:
        window = self.settings.window
        if node not in self.roles.spikes:
            return 16 if node in self.roles.outputs else window + EXTRA_BITS
        if not signed and node not in self.refined:
            return window
        wide = window == 8 and self.settings.accumulator_bits >= SIGNED_BITS + 16
        return SIGNED_BITS if wide else min(window + 1, 8)

    def _approximate(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        stats = self.calibration.statistics().channels_of[node]
        seen = spike_range(node, stats, bits) if node in self.roles.spikes else wide_range(node, stats)
        return self._within_seen(node, low, high, seen, bits)
