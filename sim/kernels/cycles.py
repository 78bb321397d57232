"""From a tensor's spikes to the cycles of each COMPUTE that scans it.

Maps hold one 64-bit number for each place: its cycles in the low half and its spikes in the high half, so that one
addition serves both. Maps, lines and tallies are given by their offsets in scratch memory.
"""

import ctypes
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Generic, NamedTuple

import numpy as np

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band, Word

PIECE_BYTES = 16  # of a word; a vector holds a piece of two runs
RUNS = 8  # that are costed together, in the 32-bit lanes of one vector
MAP_LANES = 8

# A load across the edge of one of these selects the low halves of a vector's first bytes, or places.
BYTE_MASKS = np.repeat(np.array([15, 0], np.uint8), PIECE_BYTES)
PLACE_MASKS = np.repeat(np.array([2**32 - 1, 0], np.int64), 4)

RECTANGLE = ("y", "x", "rows", "row_length", "firing", "tally", "number")
TOTALS = ("array_cycles", "position_cycles", "spikes")  # Σ c, Σ max(c, f) and Σ spikes, over positions


class CostMap(NamedTuple, Generic[Word]):
    start: Word
    height: Word
    width: Word


class ScannedRows(NamedTuple, Generic[Word]):
    """Spare runs are read after a row's own, which would leave the array in a row that starts after `last_start`."""

    address: Word
    last_start: Word
    height: Word
    row_bytes: Word


class RunGrid(NamedTuple, Generic[Word]):
    """A run is the bytes that one tap reads. `step_x` counts bytes, and `first_y` and `step_y` count rows."""

    first_y: Word
    step_y: Word
    step_x: Word
    run_bytes: Word


class PaddedLine(NamedTuple, Generic[Word]):
    """A row's runs lie in `length` bytes, of which `inside_bytes` come from the source, after `before` of padding."""

    start: Word
    length: Word
    before: Word
    inside_bytes: Word
    pad: Word


class AxisTaps(NamedTuple, Generic[Word]):
    """The stride and the dilation count runs of the grid."""

    taps: Word
    stride: Word
    dilation: Word


def cost_runs(
    band: Band,
    source: ScannedRows[Value],
    grid: RunGrid[Value],
    line: PaddedLine[Value],
    runs: CostMap[Value],
    masks: Value,
    *,
    columns: int,
    ports: int,
    high_nibbles: bool,
) -> None:
    """Cost a grid of runs, once each, however many taps meet them."""
    builder, padded = band.builder, band.scratch + line.start
    for row in builder.range(runs.height):
        y = grid.first_y + row * grid.step_y
        copied, start = (
            line.inside_bytes.where((y >= 0) & (y < source.height), 0),
            Variable(source.address + y * source.row_bytes),
        )
        with builder.when((copied < line.length) | (start > source.last_start)):
            builder.call(builder.address_of(ctypes.memset), padded, line.pad, line.length)
            builder.call(builder.address_of(ctypes.memmove), padded + line.before, start, copied)
            start.set(padded)
        for first in builder.range(runs.width, RUNS):
            cycles, spikes = (Variable(builder.constant(0, 32, RUNS)) for _ in range(2))
            for word in builder.range(grid.run_bytes, columns):
                length = (grid.run_bytes - word).minimum(columns)
                nibbles = _count_nibbles(start + first * grid.step_x + word, grid.step_x, length, masks, high_nibbles)
                busiest, totals = zip(*(_port_spikes(counts, columns, ports) for counts in nibbles), strict=True)
                cycles.set(sum(busiest[1:], cycles + busiest[0].maximum(1)))
                spikes.set(sum(totals, spikes))
            both = cycles.take([lane for run in range(RUNS) for lane in (run, RUNS + run)], spikes)
            (band.scratch + runs.start + (row * runs.width + first) * 8).store(both)


