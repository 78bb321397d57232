"""Turns one group of a layer's outputs, over a rectangle, into COMPUTEs with their buffer addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from spikedet.compiler.schedule.memory import View
from spikedet.compiler.schedule.pieces import Pass
from spikedet.compiler.schedule.split_layers import Group
from spikedet.compiler.schedule.stages import Footprint, Rectangle, Writer
from spikedet.spec import isa, passes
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
    layer: int  # in Network.layers


def computes(
    writer: Writer, group: Group, part: Rectangle, output: View, sources: SourceViews, target: Target
) -> Iterator[Compute]:
    """Yields the COMPUTEs that write this part of the output tensor, in the order in which they must run."""
    for run in filter(all, (writer.positions((rows, part[1])) for rows in output.unbroken(part[0]))):
        for unbroken in _unbroken(run, group.passes[0].shortcut, sources):
            for positions in _tiles(unbroken, group, target):
                for each in group.passes:
                    yield _compute(writer, group, each, positions, output, _views(each, run, sources), target)


def _views(each: Pass, run: Rectangle, sources: SourceViews) -> list[View]:
    """Loading a shortcut may push the pass's other input out of the buffer, so both are asked for until both stay."""
    views = [sources(scan, run) for scan in each.scans]
    while each.shortcut and (again := [sources(scan, run) for scan in each.scans]) != views:
        views = again
    return views


def _unbroken(run: Rectangle, shortcut: Scan | None, sources: SourceViews) -> list[Rectangle]:
    """A shortcut's address cannot wrap round its ring within a COMPUTE."""
    return [(rows, run[1]) for rows in sources(shortcut, run).unbroken(run[0])] if shortcut else [run]


def _tiles(positions: Rectangle, group: Group, target: Target) -> Iterator[Rectangle]:
    """Yields rectangles that an instruction can describe, and whose unfinished sums fit the sum buffer."""
    rows, columns = positions
    height, width = group.most_positions[0], min(len(columns), group.most_positions[1])
    if len(group.passes) > 1:
        room = target.sum_positions(len(group.outputs))
        width = min(width, room)
        height = min(height, room // width)
    for y in range(0, len(rows), height):
        for x in range(0, len(columns), width):
            yield rows[y : y + height], columns[x : x + width]


def _compute(
    writer: Writer, group: Group, each: Pass, positions: Rectangle, output: View, views: list[View], target: Target
) -> Compute:
    layer, scan, source, (rows, columns) = writer.layer, each.scan, views[0], positions
    first_y = scan.origin[0] + rows.start * scan.stride[0]
    inside_y = max(first_y, 0)
    top = layer.origin[0] + each.time_step
    output_rows = range(*(top + row * layer.step[0] + end for end, row in enumerate((rows[0], rows[-1]))))
    output_byte = (layer.origin[1] + columns.start * layer.step[1]) * layer.output.pixel_bytes
    output_byte += layer.first_channel + group.outputs.start
    down = len(rows) > 1  # a step that is never taken need not fit its field
    fields = each.fields | {
        "rows": len(rows),
        "row_length": len(columns),
        "source": source.address(inside_y, 0) + (first_y - inside_y) * source.row_step & ADDRESS_MASK,
        "source_step": scan.stride[0] * source.row_step * down,
        "source_tap": each.fields["tap_y"] * source.row_step,
        "first_y": first_y,
        "wrap_y": min(source.next_wrap(inside_y), scan.source.height),
        "wrap_bytes": source.size & ADDRESS_MASK,
        "first_x": _first_byte(scan, columns),
        "output": output.address(output_rows.start, output_byte >> each.fields["packed_output"]),
        "output_step_y": layer.step[0] * output.row_step * down,
    }
    if each.shortcut:
        fields["shortcut"] = views[1].address(rows.start, _first_byte(each.shortcut, columns))
        fields["shortcut_step_y"] = views[1].row_step * down
    read = zip(each.scans, views, strict=True)
    position_cycles = max(fields["least_cycles"], GUESSED_SPIKES_PER_VALUE * each.weight_rows)
    return Compute(
        fields,
        each.block,
        scan,
        (rows.start, columns.start, group.outputs.start),
        reads=[span for scan, view in read for span in view.spans(Footprint.of(scan).under(positions)[0])],
        writes=output.spans(output_rows) if fields["fire"] else [],
        guessed_cycles=passes.fixed_cycles(target, fields) + int(len(rows) * len(columns) * position_cycles),
        layer=writer.index + each.time_step,
    )


def _first_byte(scan: Scan, columns: range) -> int:
    pixel = scan.origin[1] + columns.start * scan.stride[1]
    return (pixel * scan.source.pixel_bytes + scan.first_byte) // scan.packing
