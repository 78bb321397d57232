"""The kernels that do what `ports.encode` and `ports.decode` do, between float planes and the core's own layout."""

from typing import Generic, NamedTuple

import numpy as np

from spikedet.sim.kernels.builder import Value, Variable, add_each, joined
from spikedet.sim.kernels.firing import spikes_and_nonzeros
from spikedet.sim.kernels.plan import Band, Word

ENCODE_LANES = 16


class Planes(NamedTuple, Generic[Word]):
    channels: Word
    height: Word
    width: Word
    constants: Word  # two floats for each channel: its scale and its offset


def encode(
    band: Band,
    exchange: Value,
    planes: Planes[Value],
    ceiling: Value,
    stage: Value,
    tally: Value,
    *,
    value_bytes: int,
    interleaved: int,
) -> None:
    """`exchange` holds the frame's address, and then a word that is set on meeting NaN."""
    builder, pixels, frame = band.builder, band.rows * planes.width, exchange.load()
    pixel_bytes, nan = planes.channels * value_bytes, Variable(builder.constant(0, 32, ENCODE_LANES))
    for group in builder.range(planes.channels, interleaved or 1):
        members = [group + member for member in range(interleaved or 1)]
        tallies = [[Variable(builder.constant(0, 32, ENCODE_LANES)) for _ in range(2)] for _ in members]
        for first in builder.range(pixels, ENCODE_LANES):
            inside, digits = builder.vector(range(ENCODE_LANES), 32) < (pixels - first).minimum(ENCODE_LANES), []
            for channel, counts in zip(members, tallies, strict=True):
                bits = (frame + ((channel * planes.height + band.first) * planes.width + first) * 4).load_where(
                    inside, 32
                )
                nan.set(nan.maximum(bits & 2**31 - 1))
                scale, offset = (
                    (planes.constants + channel * 8 + at).load(32).spread(ENCODE_LANES).as_floats() for at in (0, 4)
                )
                values = (bits.as_floats() / scale + offset).floor_within(bits.like(ceiling))
                digits.append([(values >> 8 * byte).resize(8) for byte in range(value_bytes)])
                add_each(counts, (each.where(inside, 0) for each in spikes_and_nonzeros(digits[-1])))
            destination = band.scratch + stage + first * pixel_bytes + group
            if interleaved:
                stacked = joined([plane for same_byte in zip(*digits, strict=True) for plane in same_byte])
                destination.store(
                    stacked.take(np.arange(stacked.lanes or 0).reshape(-1, ENCODE_LANES).T.ravel().tolist())
                )
            else:
                for lane, byte in np.ndindex(ENCODE_LANES, value_bytes):
                    (destination + pixel_bytes * lane + planes.channels * byte).store(digits[0][byte].lane(lane))
        for channel, counts in zip(members, tallies, strict=True):
            for index, count in enumerate(counts):
                (band.scratch + tally + (planes.channels * index + channel) * 8).increase(count.reduce("add"))
    with builder.when(nan.reduce("smax") > int(np.float32(np.inf).view(np.int32))):
        (exchange + 8).store(builder.constant(1))


def decode(band: Band, address: Value, source: Value, planes: Planes[Value], *, value_bytes: int) -> None:
    """`address` holds the address of the floats, which is new in each frame."""
    builder, floats, pixel_bytes = band.builder, address.load(), planes.channels * value_bytes
    for channel in builder.range(planes.channels):
        scale, zero = ((planes.constants + channel * 8 + at).load(32).as_floats() for at in (0, 4))
        origin = Variable(source + band.first * planes.width * pixel_bytes + channel)
        for pixel in builder.range(band.rows * planes.width):
            value = origin.load(8).resize(32)
            for byte in range(1, value_bytes):
                value |= (origin + planes.channels * byte).load(8).resize(32) << 8 * byte
            (floats + ((channel * planes.height + band.first) * planes.width + pixel) * 4).store(
                (value.to_floats() - zero) * scale
            )
            origin.set(origin + pixel_bytes)
