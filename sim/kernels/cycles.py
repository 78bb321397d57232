"""From a tensor's spikes to the cycles of each COMPUTE that scans it, by the rule of `spec.passes`.

A run's spikes are counted once, in a 16-bit lane for each slice, however many taps meet it. Adding a later word or tap
turns what was added before backwards. That leaves every slice of a position turned by the same amount, which changes
no port's load. Maps, lines and tallies are given by their offsets in scratch memory.
"""

from typing import Generic, NamedTuple

import numpy as np

from spikedet.sim.kernels.builder import Value, Variable, joined
from spikedet.sim.kernels.plan import Band, Word
from spikedet.spec.passes import ROW_TURN, SLICES

RUNS = 4  # in a vector
RUN_BYTES = 2 * SLICES  # of the map of runs
POSITIONS = 8  # in a vector of the map of positions, which has 32 bits for each

# A load across the edge of one of these selects a vector's first bytes, or positions.
BYTE_MASKS = np.repeat(np.array([255, 0], np.uint8), 2 * SLICES)
POSITION_MASKS = np.repeat(np.array([-1, 0], np.int32), POSITIONS)

SCANNED = ("spikes", "values", "pieces")  # under all taps of all positions; the last two count those that are not zero
RECTANGLE = ("y", "x", "rows", "row_length", "scan_cycles", "least_cycles", "tally", "number")
TOTALS = ("array_cycles", "position_cycles")  # Σ max(c, scan_cycles) and Σ max(c, least_cycles), over positions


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
    """A run is the bytes that one tap reads: `words` whole words, and then some octets with `last_bytes` in the last.

    Bytes are counted before packing. The hits say how many taps meet each row, and each slice of each run of a row.
    The first `alike` runs share the first vector of the runs' hits, whose table then goes on from there.
    """

    first_y: Word
    step_y: Word
    step_x: Word
    words: Word
    last_bytes: Word
    row_hits: Word
    run_hits: Word
    alike: Word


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


