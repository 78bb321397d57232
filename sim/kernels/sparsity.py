"""The kernel that finds which steps of a dense term meet a spike, so that `accumulate` can leave out the others."""

from functools import reduce
from operator import or_
from typing import Generic, NamedTuple

import numpy as np

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.patches import Patch, is_needed, patch_address
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.sums import Offsets, StepLists, TileShape, tile_inputs

TABLE_BITS = 8
LIST_SLACK = 2 * TABLE_BITS  # entries past a list's end that may be written

# For each byte, the places of its set bits come first in its row.
SET_BITS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(TABLE_BITS) & 1), kind="stable").astype(np.uint8)


class StepGroups(NamedTuple, Generic[Word]):
    """The inputs of a group's steps lie side by side, so one vector holds them all."""

    table: Word  # for each group its offset in the patch, its first step, and a mask with a bit for each step
    groups: Word
    idle_step: Word  # has no weights, and fills up a list's last batch


def group_lanes(shape: TileShape) -> int:
    return max(shape.lanes, TABLE_BITS)


def list_steps(
    band: Band,
    patch: Patch[Value],
    offsets: Offsets[Value],
    groups: StepGroups[Value],
    lists: StepLists[Value],
    width: Value,
    set_bits: Value,
    *,
    shape: TileShape,
) -> None:
    """List, for each tile, the steps at which any of its positions has an input that is not zero."""
    builder, lanes = band.builder, group_lanes(shape)
    base, count = patch_address(band, patch), band.rows * width
    steps = Variable(band.scratch + lists.start)
    for first in builder.range(count.where(is_needed(band, patch), 0), shape.positions):
        inputs, end = tile_inputs(base, offsets, first, count, shape), Variable(steps + 4)
        for group in builder.range(groups.groups * 24, 24):
            offset, step, mask = (groups.table + group).load_words(3)
            merged = reduce(or_, ((address + offset).load(32, lanes) for address in inputs))
            live = merged.nonzero_lanes() & mask
            for low in range(0, lanes, TABLE_BITS):
                byte = live >> low & 255
                end.store((set_bits + byte * TABLE_BITS).load(8, TABLE_BITS).resize(32) + (step + low))
                end.set(end + byte.bit_count() * 4)
        end.store(groups.idle_step.resize(32).spread(TABLE_BITS))
        steps.store(((end - steps - 4) >> 2).resize(32))
        steps.set(steps + lists.stride)
