"""The steps that take a band of a layer from its sources to its output.

Parameters named `window`, `seen`, `sums` and `tally` are offsets into the thread's scratch memory.
"""

from itertools import product
from typing import Literal

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band
from spikedet.sim.values.products import QUAD, Products

COPY_BYTES = 32

Mode = Literal["dense", "lanewise", "maximum"]


def _wanted(band: Band, seen: Value, only_if: Value) -> Value:
    """A pass over high digits runs only where the pass before it saw one of these bits; 0 always runs."""
    return (only_if <= 0) | (((band.scratch + seen).load() & only_if) > 0)


def gather(
    band: Band,
    window: Value,
    seen: Value,
    only_if: Value,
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
    digit_shift: Value,
    digit_mask: Value,
) -> None:
    """Copy one digit of the bytes that a term reads into a window, with their padding.

    A row of it is `before` bytes of padding, `pieces` from the source, and padding again. Each copy may write past
    its end, which the next one covers.
    """
    code = band.code
    bits = Variable(code.constant(0, 8, COPY_BYTES) | pad)

    def digit(values: Value) -> Value:
        return (values.view(16) >> digit_shift).view(8) & digit_mask

    with code.when(_wanted(band, seen, only_if)):
        padding = digit(bits)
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
                    (destination + offset).store(digit(values))
            filled = before + inside * piece_bytes
            for offset in code.range(row_bytes - filled, COPY_BYTES):
                (start + filled + offset).store(padding)
        (band.scratch + seen).store(bits.reduce("or").resize(64))


def accumulate(
    band: Band,
    window: Value,
    seen: Value,
    only_if: Value,
    positions: Value,
    width: Value,
    taps: Value,
    tap_count: Value,
    block_starts: Value,
    blocks: Value,
    weights: Value,
    shifts: Value,
    bias: Value,
    sums: Value,
    sum_step: Value,
    *,
    mode: Mode,
    products: Products,
    vectors: int,
) -> None:
    """Add a window's share to the sums or, if there is a `bias`, start them with it.

    Outputs go in blocks of `vectors` vectors. An input lies at the sum of three offsets, from the tables
    `block_starts`, `positions` and `taps`. A dense tap is a quad of inputs; any other is one input for each output.
    """
    code, lanes = band.code, products.lanes
    tap_bytes = vectors * lanes * (QUAD if mode == "dense" else 1)
    earlier, earlier_step = bias.where(bias > 0, band.scratch + sums), sum_step.where(bias <= 0, 0)
    with code.when(_wanted(band, seen, only_if)):
        for block in code.range(blocks):
            base = band.scratch + window + (block_starts + block * 8).load()
            for first in code.range(band.rows * width, products.positions):
                inputs = [base + (positions + (first + index) * 8).load() for index in range(products.positions)]
                tile = [[Variable(code.constant(0, 32, lanes)) for _ in range(vectors)] for _ in inputs]
                for tap in code.range(tap_count, products.batch if mode == "dense" else 1):
                    tap_weights = weights + (block * tap_count + tap) * tap_bytes
                    if mode == "dense":
                        _dense_batch(tile, inputs, taps + tap * 8, tap_weights, products)
                    else:
                        _lanewise_tap(tile, inputs, taps + tap * 8, tap_weights, lanes, mode)
                for index, vector in product(range(products.positions), range(vectors)):
                    column = (block * vectors + vector) * (4 * lanes)
                    share = tile[index][vector] << (shifts + column).load(32, lanes)
                    total = share + (earlier + (first + index) * earlier_step + column).load(32, lanes)
                    (band.scratch + sums + (first + index) * sum_step + column).store(total)


def _dense_batch(
    tile: list[list[Variable]], inputs: list[Value], taps: Value, weights: Value, products: Products
) -> None:
    lanes, vectors = products.lanes, len(tile[0])
    partials = [[total.like(0 if products.settle else total) for total in row] for row in tile]
    for tap in range(products.batch):
        offset = (taps + tap * 8).load()
        columns = [(weights + (tap * vectors + vector) * QUAD * lanes).load(32, lanes) for vector in range(vectors)]
        for row, address in zip(partials, inputs, strict=True):
            quad = (address + offset).load(32).spread(lanes)
            row[:] = [products.add(partial, quad, column) for partial, column in zip(row, columns, strict=True)]
    for totals, row in zip(tile, partials, strict=True):
        for total, partial in zip(totals, row, strict=True):
            total.set(products.settle(total, partial) if products.settle else partial)


def _lanewise_tap(
    tile: list[list[Variable]], inputs: list[Value], tap: Value, weights: Value, lanes: int, mode: Mode
) -> None:
    offset = tap.load()
    for vector in range(len(tile[0])):
        weight = (weights + vector * lanes).load(8, lanes).resize(32, signed=True)
        for row, address in zip(tile, inputs, strict=True):
            total, value = row[vector], (address + offset + vector * lanes).load(8, lanes).resize(32)
            total.set(total.maximum(value) if mode == "maximum" else total + value * weight)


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
    for start in code.range(channels, lanes):
        channel = start.minimum(channels - lanes)
        shift = (shifts + channel * 4).load(32, lanes)
        spikes = Variable(code.constant(0, 32, lanes))
        for row in code.range(band.rows):
            for x in code.range(width):
                total = (band.scratch + sums + (row * width + x) * sum_step + channel * 4).load(32, lanes) >> shift
                pixel = output + (band.first + row) * row_step + x * pixel_step + channel
                for byte, values in enumerate(_clamped_bytes(total, ceiling, value_bytes)):
                    (pixel + byte_step * byte).store(values)
                    spikes.set(spikes + values.bit_count())
        counted = band.scratch + tally + channel * 8
        fresh = code.vector(range(lanes), 32) >= start - channel
        counted.store(counted.load(64, lanes) + spikes.where(fresh, 0))


def _clamped_bytes(total: Value, ceiling: Value, value_bytes: int) -> list[Value]:
    values = total.maximum(0).minimum(ceiling)
    return [(values >> 8 * byte).resize(8) for byte in range(value_bytes)]
