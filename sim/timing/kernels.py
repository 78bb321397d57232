"""From a tensor's spikes to the cycles of each COMPUTE that scans it.

Maps hold one 64-bit number for each place: its cycles in the low half and its spikes in the high half, so that one
addition serves both. `runs`, `line` and `positions` are offsets into the thread's scratch memory.
"""

import numpy as np

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band

MAX_COLUMNS = 256
MASKS = np.repeat(np.array([0, 255, 0], np.uint8), MAX_COLUMNS)  # a load across one of its edges selects part of a word
MAP_LANES = 4

RECTANGLE = ("y", "x", "rows", "row_length", "word_beats", "firing")
TOTALS = ("array_cycles", "position_cycles", "spikes")  # Σ c, Σ max(c, f) and Σ spikes, over positions


def cost_runs(
    band: Band,
    runs: Value,
    rows: Value,
    runs_in_row: Value,
    source: Value,
    height: Value,
    row_bytes: Value,
    first_y: Value,
    step_y: Value,
    first_x: Value,
    step_x: Value,
    run_bytes: Value,
    pad: Value,
    masks: Value,
    *,
    columns: int,
    ports: int | None,
    high_nibbles: bool,
) -> None:
    """Cost a grid of runs, once each, however many taps meet them. Without `ports`, each word counts as one cycle."""
    code = band.code

    def mask(edge: int, byte: Value) -> Value:
        return (masks + edge * MAX_COLUMNS - byte.maximum(0).minimum(columns)).load(8, columns)

    def word_at(row_start: Value, limit: Value, x: Value) -> Value:
        word = Variable((row_start + x.maximum(-columns).minimum(limit)).load(8, columns))
        with code.when((x < 0) | (x > limit - columns)):
            inside = mask(1, x * -1) & mask(2, limit - x)
            word.set((word & inside) | ((inside.like(255) - inside) & pad))
        return word

    leading_bytes = (run_bytes - 1) & -columns
    tail = mask(2, run_bytes - leading_bytes)
    for row in code.range(rows):
        y = first_y + row * step_y
        inside = (y >= 0) & (y < height)
        row_start, limit = source + y.where(inside, 0) * row_bytes, row_bytes.where(inside, 0)
        for run in code.range(runs_in_row):
            x = first_x + run * step_x
            total = Variable(_cost_word(word_at(row_start, limit, x + leading_bytes) & tail, ports, high_nibbles))
            for offset in code.range(leading_bytes, columns):
                total.set(total + _cost_word(word_at(row_start, limit, x + offset), ports, high_nibbles))
            (band.scratch + runs + (row * runs_in_row + run) * 8).store(total)


def _cost_word(word: Value, ports: int | None, high_nibbles: bool) -> Value:
    if ports is None:
        return (word.bit_count().resize(32).reduce("add").resize(64) << 32) + 1
    spikes = _port_spikes(word & 0x0F, ports)
    beats = spikes.reduce("smax").maximum(1).resize(64)
    if high_nibbles:
        high = _port_spikes(word & 0xF0, ports)
        spikes, beats = spikes.resize(16) + high, beats + high.reduce("smax")
    return (spikes.resize(16).reduce("add").resize(64) << 32) + beats


def _port_spikes(nibbles: Value, ports: int) -> Value:
    spikes, most = nibbles.bit_count(), 4
    while (lanes := spikes.lanes or 0) > ports:  # both halves belong to the same ports
        most *= 2
        spikes = spikes.resize(8 if most < 128 else 16)
        spikes = spikes.take(range(lanes // 2)) + spikes.take(range(lanes // 2, lanes))
    return spikes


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
    code = band.code
    for y in code.range(height):
        for run in code.range(runs_in_row, MAP_LANES):
            down = Variable(code.constant(0, 64, MAP_LANES))
            for tap in code.range(taps_y):
                row = y * stride_y + tap * dilation_y
                down.set(down + (band.scratch + runs + (row * runs_in_row + run) * 8).load(64, MAP_LANES))
            (band.scratch + line + run * 8).store(down)
        for x in code.range(width):
            across = Variable(code.constant(0))
            for tap in code.range(taps_x):
                across.set(across + (band.scratch + line + (x * stride_x + tap * dilation_x) * 8).load())
            (band.scratch + positions + (y * width + x) * 8).store(across)


def cost_rectangles(band: Band, positions: Value, width: Value, rectangles: Value, totals: Value) -> None:
    """The `TOTALS` of each `RECTANGLE`; the band is a range of these records."""
    code = band.code
    for index in code.range(band.rows):
        record = band.first + index
        top, left, rows, columns, word_beats, firing = (rectangles + record * (8 * len(RECTANGLE))).load_words(
            len(RECTANGLE)
        )
        array_cycles, position_cycles, spikes = sums = [Variable(code.constant(0)) for _ in TOTALS]
        for y in code.range(rows):
            for x in code.range(columns):
                address = band.scratch + positions + ((top + y) * width + left + x) * 8
                cycles = word_beats * address.load(32)
                array_cycles.set(array_cycles + cycles)
                position_cycles.set(position_cycles + cycles.maximum(firing))
                spikes.set(spikes + (address + 4).load(32))
        for field, total in enumerate(sums):
            (totals + (record * len(TOTALS) + field) * 8).store(total)
