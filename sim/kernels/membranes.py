"""The kernel that carries the membranes of LIF neurons from one time step's layer to the next one's."""

from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.sums import Sums
from spikedet.spec.lif import LEAK_BITS, NO_LEAK, THRESHOLD_BIT, Reset


class Membranes(NamedTuple, Generic[Word]):
    address: Word  # Each position has its `channels` here, as 32-bit numbers.
    channels: Word  # These are whole vectors.
    leak: Word
    ceiling: Word


def carry(band: Band, membranes: Membranes[Value], sums: Sums[Value], *, lanes: int, adds: bool, reset: Reset) -> None:
    """Add the earlier step's membranes to the sums if it `adds`, and keep this step's as `spec.lif` says."""
    leak, ceiling = (each.resize(32).spread(lanes) for each in (membranes.leak, membranes.ceiling))
    for position in band.builder.range(band.rows * sums.width):
        pixel = membranes.address + (band.first * sums.width + position) * membranes.channels * 4
        for channel in band.builder.range(membranes.channels, lanes):
            address, kept = band.scratch + sums.start + position * sums.step + channel * 4, pixel + channel * 4
            total = address.load(32, lanes)
            if adds:
                total += kept.load(32, lanes)
                address.store(total)
            if reset != Reset.NONE:
                spikes = (total >> THRESHOLD_BIT).maximum(0).minimum(ceiling)
                left = total.where(spikes < 1, 0) if reset == Reset.ZERO else total - (spikes << THRESHOLD_BIT)
                # The low bits are taken apart, so that the product fits 32 bits.
                kept.store((left >> LEAK_BITS) * leak + ((left & NO_LEAK - 1) * leak >> LEAK_BITS))
