"""The kernels in which each output has inputs of its own: depthwise terms, maxima, shortcuts and gates."""

from itertools import product
from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable, add_each
from spikedet.sim.kernels.patches import Patch, patch_address
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.simd import LANE_BYTES, MultiplyAdd
from spikedet.sim.kernels.sums import Sums, Tile, TileShape, Weights, add_shares, earlier_sums, load_vectors

SEGMENT_WORDS = 8  # x86 shuffles are cheap within 128 bits


class Walk(NamedTuple, Generic[Word]):
    """These are distances in a patch of words."""

    row_step: Word  # for each row of positions
    column_step: Word
    taps: Word  # a table with two offsets for each step


class Slide(NamedTuple):
    """A step takes `reach` neighbouring columns of two taps. Positions are `stride` columns apart, and share them."""

    reach: int = 1
    stride: int = 1


class Pixels(NamedTuple, Generic[Word]):
    """These are the values of a tensor that lie under a layer's positions, one for each output."""

    address: Word
    row_step: Word
    pixel_step: Word
    byte_step: Word
    channels: Word


def convolve(
    band: Band,
    patch: Patch[Value],
    walk: Walk[Value],
    weights: Weights[Value],
    sums: Sums[Value],
    *,
    method: MultiplyAdd | None,
    shape: TileShape,
    slide: Slide,
) -> None:
    """Add a depthwise term's share to the sums, as `accumulate` does. Without a method, take the taps' maximum.

    A tile lies within one row. Spare positions after the row's end are read, but not written.
    """
    builder, block_bytes = band.builder, 2 * LANE_BYTES * shape.lanes
    earlier, earlier_step = earlier_sums(band, sums, weights.bias)
    for block in builder.range(weights.blocks):
        column, base = block * block_bytes, patch_address(band, patch) + block * (block_bytes // 2)
        for row in builder.range(band.rows):
            for x in builder.range(sums.width, shape.positions):
                tile = [
                    [Variable(builder.constant(0, 32, shape.lanes)) for _ in range(2)] for _ in range(shape.positions)
                ]
                corner = base + row * walk.row_step + x * slide.stride * walk.column_step
                for step in builder.range(weights.steps):
                    taps = [corner + tap for tap in (walk.taps + step * 16).load_words(2)]
                    address = weights.address + (block * weights.steps + step) * (slide.reach * block_bytes)
                    _step(tile, taps, walk.column_step, address, method, slide)
                left, first = load_vectors(weights.shifts + column, 2, shape.lanes), row * sums.width + x
                origin = earlier + first * earlier_step + column
                destination = band.scratch + sums.start + first * sums.step + column
                for position, totals in enumerate(tile):
                    with builder.when(x + position < sums.width):
                        add_shares(origin, destination, _in_order(totals, method is None), left)
                    origin, destination = origin + earlier_step, destination + sums.step


def _step(
    tile: Tile, taps: list[Value], column_step: Value, weights: Value, method: MultiplyAdd | None, slide: Slide
) -> None:
    """Each column is loaded once for all positions. Maxima are kept as words in a position's first vector."""
    lanes = tile[0][0].lanes or 1
    factors = load_vectors(weights, 2 * slide.reach, lanes)
    pairs = [index for channel in paired_channels(2 * lanes) for index in (channel, channel + 2 * lanes)]
    for column in range((len(tile) - 1) * slide.stride + slide.reach):
        first, second = (tap.load(16, 2 * lanes) for tap in taps)
        taps = [tap + column_step for tap in taps]
        halves = [first.take(half, second).view(32) for half in (pairs[: 2 * lanes], pairs[2 * lanes :])]
        greater = first.maximum(second)
        for position, totals in enumerate(tile):
            if not 0 <= (place := column - position * slide.stride) < slide.reach:
                continue
            if method is None:
                totals[0].set(totals[0].view(16).maximum(greater).view(32))
            else:
                for index, total in enumerate(totals):
                    total.set(method.add(total, halves[index], factors[2 * place + index]))


def paired_channels(count: int) -> list[int]:
    """Return the channel in each lane of a lanewise tile: the lower halves of all segments, then the upper."""
    half = SEGMENT_WORDS // 2
    places = product((0, half), range(0, count, SEGMENT_WORDS), range(half))
    return [sum(place) for place in places]


def _in_order(row: list[Variable], maximum: bool) -> list[Value]:
    lanes = row[0].lanes or 1
    halves = range(lanes), range(lanes, 2 * lanes)
    if maximum:
        return [row[0].view(16).take(half).resize(32) for half in halves]
    return [row[0].take(map(paired_channels(2 * lanes).index, half), row[1]) for half in halves]


def add_scaled(
    band: Band, source: Pixels[Value], factors: Value, bias: Value, sums: Sums[Value], *, lanes: int, value_bytes: int
) -> None:
    """Add each value times its channel's factor, which is all that a shortcut does. `bias` is as in `Weights`."""
    builder = band.builder
    earlier, earlier_step = earlier_sums(band, sums, bias)
    for row in builder.range(band.rows):
        for channel in builder.range(source.channels, lanes):
            factor, first = (factors + channel * 4).load(32, lanes), row * sums.width
            pixel = Variable(source.address + (band.first + row) * source.row_step + channel)
            origin = Variable(earlier + first * earlier_step + channel * 4)
            destination = Variable(band.scratch + sums.start + first * sums.step + channel * 4)
            for _ in builder.range(sums.width):
                values = pixel.load(8, lanes).resize(32)
                for byte in range(1, value_bytes):
                    values |= (pixel + source.byte_step * byte).load(8, lanes).resize(32) << 8 * byte
                destination.store(origin.load(32, lanes) + values * factor)
                add_each((pixel, origin, destination), (source.pixel_step, earlier_step, sums.step))


def gate(band: Band, source: Pixels[Value], offsets: Value, sums: Sums[Value], *, lanes: int) -> None:
    """Multiply each sum by the gate's value at its place, and add its channel's offset."""
    for position in band.builder.range(band.rows * sums.width):
        pixel = source.address + band.first * source.row_step + position * source.pixel_step
        for channel in band.builder.range(source.channels, lanes):
            address = band.scratch + sums.start + position * sums.step + channel * 4
            scaled = address.load(32, lanes) * (pixel + channel).load(8, lanes)
            address.store(scaled + (offsets + channel * 4).load(32, lanes))
