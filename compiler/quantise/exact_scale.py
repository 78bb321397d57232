"""Finds the scale of which all of a node's values are multiples, if there is one, so that storing loses nothing."""

import numpy as np

from spikedet.compiler.graph import Node, Reals
from spikedet.compiler.quantise.qparams import ParamsByNode, per_input, taps_per_weight, unit_weights

LARGEST_MULTIPLE = 2**14  # Two int8 weights hold this much.
FINEST_HALVING = 8
TOLERANCE = 1e-6  # The tolerance is relative, since constants come in float32.
REMAINDER_NOISE = 4e-3  # Euclid's algorithm magnifies that tolerance to this fraction of a scale.


def find_exact_scale(node: Node, params_of: ParamsByNode, bounds: list[Reals]) -> tuple[Reals, Reals] | None:
    """Return, for each channel, the spacing of the node's values and one of them. Finite `bounds` count as values."""
    weights, starts, offsets = [], [], []
    for piece in node.pieces:
        start = piece.sum.bias.copy()  # This becomes the sum when every source integer is 0.
        for link in piece.sum.links:
            source = params_of[link.source]
            units = unit_weights(link, source)
            at_zero = np.einsum("ocij,oc->oij", units, per_input(link, source.zero_point) + np.zeros(units.shape[:2]))
            start -= at_zero.sum(axis=(1, 2)) * taps_per_weight(link)
            weights.append(units.reshape(node.channels, -1))
            if link.pads(piece.sum.size):
                offsets.append((at_zero + (0 if link.outside is None else link.outside)).reshape(node.channels, -1))
        starts.append(start)
    scale = _common_divisor(np.abs(np.concatenate(weights, axis=1)))
    if scale is None:
        return None
    anchor = 0 * starts[0] if node.product else starts[0]
    offsets += [(start - anchor)[:, None] for start in starts]
    if node.product:
        gate_step = params_of[node.product.source].scale[node.product.channels]
        scale, anchor = scale * gate_step, node.product.offset
        offsets = [each * gate_step[:, None] for each in offsets]
    offsets += [np.where(np.isfinite(bound), bound - anchor, 0)[:, None] for bound in bounds]
    for _ in range(FINEST_HALVING + 1):
        multiples = np.concatenate(offsets, axis=1) / scale[:, None]
        off_grid = (np.abs(multiples - np.rint(multiples)) > 1e-3).any(axis=1)
        if not off_grid.any():
            return scale, anchor
        scale = np.where(off_grid, scale / 2, scale)
    return None


def _common_divisor(magnitudes: Reals) -> Reals | None:
    """Return each row's greatest common divisor by Euclid's algorithm, or None if a row has no large one."""
    largest = magnitudes.max(axis=1)
    largest = scale = np.where(largest > 0, largest, 1.0)
    while (scale * LARGEST_MULTIPLE >= largest).all():
        remainders = np.abs(magnitudes - np.rint(magnitudes / scale[:, None]) * scale[:, None])
        noise = np.minimum(REMAINDER_NOISE * scale, largest / (2 * LARGEST_MULTIPLE))
        smallest = np.where(remainders > noise[:, None], remainders, np.inf).min(axis=1)
        if np.isinf(smallest).all():
            scale = largest / np.rint(largest / scale)
            power = np.exp2(np.rint(np.log2(scale)))
            scale = np.where(np.abs(scale / power - 1) < TOLERANCE, power, scale)
            errors = np.abs(magnitudes - np.rint(magnitudes / scale[:, None]) * scale[:, None])
            return scale if (errors <= TOLERANCE * largest[:, None]).all() else None
        scale = np.minimum(scale, smallest)
    return None
