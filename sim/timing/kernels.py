"""From a tensor's spikes to the cycles of each COMPUTE that scans it.

Maps hold one 64-bit number for each place: its cycles in the low half and its spikes in the high half, so that one
addition serves both. `runs`, `line`, `positions` and `tally` are offsets into the thread's scratch memory.
"""

import ctypes
from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band

PIECE_BYTES = 16  # of a word; a vector holds a piece of two runs
RUNS = 8  # that are costed together, in the 32-bit lanes of one vector
MAP_LANES = 8

# A load across the edge of one of these selects the low halves of a vector's first bytes, or places.
BYTE_MASKS = np.repeat(np.array([15, 0], np.uint8), PIECE_BYTES)
PLACE_MASKS = np.repeat(np.array([2**32 - 1, 0], np.int64), 4)

RECTANGLE = ("y", "x", "rows", "row_length", "firing", "tally", "number")
TOTALS = ("array_cycles", "position_cycles", "spikes")  # Σ c, Σ max(c, f) and Σ spikes, over positions


def cost_runs(
    band: Band,
    runs: Value,
    rows: Value,
    runs_in_row: Value,
    line: Value,
    line_bytes: Value,
    before: Value,
    inside_bytes: Value,
    source: Value,
    last_start: Value,
    height: Value,
    row_bytes: Value,
    first_y: Value,
    step_y: Value,
    step_x: Value,
    run_bytes: Value,
    pad: Value,
    masks: Value,
    *,
    columns: int,
    ports: int,
    high_nibbles: bool,
) -> None:
    """Cost a grid of runs, once each, however many taps meet them.

    The runs of a row lie in `line_bytes`, of which `inside_bytes` come from the source, after `before` of padding.
    Spare runs after them are read too, which would leave the source's array in a row beyond `last_start`.
    """
    code, padded = band.code, band.scratch + line
    for row in code.range(rows):
        y = first_y + row * step_y
        copied, start = inside_bytes.where((y >= 0) & (y < height), 0), Variable(source + y * row_bytes)
        with code.when((copied < line_bytes) | (start > last_start)):
            code.call(code.address_of(ctypes.memset), padded, pad, line_bytes)
            code.call(code.address_of(ctypes.memmove), padded + before, start, copied)
            start.set(padded)
        for first in code.range(runs_in_row, RUNS):
            cycles, spikes = (Variable(code.constant(0, 32, RUNS)) for _ in range(2))
            for word in code.range(run_bytes, columns):
                length = (run_bytes - word).minimum(columns)
                nibbles = _count_nibbles(start + first * step_x + word, step_x, length, masks, high_nibbles)
                busiest, totals = zip(*(_port_spikes(counts, columns, ports) for counts in nibbles), strict=True)
                cycles.set(sum(busiest[1:], cycles + busiest[0].maximum(1)))
                spikes.set(sum(totals, spikes))
            both = cycles.take([lane for run in range(RUNS) for lane in (run, RUNS + run)], spikes)
            (band.scratch + runs + (row * runs_in_row + first) * 8).store(both)


def _count_nibbles(word: Value, step: Value, length: Value, masks: Value, high: bool) -> list[list[Value]]:
    """For low nibbles and perhaps high ones, and for each pair of runs: spikes at each place, over a word's pieces."""
    code, pairs = word.code, range(RUNS // 2)
    counts = [[Variable(code.constant(0, 8, 2 * PIECE_BYTES)) for _ in pairs] for _ in range(1 + high)]
    for piece in code.range(length, PIECE_BYTES):
        mask = (masks + (piece + PIECE_BYTES - length).maximum(0)).load(8, PIECE_BYTES)
        mask = mask.take(range(2 * PIECE_BYTES)) & 15
        for index in pairs:
            first, second = ((word + piece + step * run).load(8, PIECE_BYTES) for run in (index, index + RUNS // 2))
            values = first.take(range(2 * PIECE_BYTES), second)
            for nibble, row in enumerate(counts):
                row[index].set(row[index] + ((values.view(16) >> 4 * nibble).view(8) & mask).bit_count())
    return [list(row) for row in counts]


def _port_spikes(counts: list[Value], columns: int, ports: int) -> tuple[Value, Value]:
    """For each run, the spikes of its busiest port and of all. Places are folded in halves until they are ports."""

    def halves(first: Value, second: Value, order: tuple[int, ...], apart: int) -> list[Value]:
        """Each keeps within 128 bits, as the cheap shuffles of x86 do."""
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
    runs: Value,
    runs_in_row: Value,
    line: Value,
    positions: Value,
    height: Value,
    width: Value,
    taps_y: Value,
    taps_x: Value,
    stride_y: Value,
    stride_x: Value,
    dilation_y: Value,
    dilation_x: Value,
) -> None:
    """Add up the runs under each position's taps, first down and then across. Steps are in runs of the grid."""
    code, down = band.code, band.scratch + line

    def add_taps(origin: Value, count: Value, taps: Value, step: Value, destination: Value) -> None:
        for place in code.range(count * 8, MAP_LANES * 8):
            total = Variable(code.constant(0, 64, MAP_LANES))
            for tap in code.range(taps):
                total.set(total + (origin + place + tap * step * 8).load(64, MAP_LANES))
            (destination + place).store(total)

    for y in code.range(height):
        top, row = band.scratch + runs + y * stride_y * runs_in_row * 8, band.scratch + positions + y * width * 8
        add_taps(top, runs_in_row, taps_y, dilation_y * runs_in_row, down)
        strided = (stride_x < 1) | (stride_x > 1)  # then every place is summed, and some are picked
        add_taps(down, (width - 1) * stride_x + 1, taps_x, dilation_x, down.where(strided, row))
        for x in code.range(width.where(strided, 0)):
            (row + x * 8).store((down + x * stride_x * 8).load())


def cost_rectangles(
    band: Band, positions: Value, width: Value, rectangles: Value, position_cycles: Value, masks: Value
) -> None:
    """Add the `TOTALS` of each `RECTANGLE` to its tally, and keep its own Σ max(c, f). The band is a range of these."""
    code, lanes = band.code, len(PLACE_MASKS) // 2
    for index in code.range(band.rows):
        record = rectangles + (band.first + index) * (8 * len(RECTANGLE))
        top, left, rows, row_length, firing, tally, number = record.load_words(len(RECTANGLE))
        length = (rows * row_length).where(row_length >= width, row_length)  # rows without a gap are as one
        least = firing.resize(32).spread(2 * lanes)
        sums = [Variable(code.constant(0, 64, lanes)) for _ in TOTALS]
        start = Variable(band.scratch + positions + (top * width + left) * 8)
        for _ in code.range(rows * row_length, length):
            for x in code.range(length, lanes):
                places = (start + x * 8).load(32, 2 * lanes)
                low_halves = (masks + (x + lanes - length).maximum(0) * 8).load(64, lanes)
                shares = (places, places.maximum(least), places.take(lane | 1 for lane in range(2 * lanes)))
                for total, share in zip(sums, shares, strict=True):
                    total.set(total + (share.view(64) & low_halves))
            start.set(start + width * 8)
        totals = [total.reduce("add") for total in sums]
        (position_cycles + number * 8).store(totals[TOTALS.index("position_cycles")])
        for field, amount in enumerate(totals):
            (band.scratch + tally + field * 8).increase(amount)
