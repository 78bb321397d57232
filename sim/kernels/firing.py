"""The kernel that writes a band of a tensor and counts its spikes.

Parameters named `stage` and `tally` are offsets into the thread's scratch memory.
"""

from collections.abc import Callable
from functools import reduce
from operator import add, or_
from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable, add_each
from spikedet.sim.kernels.copies import Destination
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.sums import Sums

FIRE_LANES = 32


class Neurons(NamedTuple, Generic[Word]):
    channels: Word
    shifts: Word
    ceiling: Word


def fire(
    band: Band,
    sums: Sums[Value],
    neurons: Neurons[Value],
    output: Destination[Value],
    stage: Value,
    tally: Value,
    *,
    value_bytes: int,
    clamp: Callable[[Value, Value], list[Value]],
) -> None:
    """Write the neurons' values, and add each channel's spikes to the tally, and after them its non-zero values.

    No byte of another layer or band may be written, so the last vector of channels overlaps the one before it.
    With fewer channels than a vector, each covers the last one's excess. That needs a `stage` in place of the output,
    unless the whole output is written in order.
    """
    builder, lanes = band.builder, FIRE_LANES
    stretch = 255 // (8 * value_bytes)  # so many positions' spikes fit a byte
    ceilings = neurons.ceiling.resize(32 if value_bytes == 3 else 8 * value_bytes).spread(lanes)
    top = (band.scratch + stage).where(stage > 0, output.address + band.first * output.row_step)
    row_length = (band.rows * sums.width).where(
        output.row_step <= sums.width * output.pixel_step, sums.width
    )  # rows without a gap are as one
    numbers = builder.vector(range(lanes), 8)
    for start in builder.range(neurons.channels, lanes):
        channel = start.minimum(neurons.channels - lanes).maximum(0)
        shift = (neurons.shifts + channel * 4).load(32, lanes)
        counts = [Variable(builder.constant(0, 32, lanes)) for _ in range(2)]
        origin, row_start = Variable(band.scratch + sums.start + channel * 4), Variable(top + channel)
        for _ in builder.range(band.rows * sums.width, row_length):
            destination = Variable(row_start)
            for left in builder.range(row_length, stretch):
                few = [Variable(builder.constant(0, 8, lanes)) for _ in counts]
                for _ in builder.range((row_length - left).minimum(stretch)):
                    planes = clamp(origin.load(32, lanes) >> shift, ceilings)
                    for byte, values in enumerate(planes):
                        (destination + output.byte_step * byte).store(values)
                    add_each(few, spikes_and_nonzeros(planes))
                    origin.set(origin + sums.step)
                    destination.set(destination + output.pixel_step)
                add_each(counts, few)
            row_start.set(row_start + output.row_step)
        fresh = ((numbers >= start - channel) & (numbers < (neurons.channels - channel).minimum(lanes))).resize(
            32, signed=True
        )
        for index, count in enumerate(counts):
            (band.scratch + tally + (neurons.channels * index + channel) * 8).increase(count & fresh)


def spikes_and_nonzeros(planes: list[Value]) -> tuple[Value, Value]:
    """Count, in each lane, the set bits of a value that is given as its bytes, and whether it has any."""
    return reduce(add, map(Value.bit_count, planes)), reduce(or_, planes).minimum(1, signed=False)