def _count_nibbles(word: Value, step: Value, length: Value, masks: Value, high: bool) -> list[list[Value]]:
    """Count the spikes at each place of a word's pieces, by nibble and by pair of runs."""
    builder, pairs = word.builder, range(RUNS // 2)
    counts = [[Variable(builder.constant(0, 8, 2 * PIECE_BYTES)) for _ in pairs] for _ in range(1 + high)]
    for piece in builder.range(length, PIECE_BYTES):
        mask = (masks + (piece + PIECE_BYTES - length).maximum(0)).load(8, PIECE_BYTES)
        mask = mask.take(range(2 * PIECE_BYTES)) & 15
        for index in pairs:
            first, second = ((word + piece + step * run).load(8, PIECE_BYTES) for run in (index, index + RUNS // 2))
            values = first.take(range(2 * PIECE_BYTES), second)
            for nibble, row in enumerate(counts):
                row[index].set(row[index] + ((values.view(16) >> 4 * nibble).view(8) & mask).bit_count())
    return [list(row) for row in counts]


def _port_spikes(counts: list[Value], columns: int, ports: int) -> tuple[Value, Value]:
    """Count each run's spikes at its busiest port and at all. Places are folded in halves until they are ports."""

    def halves(first: Value, second: Value, order: tuple[int, ...], apart: int) -> list[Value]:
        """Each shuffle keeps within 128 bits, as the cheap shuffles of x86 do."""
        picks = [[lane + side + half for side in (0, 4) for lane in order] for half in (0, apart)]
        return [first.view(32).take(pick, second.view(32)).view(8) for pick in picks]

    eights = [reduce(add, halves(counts[at], counts[at + 1], (0, 1, 8, 9), 2)) for at in (0, 2)]
    fours = halves(eights[0], eights[1], (0, 2, 8, 10), 1)  # a run's lane holds places 0 to 3, and 4 to 7
    if ports <= 4 and columns < 256:  # or else their sum would not fit a byte
        fours = [reduce(add, fours)]
    twos = [[four.view(16) >> bit & 255 for four in fours] for bit in (0, 8)]  # even places, and odd ones
    parts = [*twos[0], *twos[1]] if ports > 4 else [reduce(add, each) for each in twos]
    total = _fold(reduce(add, parts), add)
    if ports == 1:
        return total, total
    if ports == 2:
        return reduce(Value.maximum, (_fold(part, add) for part in parts)), total
    return _fold(reduce(Value.maximum, parts), Value.maximum), total


def _fold(pairs: Value, combine: Callable[[Value, Value], Value]) -> Value:
    return combine(pairs.view(32) & 0xFFFF, pairs.view(32) >> 16)


def cost_positions(
    band: Band,
    runs: CostMap[Value],
    down: AxisTaps[Value],
    across: AxisTaps[Value],
    line: Value,
    positions: CostMap[Value],
) -> None:
    """Add up the runs under each position's taps, first down and then across."""
    builder, columns = band.builder, band.scratch + line

    def add_taps(origin: Value, count: Value, taps: Value, step: Value, destination: Value) -> None:
        for place in builder.range(count * 8, MAP_LANES * 8):
            total = Variable(builder.constant(0, 64, MAP_LANES))
            for tap in builder.range(taps):
                total.set(total + (origin + place + tap * step * 8).load(64, MAP_LANES))
            (destination + place).store(total)

    for y in builder.range(positions.height):
        top, row = (
            band.scratch + runs.start + y * down.stride * runs.width * 8,
            band.scratch + positions.start + y * positions.width * 8,
        )
        add_taps(top, runs.width, down.taps, down.dilation * runs.width, columns)
        strided = (across.stride < 1) | (across.stride > 1)  # then every place is summed, and some are picked
        add_taps(
            columns,
            (positions.width - 1) * across.stride + 1,
            across.taps,
            across.dilation,
            columns.where(strided, row),
        )
        for x in builder.range(positions.width.where(strided, 0)):
            (row + x * 8).store((columns + x * across.stride * 8).load())


def cost_rectangles(
    band: Band, positions: CostMap[Value], rectangles: Value, position_cycles: Value, masks: Value
) -> None:
    """Add the `TOTALS` of each `RECTANGLE` to its tally, and keep its own Σ max(c, f). The band is a range of these."""
    builder, lanes = band.builder, len(PLACE_MASKS) // 2
    for index in builder.range(band.rows):
        record = rectangles + (band.first + index) * (8 * len(RECTANGLE))
        top, left, rows, row_length, firing, tally, number = record.load_words(len(RECTANGLE))
        length = (rows * row_length).where(row_length >= positions.width, row_length)  # rows without a gap are as one
        least = firing.resize(32).spread(2 * lanes)
        sums = [Variable(builder.constant(0, 64, lanes)) for _ in TOTALS]
        start = Variable(band.scratch + positions.start + (top * positions.width + left) * 8)
        for _ in builder.range(rows * row_length, length):
            for x in builder.range(length, lanes):
                places = (start + x * 8).load(32, 2 * lanes)
                low_halves = (masks + (x + lanes - length).maximum(0) * 8).load(64, lanes)
                shares = (places, places.maximum(least), places.take(lane | 1 for lane in range(2 * lanes)))
                for total, share in zip(sums, shares, strict=True):
                    total.set(total + (share.view(64) & low_halves))
            start.set(start + positions.width * 8)
        totals = [total.reduce("add") for total in sums]
        (position_cycles + number * 8).store(totals[TOTALS.index("position_cycles")])
        for field, amount in enumerate(totals):
            (band.scratch + tally + field * 8).increase(amount)
