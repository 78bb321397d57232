"""The kernels that add a band's inputs, times their weights, to its sums."""

from itertools import product
from typing import Generic, Literal, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable, add_each
from spikedet.sim.kernels.patches import Patch, is_needed, patch_address
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.simd import LANE_BYTES, Method

SEGMENT_WORDS = 8  # x86 shuffles are cheap within 128 bits

Operation = Literal["dense", "lanewise", "maximum"]
Tile = list[list[Variable]]  # positions × vectors of outputs


class Sums(NamedTuple, Generic[Word]):
    start: Word  # an offset in scratch memory
    step: Word  # bytes from one position to the next
    width: Word  # positions in a row


class Offsets(NamedTuple, Generic[Word]):
    """An input lies in the patch at the sum of three offsets, one from each of these tables."""

    block_starts: Word
    positions: Word
    taps: Word


class StepLists(NamedTuple, Generic[Word]):
    """Each tile has a list of 32-bit numbers: its length, and then the steps that it must take.

    With a `stride`, the lists lie that far apart in scratch memory. Without, `start` is the address of one for all.
    """

    start: Word
    stride: Word


class Weights(NamedTuple, Generic[Word]):
    address: Word
    blocks: Word
    steps: Word
    shifts: Word
    bias: Word  # 0 adds to the sums that are there


class Pixels(NamedTuple, Generic[Word]):
    """These are the values of a tensor that lie under a layer's positions, one for each output."""

    address: Word
    row_step: Word
    pixel_step: Word
    byte_step: Word
    channels: Word


class TileShape(NamedTuple):
    """The sums that are held in registers together."""

    lanes: int
    vectors: int
    positions: int


def accumulate(
    band: Band,
    patch: Patch[Value],
    offsets: Offsets[Value],
    lists: StepLists[Value],
    weights: Weights[Value],
    sums: Sums[Value],
    *,
    operation: Operation,
    method: Method,
    shape: TileShape,
) -> None:
    """Add a patch's share to the sums or, if there is a bias, start them with it.

    Outputs go in blocks of one tile's width. A dense step takes one lane of inputs to every output, and a tile takes
    only the steps on its list. Any other step takes two taps, each with an input for each output.
    """
    builder, vector_bytes = band.builder, LANE_BYTES * shape.lanes
    step_bytes, count = shape.vectors * vector_bytes, band.rows * sums.width
    earlier, earlier_step = _earlier_sums(band, sums, weights.bias)
    for block in builder.range(weights.blocks.where(is_needed(band, patch), 0)):
        base = patch_address(band, patch) + (offsets.block_starts + block * 8).load()
        column = block * step_bytes
        block_weights = weights.address + column * weights.steps
        steps = Variable(lists.start + band.scratch.where(lists.stride > 0, 0))
        for first in builder.range(count, shape.positions):
            inputs = tile_inputs(base, offsets, first, count, shape)
            tile = [[Variable(builder.constant(0, 32, shape.lanes)) for _ in range(shape.vectors)] for _ in inputs]
            if operation == "dense":
                for index in builder.range(steps.load(32).resize(64), method.batch):
                    batch = [(steps + index * 4 + 4 * (1 + each)).load(32).resize(64) for each in range(method.batch)]
                    taps = [(offsets.taps + step * 8).load() for step in batch]
                    _dense_batch(tile, inputs, taps, [block_weights + step * step_bytes for step in batch], method)
                steps.set(steps + lists.stride)
            else:
                for step in builder.range(weights.steps):
                    pair, address = (offsets.taps + step * 16).load_words(2), block_weights + step * step_bytes
                    _lanewise_step(tile, inputs, pair, address, method if operation == "lanewise" else None)
            left = _load_vectors(weights.shifts + column, shape.vectors, shape.lanes)
            origin = earlier + first * earlier_step + column
            destination = band.scratch + sums.start + first * sums.step + column
            for row in tile:
                shares = row if operation == "dense" else _in_order(row, operation == "maximum")
                for vector, total in enumerate(_load_vectors(origin, shape.vectors, shape.lanes)):
                    (destination + vector * vector_bytes).store(total + (shares[vector] << left[vector]))
                origin, destination = origin + earlier_step, destination + sums.step


def tile_inputs(base: Value, offsets: Offsets[Value], first: Value, count: Value, shape: TileShape) -> list[Value]:
    """Return the address of each position's first input. A last tile's spare positions repeat the band's last."""
    return [
        base + (offsets.positions + (first + each).minimum(count - 1) * 8).load() for each in range(shape.positions)
    ]


def _earlier_sums(band: Band, sums: Sums[Value], bias: Value) -> tuple[Value, Value]:
    """Return the address of what a share is added to, and its step from one position to the next."""
    return bias.where(bias > 0, band.scratch + sums.start), sums.step.where(bias <= 0, 0)


def _load_vectors(address: Value, count: int, lanes: int) -> list[Value]:
    return [(address + index * LANE_BYTES * lanes).load(32, lanes) for index in range(count)]


def _dense_batch(tile: Tile, inputs: list[Value], taps: list[Value], weights: list[Value], method: Method) -> None:
    vectors, lanes = len(tile[0]), tile[0][0].lanes or 1
    partials = [[total.like(0 if method.settle else total) for total in row] for row in tile]
    for tap, step_weights in zip(taps, weights, strict=True):
        columns = _load_vectors(step_weights, vectors, lanes)
        for row, address in zip(partials, inputs, strict=True):
            lane = (address + tap).load(32).spread(lanes)
            row[:] = [method.add(partial, lane, column) for partial, column in zip(row, columns, strict=True)]
    for totals, row in zip(tile, partials, strict=True):
        for total, partial in zip(totals, row, strict=True):
            total.set(method.settle(total, partial) if method.settle else partial)


def paired_channels(count: int) -> list[int]:
    """Return the channel in each lane of a lanewise tile: the lower halves of all segments, then the upper."""
    half = SEGMENT_WORDS // 2
    places = product((0, half), range(0, count, SEGMENT_WORDS), range(half))
    return [sum(place) for place in places]


def _lanewise_step(tile: Tile, inputs: list[Value], taps: list[Value], weights: Value, method: Method | None) -> None:
    """Without a method, each position's first vector keeps the maxima, as words."""
    lanes = tile[0][0].lanes or 1
    columns = _load_vectors(weights, 2, lanes)
    for row, address in zip(tile, inputs, strict=True):
        first, second = ((address + tap).load(16, 2 * lanes) for tap in taps)
        if method is None:
            row[0].set(row[0].view(16).maximum(first).maximum(second).view(32))
            continue
        pairs = [index for channel in paired_channels(2 * lanes) for index in (channel, channel + 2 * lanes)]
        for total, column, chosen in zip(row, columns, (pairs[: 2 * lanes], pairs[2 * lanes :]), strict=True):
            total.set(method.add(total, first.take(chosen, second).view(32), column))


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
    earlier, earlier_step = _earlier_sums(band, sums, bias)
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
