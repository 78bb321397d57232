"""The kernels that take a band of a layer from its sources to its sums.

A patch is a copy of the part of a tensor that a band reads, with its padding. Patches and sums lie in the thread's
scratch memory, and are given by their offsets there.
"""

from itertools import product
from typing import Generic, Literal, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.simd import LANE_BYTES, Method

COPY_BYTES = 32
SEGMENT_WORDS = 8  # x86 shuffles are cheap within 128 bits

Operation = Literal["dense", "lanewise", "maximum"]
Tile = list[list[Variable]]  # positions × vectors of outputs


class Sums(NamedTuple, Generic[Word]):
    start: Word
    step: Word  # bytes from one position to the next
    width: Word  # positions in a row


class Patch(NamedTuple, Generic[Word]):
    """A kernel does nothing if the number at the offset `seen` is below `least_seen`."""

    start: Word
    seen: Word
    least_seen: Word


class SourceRows(NamedTuple, Generic[Word]):
    """Output row `y` reads `reach` rows of the source, from row `top + y * stride` on."""

    address: Word
    byte_step: Word  # from a value's low byte to its high one
    height: Word
    row_step: Word
    top: Word
    stride: Word
    reach: Word


class RowCopy(NamedTuple, Generic[Word]):
    """A row of a patch is `before` bytes of padding, `pieces` of so many `vectors` each, and padding again."""

    row_bytes: Word
    before: Word
    inside_bytes: Word
    pieces: Word
    vectors: Word
    source_step: Word
    patch_step: Word


class Digit(NamedTuple, Generic[Word]):
    """A patch of bytes holds `byte >> low_bit & mask`."""

    low_bit: Word
    mask: Word


class Offsets(NamedTuple, Generic[Word]):
    """An input lies in the patch at the sum of three offsets, one from each of these tables."""

    block_starts: Word
    positions: Word
    taps: Word


class Weights(NamedTuple, Generic[Word]):
    address: Word
    blocks: Word
    steps: Word
    shifts: Word
    bias: Word  # 0 adds to the sums that are there


class GateInput(NamedTuple, Generic[Word]):
    address: Word
    pixel_step: Word
    channels: Word
    offsets: Word


class TileShape(NamedTuple):
    """The sums that are held in registers together."""

    lanes: int
    vectors: int
    positions: int


def gather(
    band: Band,
    patch: Patch[Value],
    source: SourceRows[Value],
    layout: RowCopy[Value],
    digit: Digit[Value],
    pad: Value,
    *,
    item_bytes: int,
    source_bytes: int,
) -> None:
    """Copy what a term reads into a patch of bytes or words. With bytes, leave the OR of them all in `patch.seen`.

    Each copy may write past its end, which a later one covers.
    """
    builder, items = band.builder, COPY_BYTES // item_bytes
    padding = pad.resize(8 * item_bytes).spread(items)
    bits, low_bits, masks = Variable(padding), padding.view(32).like(digit.low_bit), padding.like(digit.mask)

    def digit_of(values: Value) -> Value:
        return (values.view(32) >> low_bits).view(8) & masks if item_bytes == 1 else values

    def copy(origin: Value, destination: Value) -> None:
        values = origin.load(8, items).resize(8 * item_bytes)
        if source_bytes == 2:
            values |= (origin + source.byte_step).load(8, items).resize(16) << 8
        bits.set(bits | values)
        destination.store(digit_of(values))

    def fill(start: Value, length: Value) -> None:
        for offset in builder.range(length, COPY_BYTES):
            (start + offset).store(digit_of(padding))

    with builder.when((band.scratch + patch.seen).load() >= patch.least_seen):
        for row in builder.range((band.rows - 1) * source.stride + source.reach):
            y = source.top + band.first * source.stride + row
            inside, start = (y >= 0) & (y < source.height), band.scratch + patch.start + row * layout.row_bytes
            fill(start, layout.before)
            for count in builder.range(layout.vectors.where(inside, 0)):
                vector = layout.vectors - 1 - count
                origin, destination = (
                    Variable(source.address + y * source.row_step + vector * items),
                    Variable(start + layout.before),
                )
                for _ in builder.range(layout.pieces):
                    copy(origin, destination + vector * COPY_BYTES)
                    origin.set(origin + layout.source_step)
                    destination.set(destination + layout.patch_step)
            filled = layout.before + layout.inside_bytes.where(inside, 0)
            fill(start + filled, layout.row_bytes - filled)
        if item_bytes == 1:
            (band.scratch + patch.seen).store(bits.reduce("or").resize(64))


