"""Turns one group of a layer's outputs, over a rectangle, into COMPUTEs with their buffer addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from spikedet.compiler.schedule.memory import View
from spikedet.compiler.schedule.split_layers import Group, Pass
from spikedet.compiler.schedule.stages import Footprint, Rectangle, Writer
from spikedet.spec import isa, timing
from spikedet.spec.program import Scan
from spikedet.spec.target import Target

ADDRESS_MASK = (1 << isa.ADDRESS_BITS) - 1
GUESSED_SPIKES_PER_VALUE = 0.1  # low, since a guess that is too long lets transfers hold up the next COMPUTE

SourceViews = Callable[[Scan, Rectangle], View]  # where a scan finds its input for a layer's positions


class Compute(NamedTuple):
    """One COMPUTE, whose weights have no place in their buffer yet."""

    fields: dict[str, int]  # all but `weights` and `overlap`
    block: bytes
    scan: Scan
    first: tuple[int, int, int]  # position and channel, in its layer
    reads: list[range]  # addresses in the spike buffer
    writes: list[range]
    guessed_cycles: int


def computes(
    writer: Writer, group: Group, part: Rectangle, output: View, sources: SourceViews, target: Target
) -> Iterator[Compute]:
    """Yields the COMPUTEs that write this part of the output tensor, in the order in which they must run."""
    for run in filter(all, (writer.positions((rows, part[1])) for rows in output.unbroken(part[0]))):
        for positions in _sum_tiles(run, target) if len(group.passes) > 1 else [run]:
            for each in group.passes:
                yield _compute(writer, group, each, positions, output, sources(each.scan, run), target)


def _sum_tiles(positions: Rectangle, target: Target) -> Iterator[Rectangle]:
    """Yields rectangles whose unfinished sums fit the sum buffer."""
    rows, columns = positions
    width = min(len(columns), target.sum_positions)
    height = target.sum_positions // width
    for y in range(0, len(rows), height):
        for x in range(0, len(columns), width):
            yield rows[y : y + height], columns[x : x + width]


def _compute(
    writer: Writer, group: Group, each: Pass, positions: Rectangle, output: View, source: View, target: Target
) -> Compute:
    layer, scan, (rows, columns) = writer.layer, each.scan, positions
    first_y = scan.origin[0] + rows.start * scan.stride[0]
    inside_y = max(first_y, 0)
    output_rows = range(*(layer.origin[0] + row * layer.step[0] + end for end, row in enumerate((rows[0], rows[-1]))))
    output_byte = (layer.origin[1] + columns.start * layer.step[1]) * layer.output.pixel_bytes
    output_byte += layer.first_channel + group.outputs.start
    fields = each.fields | {
        "rows": len(rows),
        "row_length": len(columns),
        "source": source.address(inside_y, 0) + (first_y - inside_y) * source.row_step & ADDRESS_MASK,
        "source_step": scan.stride[0] * source.row_step & ADDRESS_MASK,
        "source_tap": scan.dilation[0] * source.row_step & ADDRESS_MASK,
        "first_y": first_y,
        "wrap_y": min(source.next_wrap(inside_y), scan.source.height),
        "wrap_bytes": source.size & ADDRESS_MASK,
        "first_x": (scan.origin[1] + columns.start * scan.stride[1]) * scan.source.pixel_bytes + scan.first_byte,
        "output": output.address(output_rows.start, output_byte),
        "output_step_y": layer.step[0] * output.row_step & ADDRESS_MASK,
    }
    position_cycles = max(fields["firing_cycles"], GUESSED_SPIKES_PER_VALUE * len(each.block) / target.lanes)
    return Compute(
        fields,
        each.block,
        scan,
        (rows.start, columns.start, group.outputs.start),
        reads=source.spans(Footprint.of(scan).under(positions)[0]),
        writes=output.spans(output_rows) if fields["fire"] else [],
        guessed_cycles=timing.compute_overhead(target) + int(len(rows) * len(columns) * position_cycles),
    )
