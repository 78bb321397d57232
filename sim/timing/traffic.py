"""The events that a schedule causes whatever the frame holds, for each layer."""

import numpy as np

from spikedet.sim.columns import Columns, add_by, ragged
from spikedet.sim.timing.decoding import Decoded
from spikedet.spec import isa
from spikedet.spec.counts import Column
from spikedet.spec.isa import Combine, Op
from spikedet.spec.target import SUM_BYTES, Target


def fixed_events(target: Target, decoded: Decoded, layers: int) -> Columns:
    """Return columns that are named as in `Counts`. The weight rows that the array reads come on top."""
    instructions, computes = decoded
    op, moved = instructions["op"], instructions["beats"] * target.bus_bytes
    transfers = {
        "dram_bytes": moved + isa.INSTRUCTION_BYTES,
        "spike_buffer_bytes": np.where(op == Op.LOAD_WEIGHTS, 0, moved << instructions["packing"]),
        "weight_buffer_bytes": np.where(op == Op.LOAD_WEIGHTS, moved, 0),
    }
    sums, fire = computes["positions"] * computes["width"], computes["fire"]
    # The sum buffer's word holds a sum for each neuron. It is read in every cycle of firing, and written once.
    sum_words = (computes["combine"] != Combine.START) * computes["firing"]
    sum_words += (1 - fire) * -(-computes["width"] // target.neurons)
    computing = {
        "spike_buffer_bytes": _scanned_bytes(target, computes) + sums * computes["value_bytes"] * fire,
        "weight_buffer_bytes": np.full_like(sums, isa.header_lines(target.ports) * target.lanes),
        "sum_buffer_bytes": SUM_BYTES * target.neurons * sum_words * computes["positions"],
        "neuron_updates": sums * computes["gate_beats"],
    }
    events = {name: add_by(instructions["layer"], amounts, layers) for name, amounts in transfers.items()}
    for name, amounts in computing.items():
        events[name] = events.get(name, 0) + add_by(computes["layer"], amounts, layers)
    return events


def _scanned_bytes(target: Target, computes: Columns) -> Column:
    """Count the bytes that lie inside the tensor, since padding is not read."""
    run_bytes = (computes["words"] - 1) * target.columns + computes["tail_bytes"]
    rows = _inside(np.ones_like(run_bytes), *(computes[name] for name in _DOWN))
    return rows * _inside(run_bytes, *(computes[name] for name in _ACROSS))


_DOWN = ("first_y", "step_y", "rows", "tap_y", "taps_y", "height")
_ACROSS = ("first_x", "step_x", "row_length", "tap_x", "taps_x", "row_bytes")


def _inside(
    length: Column, first: Column, step: Column, count: Column, tap_step: Column, taps: Column, limit: Column
) -> Column:
    """Measure how much of the runs at `first + position·step + tap·tap_step` lies from 0 to `limit`."""
    inside = length * count * taps
    at_edge = np.flatnonzero((first < 0) | (first + (count - 1) * step + (taps - 1) * tap_step + length > limit))
    owners, tap = ragged(taps[at_edge])
    each = at_edge[owners]
    start = first[each] + tap * tap_step[each]

    def beyond(offset: Column) -> Column:
        """Measure how much of these runs lies from 0 on if the first starts at `offset`."""
        ends = _positive_sum(offset + length[each], step[each], count[each])
        return ends - _positive_sum(offset, step[each], count[each])

    inside[at_edge] = 0
    np.add.at(inside, each, beyond(start) - beyond(start - limit[each]))
    return inside


def _positive_sum(first: Column, step: Column, count: Column) -> Column:
    """Return Σ max(first + n·step, 0) over n below `count`."""
    negative = np.where(step > 0, np.clip(-(first // np.maximum(step, 1)), 0, count), count * (first < 0))
    return (count - negative) * (2 * first + (negative + count - 1) * step) // 2
