"""The steps that take a band of a layer from its sources to its output.

Parameters named `window`, `seen`, `sums` and `tally` are offsets into the thread's scratch memory.
"""

from itertools import product
from typing import Literal

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band
from spikedet.sim.values.products import QUAD, Method

COPY_BYTES = 32

Operation = Method | Literal["lanewise", "maximum"]  # a method stands for a dense convolution
Tile = list[list[Variable]]  # positions × vectors of outputs


def gather(
    band: Band,
    window: Value,
    seen: Value,
    source: Value,
    height: Value,
    row_step: Value,
    top: Value,
    stride: Value,
    reach: Value,
    row_bytes: Value,
    before: Value,
    pieces: Value,
    piece_bytes: Value,
    piece_step: Value,
    pad: Value,
) -> None:
    """Copy the bytes that a term reads into a window, with their padding, and leave the OR of them all in `seen`.

    A row of it is `before` bytes of padding, `pieces` from the source, and padding again. Each copy may write past
    its end, which the next one covers.
    """
    code = band.code
    padding = pad.resize(8).spread(COPY_BYTES)
    bits = Variable(padding)
    for row in code.range((band.rows - 1) * stride + reach):
        y = top + band.first * stride + row
        inside = pieces.where((y >= 0) & (y < height), 0)
        start = band.scratch + window + row * row_bytes
        for offset in code.range(before, COPY_BYTES):
            (start + offset).store(padding)
        for piece in code.range(inside):
            origin, destination = source + y * row_step + piece * piece_step, start + before + piece * piece_bytes
            for offset in code.range(piece_bytes, COPY_BYTES):
                values = (origin + offset).load(8, COPY_BYTES)
                bits.set(bits | values)
                (destination + offset).store(values)
        filled = before + inside * piece_bytes
        for offset in code.range(row_bytes - filled, COPY_BYTES):
            (start + filled + offset).store(padding)
    (band.scratch + seen).store(bits.reduce("or").resize(64))


def accumulate(
    band: Band,
    window: Value,
    seen: Value,
    least_seen: Value,
    most_seen: Value,
    positions: Value,
    width: Value,
    taps: Value,
    tap_count: Value,
    block_starts: Value,
    blocks: Value,
    weights: Value,
    block_step: Value,
    shifts: Value,
    bias: Value,
    sums: Value,
    sum_step: Value,
    *,
    operation: Operation,
    lanes: int,
    vectors: int,
    tile_positions: int,
) -> None:
    """Add a window's share to the sums or, if there is a `bias`, start them with it; unless `seen` is out of range.

    Outputs go in blocks of `vectors` vectors. An input lies at the sum of three offsets, from the tables
    `block_starts`, `positions` and `taps`. A dense tap is a quad of inputs; any other is one input for each output.
    """
    code = band.code
    batch, lane_bytes = (operation.batch, QUAD) if isinstance(operation, Method) else (1, 1)
    earlier, earlier_step = bias.where(bias > 0, band.scratch + sums), sum_step.where(bias <= 0, 0)
    bits = (band.scratch + seen).load()
    for block in code.range(blocks.where((bits >= least_seen) & (bits <= most_seen), 0)):
        base = band.scratch + window + (block_starts + block * 8).load()
        columns = [(block * vectors + vector) * (4 * lanes) for vector in range(vectors)]
        for first in code.range(band.rows * width, tile_positions):
            inputs = [base + offset for offset in (positions + first * 8).load_words(tile_positions)]
            tile = [[Variable(code.constant(0, 32, lanes)) for _ in range(vectors)] for _ in inputs]
            for tap in code.range(tap_count, batch):
                offsets = (taps + tap * 8).load_words(batch)
                tap_weights = weights + block * block_step + tap * (vectors * lanes * lane_bytes)
                if isinstance(operation, Method):
                    _dense_batch(tile, inputs, offsets, tap_weights, lanes, operation)
                else:
                    _lanewise_tap(tile, inputs, offsets[0], tap_weights, lanes, operation == "maximum")
            left = [(shifts + column).load(32, lanes) for column in columns]
            for index, vector in product(range(tile_positions), range(vectors)):
                total = (earlier + (first + index) * earlier_step + columns[vector]).load(32, lanes)
                total += tile[index][vector] << left[vector]
                (band.scratch + sums + (first + index) * sum_step + columns[vector]).store(total)


def _dense_batch(
    tile: Tile, inputs: list[Value], taps: list[Value], weights: Value, lanes: int, method: Method
) -> None:
    vectors = len(tile[0])
    partials = [[total.like(0 if method.settle else total) for total in row] for row in tile]
    for index, tap in enumerate(taps):
        columns = [(weights + (index * vectors + vector) * QUAD * lanes).load(32, lanes) for vector in range(vectors)]
        for row, address in zip(partials, inputs, strict=True):
            quad = (address + tap).load(32).spread(lanes)
            row[:] = [method.add(partial, quad, column) for partial, column in zip(row, columns, strict=True)]
    for totals, row in zip(tile, partials, strict=True):
        for total, partial in zip(totals, row, strict=True):
            total.set(method.settle(total, partial) if method.settle else partial)


def _lanewise_tap(tile: Tile, inputs: list[Value], tap: Value, weights: Value, lanes: int, maximum: bool) -> None:
    for vector in range(len(tile[0])):
        weight = (weights + vector * lanes).load(8, lanes).resize(32, signed=True)
        for row, address in zip(tile, inputs, strict=True):
            total, value = row[vector], (address + tap + vector * lanes).load(8, lanes).resize(32)
            total.set(total.maximum(value) if maximum else total + value * weight)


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


def fire(
    band: Band,
    sums: Value,
    sum_step: Value,
    width: Value,
    channels: Value,
    shifts: Value,
    ceiling: Value,
    output: Value,
    row_step: Value,
    pixel_step: Value,
    byte_step: Value,
    tally: Value,
    *,
    lanes: int,
    value_bytes: int,
) -> None:
    """Write the neurons' values, and add each channel's spikes to the tally.

    No byte of another layer may be written, so the last vector of channels overlaps the one before it.
    """
    code = band.code
    stretch = 255 // (8 * value_bytes)  # so many positions' spikes fit a byte
    for start in code.range(channels, lanes):
        channel = start.minimum(channels - lanes)
        shift = (shifts + channel * 4).load(32, lanes)
        spikes = Variable(code.constant(0, 32, lanes))
        for row in code.range(band.rows):
            row_sums = band.scratch + sums + row * width * sum_step + channel * 4
            row_output = output + (band.first + row) * row_step + channel
            for left in code.range(width, stretch):
                few = Variable(code.constant(0, 8, lanes))
                for x in code.range((width - left).minimum(stretch)):
                    total = (row_sums + (left + x) * sum_step).load(32, lanes) >> shift
                    for byte, values in enumerate(_clamped_bytes(total, ceiling, value_bytes)):
                        (row_output + (left + x) * pixel_step + byte_step * byte).store(values)
                        few.set(few + values.bit_count())
                spikes.set(spikes + few)
        counted = band.scratch + tally + channel * 8
        fresh = code.vector(range(lanes), 32) >= start - channel
        counted.store(counted.load(64, lanes) + spikes.where(fresh, 0))


def _clamped_bytes(total: Value, ceiling: Value, value_bytes: int) -> list[Value]:
    if value_bytes == 1:  # narrowing with fixed limits is one instruction
        return [total.maximum(0).minimum(255).resize(8).minimum(ceiling, signed=False)]
    values = total.maximum(0).minimum(ceiling)
    return [(values >> 8 * byte).resize(8) for byte in range(value_bytes)]
