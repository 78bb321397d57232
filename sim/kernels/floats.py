"""The kernels that do what `ports.encode` and `ports.decode` do, between float planes and the core's own layout."""

from functools import reduce
from operator import or_
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spikedet.sim.kernels.builder import Real, Value, Variable, add_each, joined, vector_of
from spikedet.sim.kernels.firing import spikes_and_nonzeros
from spikedet.sim.kernels.plan import Band, Word

ENCODE_LANES = 16
DECODE_LANES = 8
BAND_BYTES = 2**14
FINDINGS = ("nan", "clipped", "large")  # A large value is more than `few_levels` from zero.


class Planes(NamedTuple, Generic[Word]):
    channels: Word
    height: Word
    width: Word
    constants: Word  # two floats for each channel: its scale and its offset


def planes_of(shape: tuple[int, int, int], scale: ArrayLike, offset: ArrayLike) -> Planes[Any]:
    constants = np.empty((shape[0], 2), np.float32)
    constants[:, 0], constants[:, 1] = scale, offset
    return Planes(*shape, constants)


def encode(
    band: Band,
    exchange: Value,
    planes: Planes[Value],
    ceiling: Value,
    few_levels: Value,
    stage: Value,
    tally: Value,
    *,
    value_bytes: int,
    interleaved: int,
) -> None:
    """`exchange` holds the frame's address, and then a word for each of `FINDINGS`, which is set on meeting it."""
    builder, pixels, frame = band.builder, band.rows * planes.width, exchange.load()
    pixel_bytes = planes.channels * value_bytes
    largest, highest = (Variable(builder.constant(0, 32, ENCODE_LANES)) for _ in range(2))
    for group in builder.range(planes.channels, interleaved or 1):
        members = [group + member for member in range(interleaved or 1)]
        tallies = [[Variable(builder.constant(0, 32, ENCODE_LANES)) for _ in range(2)] for _ in members]
        for first in builder.range(pixels, ENCODE_LANES):
            inside, digits = builder.vector(range(ENCODE_LANES), 32) < (pixels - first).minimum(ENCODE_LANES), []
            for channel, counts in zip(members, tallies, strict=True):
                address = frame + ((channel * planes.height + band.first) * planes.width + first) * 4
                bits = _load_floats(address, pixels - first, inside)
                scale, offset = _constants(planes, channel, ENCODE_LANES)
                scaled = bits.as_floats() / scale
                level = scaled + offset
                largest.set(largest.maximum(scaled.as_integers() & 2**31 - 1))
                highest.set(highest.maximum(level.as_integers(), signed=False))  # A negative level is then highest.
                values = level.floor_within(bits.like(ceiling))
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
    magnitude = largest.reduce("smax")
    found = {
        "nan": magnitude > int(np.float32(np.inf).view(np.int32)),
        "clipped": highest.reduce("umax").resize(64) >= (ceiling + 1).to_floats().as_integers(),
        "large": magnitude > few_levels.to_floats().as_integers(),
    }
    for number, name in enumerate(FINDINGS, 1):
        with builder.when(found[name]):
            (exchange + 8 * number).store(builder.constant(1))


def _load_floats(address: Value, left: Value, inside: Value) -> Value:
    """The frame has no slack after it, so its last vector needs a mask. Other vectors load faster without."""
    builder = address.builder
    bits = Variable(builder.constant(0, 32, ENCODE_LANES))
    with builder.when(left >= ENCODE_LANES):
        bits.set(address.load(32, ENCODE_LANES))
    with builder.when(left < ENCODE_LANES):
        bits.set(address.load_where(inside, 32))
    return bits


def decode(band: Band, address: Value, source: Value, planes: Planes[Value], *, value_bytes: int, lanes: int) -> None:
    """`address` holds the address of the floats, which is new in each frame.

    It takes four channels of `lanes` pixels at a time, so a band must have that many pixels. The last vector overlaps
    the one before it.
    """
    builder, floats, pixel_bytes = band.builder, address.load(), planes.channels * value_bytes
    pixels = band.rows * planes.width
    for group in builder.range(planes.channels, 4):
        for start in builder.range(pixels, lanes):
            pixel = band.first * planes.width + start.minimum(pixels - lanes)
            origins = [source + (pixel + lane) * pixel_bytes + group for lane in range(lanes)]
            fours = [
                vector_of([(origin + planes.channels * byte).load(32) for origin in origins])
                for byte in range(value_bytes)
            ]
            for member in range(4):
                channel = group + member
                with builder.when(channel < planes.channels):
                    values = reduce(or_, ((four >> 8 * member & 255) << 8 * byte for byte, four in enumerate(fours)))
                    scale, zero = _constants(planes, channel, lanes)
                    destination = floats + (channel * planes.height * planes.width + pixel) * 4
                    destination.store((values.to_floats() - zero) * scale)


def _constants(planes: Planes[Value], channel: Value, lanes: int) -> list[Real]:
    return [(planes.constants + channel * 8 + at).load(32).spread(lanes).as_floats() for at in (0, 4)]