def count_runs(
    band: Band,
    source: ScannedRows[Value],
    grid: RunGrid[Value],
    line: PaddedLine[Value],
    runs: CostMap[Value],
    scanned: Value,
    masks: Value,
    *,
    packing: int,
    word_octets: int,
    tail_octets: int,
) -> None:
    """Map the spikes of a grid of runs, and write the `SCANNED` totals."""
    builder, padded, octet_bytes = band.builder, band.scratch + line.start, SLICES * packing
    mask = joined([(masks + (2 * SLICES) - grid.last_bytes).load(8, octet_bytes)] * RUNS)
    totals = [Variable(builder.constant(0)) for _ in SCANNED]
    for row in builder.range(runs.height):
        y = grid.first_y + row * grid.step_y
        copied = line.inside_bytes.where((y >= 0) & (y < source.height), 0)
        start = Variable(source.address + y * source.row_bytes)
        with builder.when((copied < line.length) | (start > source.last_start)):
            builder.call_c("memset", padded, line.pad, line.length)
            builder.call_c("memmove", padded + line.before, start, copied)
            start.set(padded)
        in_row = [Variable(builder.constant(0, 32, RUNS * SLICES // 2)) for _ in SCANNED]
        for first in builder.range(runs.width, RUNS):
            word = Variable(start + first * grid.step_x)
            counts = [Variable(builder.constant(0, 16, RUNS * SLICES)) for _ in SCANNED]
            for _ in builder.range(grid.words):
                _add_word(counts, word, grid.step_x, packing, word_octets, None)
                word.set(word + word_octets * octet_bytes)
            _add_word(counts, word, grid.step_x, packing, tail_octets, mask)
            (band.scratch + runs.start + (row * runs.width + first) * RUN_BYTES).store(counts[0])
            own_hits = grid.run_hits + (first - grid.alike).maximum(0) * RUN_BYTES
            hits = own_hits.load(16, RUNS * SLICES).resize(32, signed=True)
            for total, count in zip(in_row, counts, strict=True):
                products = count.resize(32, signed=True) * hits
                even, odd = (products.take(range(side, RUNS * SLICES, 2)) for side in range(2))
                total.set(total + (even + odd))
        for total, share in zip(totals, in_row, strict=True):
            total.set(total + share.resize(64).reduce("add") * (grid.row_hits + row * 8).load())
    for index, total in enumerate(totals):
        (scanned + 8 * index).store(total)


def _add_word(counts: list[Variable], word: Value, step: Value, packing: int, octets: int, mask: Value | None) -> None:
    """Add one word of each of RUNS runs to the `SCANNED` counts. `mask` is for its last octet."""
    shares = []
    for octet in range(octets):
        values = joined(
            [(word + step * run + octet * SLICES * packing).load(8, SLICES * packing) for run in range(RUNS)]
        )
        if mask is not None and octet == octets - 1:
            values = values & mask
        if packing == 2:  # the two values of a byte stay in the halves of its lane until the word is done
            spikes, present = (values & 15).bit_count().view(16), values.minimum(1, signed=False).view(16)
        else:
            spikes, present = values.bit_count().resize(16), values.minimum(1, signed=False).resize(16)
        shares.append((_turned(spikes, octet), present))
    spikes, present = (sum(each[1:], each[0]) for each in zip(*shares, strict=True))
    if packing == 2:
        spikes, present = ((both & 255) + (both >> 8 & 255) for both in (spikes, present))
    counts[0].set(_turned(counts[0], -1) + spikes)
    counts[1].set(counts[1] + present)
    counts[2].set(counts[2] + spikes.minimum(1))


def _turned(slices: Value, turn: int) -> Value:
    return slices.take(lane - lane % SLICES + (lane - turn) % SLICES for lane in range(slices.lanes or 0))


def cost_positions(
    band: Band,
    runs: CostMap[Value],
    down: AxisTaps[Value],
    across: AxisTaps[Value],
    line: Value,
    positions: CostMap[Value],
    *,
    ports: int,
) -> None:
    """Map each position's c. Its taps are added first down and then across."""
    builder, row_bytes = band.builder, runs.width * RUN_BYTES
    for y in builder.range(positions.height):
        top = band.scratch + runs.start + y * down.stride * row_bytes
        summed = (band.scratch + line).where(down.taps > 1, top)
        for place in builder.range(row_bytes.where(down.taps > 1, 0), RUNS * RUN_BYTES):
            total = Variable((top + place).load(16, RUNS * SLICES))
            for tap in builder.range(down.taps - 1):
                below = top + place + (tap + 1) * down.dilation * row_bytes
                total.set(_turned(total, -ROW_TURN) + below.load(16, RUNS * SLICES))
            (summed + place).store(total)

        step = across.stride * RUN_BYTES
        for x in builder.range(positions.width, POSITIONS):
            pairs = [Variable(pair) for pair in _pairs(summed + x * step, step)]
            for tap in builder.range(across.taps - 1):
                further = _pairs(summed + x * step + (tap + 1) * across.dilation * RUN_BYTES, step)
                for pair, more in zip(pairs, further, strict=True):
                    pair.set(_turned(pair, -1) + more)
            (band.scratch + positions.start + (y * positions.width + x) * 4).store(_busiest(list(pairs), ports))


def _pairs(first: Value, step: Value) -> list[Value]:
    """Load the slices of POSITIONS runs, each beside the one that is four further on."""
    half = POSITIONS // 2
    return [joined([(first + step * run).load(16, SLICES) for run in (low, low + half)]) for low in range(half)]


def _busiest(pairs: list[Value], ports: int) -> Value:
    """Halve the slices three times: by adding those of one port, and then by taking the larger."""

    def halve(first: Value, second: Value, bits: int, adding: bool) -> Value:
        lanes = 128 // bits  # a shuffle within each 128 bits is one instruction
        order = [
            group * lanes + vector * 2 * lanes + lane
            for group in range(2)
            for vector in range(2)
            for lane in range(0, lanes, 2)
        ]
        low, high = (first.view(bits).take([at + side for at in order], second.view(bits)).view(16) for side in (0, 1))
        return low + high if adding else low.maximum(high)

    fours = [halve(pairs[index], pairs[index + 1], 64, ports <= 4) for index in (0, 2)]
    twos = halve(fours[0], fours[1], 32, ports <= 2).view(32)
    return (twos & 0xFFFF) + (twos >> 16) if ports == 1 else (twos & 0xFFFF).maximum(twos >> 16)


def cost_rectangles(
    band: Band, positions: CostMap[Value], rectangles: Value, count: Value, position_cycles: Value, masks: Value
) -> None:
    """Add the `TOTALS` of each `RECTANGLE` to its tally, and keep its own Σ max(c, least_cycles)."""
    builder, width = band.builder, positions.width
    for index in builder.range(count):
        record = rectangles + index * (4 * len(RECTANGLE))
        top, left, rows, row_length, *limits, tally, number = record.load_words(len(RECTANGLE), 32)
        length = (rows * row_length).where(row_length >= width, row_length)  # rows without a gap are as one
        sums = [Variable(builder.constant(0, 64, POSITIONS // 2)) for _ in TOTALS]
        start = Variable(band.scratch + positions.start + (top * width + left) * 4)
        for _ in builder.range(rows * row_length, length):
            for x in builder.range(length, POSITIONS):
                busiest = (start + x * 4).load(32, POSITIONS)
                inside = (masks + (x + POSITIONS - length).maximum(0) * 4).load(32, POSITIONS)
                for total, least in zip(sums, limits, strict=True):
                    twos = (busiest.maximum(least) & inside).view(64)
                    total.set(total + (twos & 2**32 - 1) + (twos >> 32))
            start.set(start + width * 4)
        totals = [total.reduce("add") for total in sums]
        (position_cycles + number * 8).store(totals[TOTALS.index("position_cycles")])
        for field, amount in enumerate(totals):
            (band.scratch + tally + field * 8).increase(amount)
