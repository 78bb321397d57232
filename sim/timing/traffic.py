"""The events that a schedule causes whatever the frame holds, for each layer."""

import numpy as np

from spikedet.sim.columns import Columns, add_by, ragged
from spikedet.sim.timing.decoding import Decoded
from spikedet.spec import passes
from spikedet.spec.counts import Column
from spikedet.spec.isa import Combine, Op
from spikedet.spec.target import SUM_BYTES, Target

# A COMPUTE has these fields for each axis, in the order in which `_inside` takes them.
_DOWN = ("first_y", "step_y", "rows", "tap_y", "taps_y", "height")
_ACROSS = ("first_x", "step_x", "row_length", "tap_x", "taps_x", "row_bytes")


def fixed_events(target: Target, decoded: Decoded, layers: int) -> Columns:
    """Return columns that are named as in `Counts`. What the spikes of a dense pass cause comes on top."""
    instructions, computes = decoded
    op, moved = instructions["op"], instructions["rows"] * instructions["beats"] * target.bus_bytes
    transfers = {
        "spike_buffer_bytes": np.where(op == Op.LOAD_WEIGHTS, 0, moved),
        "weight_buffer_bytes": np.where(op == Op.LOAD_WEIGHTS, moved, 0),
    }
    computing = _computing(target, computes)
    events = {name: add_by(instructions["layer"], amounts, layers) for name, amounts in transfers.items()}
    for name, amounts in computing.items():
        events[name] = events.get(name, 0) + add_by(computes["layer"], amounts, layers)
    return events


def _computing(target: Target, computes: Columns) -> Columns:
    positions, width, fire, lanewise = (computes[name] for name in ("positions", "width", "fire", "lanewise"))
    fired = fire * width * computes["value_bytes"] >> computes["packed_output"]
    shortcuts = computes["has_shortcut"] * width >> computes["packed_shortcut"]
    # A lanewise word reads a row of each tile at work. The sum buffer's word holds a sum for each neuron.
    tile_rows = lanewise * passes.words(target, computes) * target.lanewise_ports * -(-width // target.columns)
    sum_words = passes.chunks(target, width) * (
        (computes["combine"] != Combine.START) + (1 - fire) + (computes["reset"] > 0)
    )
    header_bytes = passes.header_lines(target, width) * target.lanes
    return {
        "spike_buffer_bytes": _scanned_bytes(computes) + positions * (fired + shortcuts),
        "weight_buffer_bytes": header_bytes + positions * tile_rows * target.columns,
        "sum_buffer_bytes": positions * sum_words * target.neurons * SUM_BYTES,
        "queue_bytes": positions * (1 - lanewise) * 2 * passes.LENGTH_BYTES,
        "neuron_updates": positions * width * computes["gate_beats"],
    }


def _scanned_bytes(computes: Columns) -> Column:
    """Count the scanned bytes that lie inside the tensor, since padding is not read."""
    run_bytes = computes["run_bytes"]
    rows = _inside(np.ones_like(run_bytes), *(computes[name] for name in _DOWN))
    return rows * _inside(run_bytes, *(computes[name] for name in _ACROSS))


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
