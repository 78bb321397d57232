"""How a node's real values are held as a tensor's integers, and what follows from that for its readers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spikedet.compiler.graph import Indices, Link, Node, Reals, Sum

SMALLEST = 1e-30


@dataclass(frozen=True, eq=False)
class QuantParams:
    """Affine quantisation of one tensor, per channel: real = (q - zero_point) * scale, with 0 <= q <= qmax.

    `real_min` and `real_max` bound the real values for every input.
    """

    scale: Reals
    zero_point: Reals
    qmax: int
    real_min: Reals
    real_max: Reals

    @classmethod
    def filling(cls, scale: Reals, zero_point: Reals, qmax: int) -> QuantParams:
        return cls(scale, zero_point, qmax, -zero_point * scale, (qmax - zero_point) * scale)

    @property
    def bits(self) -> int:
        return self.qmax.bit_length()

    @property
    def offset(self) -> Reals:
        """The real value that the integer 0 stands for."""
        return -self.zero_point * self.scale

    def take(self, channels: Indices) -> QuantParams:
        return QuantParams(
            self.scale[channels], self.zero_point[channels], self.qmax, self.real_min[channels], self.real_max[channels]
        )

    def coarser(self, bits: int) -> QuantParams:
        """Drop the lowest bits, rounding to the nearest."""
        qmax = min(-(-self.qmax >> bits), (1 << self.bits - bits) - 1)
        return QuantParams(self.scale * 2**bits, self.zero_point / 2**bits, qmax, self.real_min, self.real_max)


ParamsByNode = Mapping[Node, QuantParams]


def covering(low: Reals, high: Reals, qmax: int, *, shared_zero: bool) -> QuantParams:
    """Return the finest scales for these ranges. With `shared_zero`, one integer is 0.0 in every channel."""
    if not shared_zero:
        scale = np.maximum((high - low) / qmax, np.maximum(np.abs(low) * 2.0**-24, SMALLEST))
        return QuantParams.filling(scale, -low / scale, qmax)
    below, above = np.maximum(-low, 0), np.maximum(high, SMALLEST)
    zero_point = np.clip(np.rint(np.median(below / (below + above)) * qmax), 1, qmax - 1) if below.any() else 0
    scale = np.maximum(below / max(zero_point, 1), above / (qmax - zero_point))
    return QuantParams.filling(scale, np.full_like(scale, zero_point), qmax)


def per_input(link: Link, per_channel: Reals) -> Reals:
    """Arrange a value for each source channel as (outputs or 1) × inputs."""
    return per_channel[link.inputs] if len(link.inputs) == 1 else per_channel[link.inputs][link.group]


def taps_per_weight(link: Link) -> int:
    return link.geometry.kernel[0] * link.geometry.kernel[1] // link.weights[0, 0].size


def unit_weights(link: Link, source: QuantParams, gain: Reals | float = 1.0) -> Reals:
    """Return what each weight adds for a source integer of 1."""
    return link.weights * ((link.gain * gain)[:, None] * per_input(link, source.scale))[:, :, None, None]


def sum_range(total: Sum, params_of: ParamsByNode) -> tuple[Reals, Reals]:
    """Return bounds on a sum that hold for every input."""
    least, most = total.bias.copy(), total.bias.copy()
    for link in total.links:
        low, high = params_of[link.source].real_min, params_of[link.source].real_max
        if link.pads(total.size):
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        taps, flat = taps_per_weight(link), link.weights.reshape(*link.weights.shape[:2], -1)
        centre = (flat.sum(axis=2, dtype=float) * per_input(link, (low + high) / 2)).sum(axis=1) * link.gain
        reach = (np.abs(flat).sum(axis=2, dtype=float) * per_input(link, (high - low) / 2)).sum(axis=1)
        least += (centre - reach * np.abs(link.gain)) * taps
        most += (centre + reach * np.abs(link.gain)) * taps
        if link.outside is not None:
            least += np.minimum(link.outside, 0).sum(axis=(1, 2))
            most += np.maximum(link.outside, 0).sum(axis=(1, 2))
    return least, most


def unclipped_range(node: Node, params_of: ParamsByNode) -> tuple[Reals, Reals]:
    ranges = np.array([sum_range(piece.sum, params_of) for piece in node.pieces])
    least, most = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    if node.product is None:
        return least, most
    gate, offset = params_of[node.product.source].real_max[node.product.channels], node.product.offset
    return np.minimum(least, 0) * gate + offset, np.maximum(most, 0) * gate + offset


def largest_weights(link: Link, source: QuantParams) -> Reals:
    """Return the most that a source integer of 1 adds to each output through one weight."""
    return np.abs(unit_weights(link, source)).max(axis=(1, 2, 3))
