"""The quantiser for graphs that round their own activations: spiking networks, and QDQ or QONNX models."""

import numpy as np

from spikedet.compiler.graph import Link, Node, Reals
from spikedet.compiler.quantise.qparams import QuantParams, largest_weights
from spikedet.compiler.quantise.ranges import wide_range
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.quantise.weights import WeightPrecision
from spikedet.spec.network import MAX_CEILING

MOST_BITS = MAX_CEILING.bit_length()
SUMMED_BITS = 22  # A later layer scales and adds such a membrane, and needs room for that in its accumulator.
WEIGHED_BITS = 20  # An exact membrane that synapses read has at most this many bits.
LEVELS_PER_WEIGHT = 32  # A membrane this fine, against its largest weight, adds less error than int8 weights have.


class ExactQuantiser(Quantiser):
    """Keeps the graph's own integers, and gives each membrane a range that is proved for every input.

    It needs calibration only where synapses read a membrane whose proved range is too wide.
    """

    def weight_precision(self, node: Node, link: Link) -> WeightPrecision:
        usual = 1 if link.source_op_name else 2  # A constant that cannot fold has too few weights to average out.
        return WeightPrecision(max(usual, 1 + self.refinements.digits[node]), second_if_exact=True)

    def _most_bits(self, node: Node, signed: bool) -> int:
        return WEIGHED_BITS if node in self.roles.spikes else MOST_BITS

    def _approximate(self, node: Node, low: Reals, high: Reals, bits: int) -> QuantParams:
        if self._is_bounded_gate(node):  # A HardSigmoid in a quantised graph is such a gate.
            return self._covering(node, node.low, high, 8)
        needed = int(np.ceil(np.log2(max(((high - low) / self._resolution(node)).max(), 1)))) + 1
        if needed <= 16 or node not in self.roles.spikes:
            limit = SUMMED_BITS if node in self.roles.summed else MOST_BITS
            return self._covering(node, low, high, min(bits, 16 if needed <= 16 else min(needed + 1, limit)))
        seen = wide_range(node, self.calibration.statistics().channels_of[node])
        return self._within_seen(node, low, high, seen, min(bits, 16))

    def _convenient(self, node: Node, scale: Reals, spare: bool) -> Reals:
        if node in self.roles.summed:
            return np.exp2(np.ceil(np.log2(scale)))  # Shortcuts are then shifts.
        return super()._convenient(node, scale, spare)

    def _resolution(self, node: Node) -> Reals:
        """Return a scale whose rounding is lost in the errors that the node's sum has anyway."""
        noisy: list[Reals] = [np.zeros(node.channels)]
        clean = []
        for link in node.links:
            source = self.params_of[link.source]
            largest = largest_weights(link, source)
            if source.bits > 12:
                noisy.append(largest)
            elif link.source_op_name:
                noisy.append(largest / LEVELS_PER_WEIGHT)
            clean.append(np.where(largest > 0, largest / 256, np.inf))
        noise = np.max(noisy, axis=0)
        resolution = np.where(noise > 0, noise, np.min(clean, axis=0))
        return resolution * (self.params_of[node.product.source].scale[node.product.channels] if node.product else 1)
