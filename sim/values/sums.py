"""The kernels that take a band of a layer from its sources to its sums.

Parameters named `window`, `seen` and `sums` are offsets into the thread's scratch memory.
"""

from itertools import product
from typing import Literal

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band
from spikedet.sim.values.products import LANE_BYTES, Method

COPY_BYTES = 32
SEGMENT_WORDS = 8  # x86 shuffles are cheap within 128 bits

Operation = Literal["dense", "lanewise", "maximum"]
Tile = list[list[Variable]]  # positions × vectors of outputs


def gather(
    band: Band,
    window: Value,
    seen: Value,
    least_seen: Value,
    source: Value,
    byte_step: Value,
    height: Value,
    row_step: Value,
    top: Value,
    stride: Value,
    reach: Value,
    row_bytes: Value,
    before: Value,
    inside_bytes: Value,
    pieces: Value,
    vectors: Value,
    source_step: Value,
    window_step: Value,
    pad: Value,
    low_bit: Value,
    mask: Value,
    *,
    item_bytes: int,
    source_bytes: int,
) -> None:
    """Copy what a term reads into a window of bytes or words, unless `seen` is below `least_seen`.

    A row of it is `before` bytes of padding, `pieces` of so many `vectors` from the source, and padding again. Each
    copy may write past its end, which a later one covers. Of bytes it takes the digit `byte >> low_bit & mask`, and
    leaves the OR of all the whole bytes in `seen`.
    """
    code, items = band.code, COPY_BYTES // item_bytes
    padding = pad.resize(8 * item_bytes).spread(items)
    bits, low_bits, masks = Variable(padding), padding.view(32).like(low_bit), padding.like(mask)

    def digit(values: Value) -> Value:
        return (values.view(32) >> low_bits).view(8) & masks if item_bytes == 1 else values

    def copy(origin: Value, destination: Value) -> None:
        values = origin.load(8, items).resize(8 * item_bytes)
        if source_bytes == 2:
            values |= (origin + byte_step).load(8, items).resize(16) << 8
        bits.set(bits | values)
        destination.store(digit(values))

    def fill(start: Value, length: Value) -> None:
        for offset in code.range(length, COPY_BYTES):
            (start + offset).store(digit(padding))

    with code.when((band.scratch + seen).load() >= least_seen):
        for row in code.range((band.rows - 1) * stride + reach):
            y = top + band.first * stride + row
            inside, start = (y >= 0) & (y < height), band.scratch + window + row * row_bytes
            fill(start, before)
            for count in code.range(vectors.where(inside, 0)):
                vector = vectors - 1 - count
                origin, destination = Variable(source + y * row_step + vector * items), Variable(start + before)
                for _ in code.range(pieces):
                    copy(origin, destination + vector * COPY_BYTES)
                    origin.set(origin + source_step)
                    destination.set(destination + window_step)
            filled = before + inside_bytes.where(inside, 0)
            fill(start + filled, row_bytes - filled)
        if item_bytes == 1:
            (band.scratch + seen).store(bits.reduce("or").resize(64))


def accumulate(
    band: Band,
    window: Value,
    seen: Value,
    least_seen: Value,
    positions: Value,
    width: Value,
    taps: Value,
    steps: Value,
    block_starts: Value,
    blocks: Value,
    weights: Value,
    shifts: Value,
    bias: Value,
    sums: Value,
    sum_step: Value,
    *,
    operation: Operation,
    method: Method,
    lanes: int,
    vectors: int,
    tile_positions: int,
) -> None:
    """Add a window's share to the sums or, if there is a `bias`, start them with it; unless `seen` is too low.

    Outputs go in blocks of `vectors` vectors. An input lies at the sum of three offsets, from the tables
    `block_starts`, `positions` and `taps`. A dense step takes one lane of inputs to every output; any other step
    takes two taps, each with an input for each output.
    """
    code, vector_bytes = band.code, LANE_BYTES * lanes
    earlier, earlier_step = bias.where(bias > 0, band.scratch + sums), sum_step.where(bias <= 0, 0)
    for block in code.range(blocks.where((band.scratch + seen).load() >= least_seen, 0)):
        base = band.scratch + window + (block_starts + block * 8).load()
        column = block * (vectors * vector_bytes)
        for first in code.range(band.rows * width, tile_positions):
            inputs = [base + offset for offset in (positions + first * 8).load_words(tile_positions)]
            tile = [[Variable(code.constant(0, 32, lanes)) for _ in range(vectors)] for _ in inputs]
            step_weights = Variable(weights + column * steps)
            for step in code.range(steps, method.batch):
                if operation == "dense":
                    _dense_batch(tile, inputs, (taps + step * 8).load_words(method.batch), step_weights, method)
                else:
                    pair = (taps + step * 16).load_words(2)
                    _lanewise_step(tile, inputs, pair, step_weights, method if operation == "lanewise" else None)
                step_weights.set(step_weights + method.batch * vectors * vector_bytes)
            left = _load_vectors(shifts + column, vectors, lanes)
            origin = earlier + first * earlier_step + column
            destination = band.scratch + sums + first * sum_step + column
            for row in tile:
                shares = row if operation == "dense" else _in_order(row, operation == "maximum")
                for vector, total in enumerate(_load_vectors(origin, vectors, lanes)):
                    (destination + vector * vector_bytes).store(total + (shares[vector] << left[vector]))
                origin, destination = origin + earlier_step, destination + sum_step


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
    """The channel in each lane of a lanewise tile's two vectors: the lower halves of all segments, then the upper."""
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


def gate(
    band: Band,
    sums: Value,
    sum_step: Value,
    width: Value,
    channels: Value,
    source: Value,
    pixel_step: Value,
    offsets: Value,
    *,
    lanes: int,
) -> None:
    for position in band.code.range(band.rows * width):
        pixel = source + (band.first * width + position) * pixel_step
        for channel in band.code.range(channels, lanes):
            address = band.scratch + sums + position * sum_step + channel * 4
            scaled = address.load(32, lanes) * (pixel + channel).load(8, lanes)
            address.store(scaled + (offsets + channel * 4).load(32, lanes))
