"""Chooses a tensor's range from what calibration saw of it."""

import numpy as np

from spikedet.compiler.graph import Node, Reals
from spikedet.compiler.quantise.qparams import SMALLEST
from spikedet.compiler.quantise.statistics import BIN_CENTRES, ChannelStats

HEADROOM = 4  # A wide tensor spans this many times what calibration saw.
CLIPPING_COST = 8  # Clipping counts this much more than rounding, since a detector looks for rare large values.
UNSEEN_SCATTERS = 12  # Over the fourth root of the frames, this many deviations lie past the extremes that were seen.


def wide_range(node: Node, stats: ChannelStats) -> tuple[Reals, Reals]:
    """Return what calibration saw, with zero and with room on both sides. Few values get more room."""
    low, high = np.minimum(stats.minimum, 0), np.maximum(stats.maximum, 0)
    room = (high - low) * (HEADROOM - 1) / 2 * (1 + 4 / np.sqrt(stats.count))
    room = np.where(room > 0, room, room.max())
    return np.maximum(low - room, node.low), np.minimum(high + room, node.high)


def spike_range(node: Node, stats: ChannelStats, bits: int, *, is_gate: bool) -> tuple[Reals, Reals]:
    """Return the range that costs least, in rounding inside it and clipping outside, on values like those seen."""
    spare = 2 ** np.clip(bits - 11, 0, 2)  # Past 11 bits, rare large values cost more than rounding does.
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
    # The fewer frames there were, the further new ones go past their extremes.
    beyond = stats.scatter * UNSEEN_SCATTERS / stats.frames**0.25
    high = np.maximum(high, (stats.maximum + beyond[:, 1]) * spare)
    low = np.maximum(np.minimum(low, (stats.minimum - beyond[:, 0]) * spare), node.low)
    room = _room_to_spare(high - low, stats.influence)
    if is_gate:  # A small gate usually holds a large channel down, so it cannot spare much.
        room = np.where(nonzero > stats.count / 2, np.minimum(2 * extremes[:, 0] / np.maximum(high, SMALLEST), 1), room)
    high = np.where(high > low, high * room, np.median(high - low))
    return np.maximum(low * room, node.low), np.minimum(high, node.high)


def _room_to_spare(spans: Reals, influence: Reals) -> Reals:
    """Return factors that widen the channels whose rounding hardly matters, since new images often go further."""
    spans = np.maximum(spans, SMALLEST)
    harmless = np.sqrt(np.mean(spans**2 * influence) / 2 / np.maximum(influence, SMALLEST))
    return np.clip(np.maximum(harmless, np.median(spans)), spans, spans.max()) / spans