def accumulate(
    band: Band,
    patch: Patch[Value],
    offsets: Offsets[Value],
    weights: Weights[Value],
    sums: Sums[Value],
    *,
    operation: Operation,
    method: Method,
    shape: TileShape,
) -> None:
    """Add a patch's share to the sums or, if there is a bias, start them with it.

    Outputs go in blocks of one tile's width. A dense step takes one lane of inputs to every output. Any other step
    takes two taps, each with an input for each output.
    """
    builder, vector_bytes = band.builder, LANE_BYTES * shape.lanes
    earlier, earlier_step = (
        weights.bias.where(weights.bias > 0, band.scratch + sums.start),
        sums.step.where(weights.bias <= 0, 0),
    )
    for block in builder.range(weights.blocks.where((band.scratch + patch.seen).load() >= patch.least_seen, 0)):
        base = band.scratch + patch.start + (offsets.block_starts + block * 8).load()
        column = block * (shape.vectors * vector_bytes)
        for first in builder.range(band.rows * sums.width, shape.positions):
            inputs = [base + offset for offset in (offsets.positions + first * 8).load_words(shape.positions)]
            tile = [[Variable(builder.constant(0, 32, shape.lanes)) for _ in range(shape.vectors)] for _ in inputs]
            step_weights = Variable(weights.address + column * weights.steps)
            for step in builder.range(weights.steps, method.batch):
                if operation == "dense":
                    _dense_batch(tile, inputs, (offsets.taps + step * 8).load_words(method.batch), step_weights, method)
                else:
                    pair = (offsets.taps + step * 16).load_words(2)
                    _lanewise_step(tile, inputs, pair, step_weights, method if operation == "lanewise" else None)
                step_weights.set(step_weights + method.batch * shape.vectors * vector_bytes)
            left = _load_vectors(weights.shifts + column, shape.vectors, shape.lanes)
            origin = earlier + first * earlier_step + column
            destination = band.scratch + sums.start + first * sums.step + column
            for row in tile:
                shares = row if operation == "dense" else _in_order(row, operation == "maximum")
                for vector, total in enumerate(_load_vectors(origin, shape.vectors, shape.lanes)):
                    (destination + vector * vector_bytes).store(total + (shares[vector] << left[vector]))
                origin, destination = origin + earlier_step, destination + sums.step


def _load_vectors(address: Value, count: int, lanes: int) -> list[Value]:
    return [(address + index * LANE_BYTES * lanes).load(32, lanes) for index in range(count)]


def _dense_batch(tile: Tile, inputs: list[Value], taps: list[Value], weights: Value, method: Method) -> None:
    vectors, lanes = len(tile[0]), tile[0][0].lanes or 1
    partials = [[total.like(0 if method.settle else total) for total in row] for row in tile]
    for index, tap in enumerate(taps):
        columns = _load_vectors(weights + index * vectors * LANE_BYTES * lanes, vectors, lanes)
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


def gate(band: Band, sums: Sums[Value], source: GateInput[Value], *, lanes: int) -> None:
    """Multiply each sum by the gate's value at its place, and add its channel's offset."""
    for position in band.builder.range(band.rows * sums.width):
        pixel = source.address + (band.first * sums.width + position) * source.pixel_step
        for channel in band.builder.range(source.channels, lanes):
            address = band.scratch + sums.start + position * sums.step + channel * 4
            scaled = address.load(32, lanes) * (pixel + channel).load(8, lanes)
            address.store(scaled + (source.offsets + channel * 4).load(32, lanes))
