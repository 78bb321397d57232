"""The kernels that write a band of a tensor and count its spikes.

Parameters named `sums`, `stage` and `tally` are offsets into the thread's scratch memory.
"""

import ctypes
from collections.abc import Callable

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band

FIRE_LANES = 32


def fire(
    band: Band,
    sums: Value,
    sum_step: Value,
    width: Value,
    channels: Value,
    shifts: Value,
    ceiling: Value,
    stage: Value,
    output: Value,
    row_step: Value,
    pixel_step: Value,
    byte_step: Value,
    tally: Value,
    *,
    value_bytes: int,
    clamp: Callable[[Value, Value], list[Value]],
) -> None:
    """Write the neurons' values, and add each channel's spikes to the tally.

    No byte of another layer or band may be written, so the last vector of channels overlaps the one before it.
    With fewer channels than a vector, each covers the last one's excess. That needs a `stage` in place of the output,
    unless the whole output is written in order.
    """
    code, lanes = band.code, FIRE_LANES
    stretch = 255 // (8 * value_bytes)  # so many positions' spikes fit a byte
    ceilings = ceiling.resize(32 if value_bytes == 3 else 8 * value_bytes).spread(lanes)
    top = (band.scratch + stage).where(stage > 0, output + band.first * row_step)
    row_length = (band.rows * width).where(row_step <= width * pixel_step, width)  # rows without a gap are as one
    numbers = code.vector(range(lanes), 8)
    for start in code.range(channels, lanes):
        channel = start.minimum(channels - lanes).maximum(0)
        shift = (shifts + channel * 4).load(32, lanes)
        spikes = Variable(code.constant(0, 32, lanes))
        origin, row_start = Variable(band.scratch + sums + channel * 4), Variable(top + channel)
        for _ in code.range(band.rows * width, row_length):
            destination = Variable(row_start)
            for left in code.range(row_length, stretch):
                few = Variable(code.constant(0, 8, lanes))
                for _ in code.range((row_length - left).minimum(stretch)):
                    for byte, values in enumerate(clamp(origin.load(32, lanes) >> shift, ceilings)):
                        (destination + byte_step * byte).store(values)
                        few.set(few + values.bit_count())
                    origin.set(origin + sum_step)
                    destination.set(destination + pixel_step)
                spikes.set(spikes + few)
            row_start.set(row_start + row_step)
        fresh = ((numbers >= start - channel) & (numbers < (channels - channel).minimum(lanes))).resize(32, signed=True)
        (band.scratch + tally + channel * 8).increase(spikes & fresh)


def unstage(
    band: Band,
    stage: Value,
    output: Value,
    row_step: Value,
    pieces: Value,
    piece_step: Value,
    planes: Value,
    plane_step: Value,
    length: Value,
) -> None:
    """Copy consecutive runs of `length` bytes to their places in the output, and no byte more."""
    code = band.code
    origin = Variable(band.scratch + stage)
    for row in code.range(band.rows):
        for piece in code.range(pieces):
            for plane in code.range(planes):
                destination = output + (band.first + row) * row_step + piece * piece_step + plane * plane_step
                code.call(code.address_of(ctypes.memmove), destination, origin, length)
                origin.set(origin + length)
