"""Plans the one part of timing that depends on the frame: the spikes that each dense COMPUTE meets."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import Columns
from spikedet.sim.kernels import cycles
from spikedet.sim.kernels.plan import LINE_BYTES, Plan
from spikedet.spec.counts import Column
from spikedet.spec.network import Tensor
from spikedet.spec.program import Program, Scan
from spikedet.spec.target import NIBBLE_STEPS
from spikedet.support.alignment import round_up


class _Axis(NamedTuple):
    """The coarsest even grid of runs that holds every tap of every position."""

    step: int
    runs: int
    stride: int
    dilation: int

    @classmethod
    def of(cls, scan: Scan, axis: int, positions: int) -> "_Axis":
        taps = scan.taps[axis]
        stride, dilation = scan.stride[axis] * (positions > 1), scan.dilation[axis] * (taps > 1)
        step = math.gcd(stride, dilation) or 1
        return cls(
            step, ((positions - 1) * stride + (taps - 1) * dilation) // step + 1, stride // step, dilation // step
        )


class ScanPlanner:
    """Each scan is costed once a frame for all its COMPUTEs, with scratch memory from `free` on.

    A COMPUTE's `cycles.TOTALS` are added to 64-bit counts at its place in `tallies`, in scratch memory.
    """

    def __init__(self, plan: Plan, program: Program, computes: Columns, tallies: Column, free: int) -> None:
        self._plan, self._target, self._free = plan, program.target, round_up(free, LINE_BYTES)
        dense = np.flatnonzero(computes["lanewise"] == 0)
        order = dense[np.argsort(computes["scan"][dense], kind="stable")]
        fields = computes | {"tally": tallies, "number": np.arange(len(tallies))}
        self._rectangles = np.stack([fields[name][order] for name in cycles.RECTANGLE], axis=1)
        self.position_cycles = np.zeros(len(tallies), np.int64)  # in the last frame, of each COMPUTE
        scans, firsts = np.unique(computes["scan"][order], return_index=True)
        heights = np.maximum.reduceat((computes["y"] + computes["rows"])[order], firsts).tolist()
        widths = np.maximum.reduceat((computes["x"] + computes["row_length"])[order], firsts).tolist()
        self._readers = defaultdict(list)
        spans = pairwise([*firsts.tolist(), len(order)])
        for index, records, height, width in zip(scans, spans, heights, widths, strict=True):
            scan = program.schedule.scans[index]
            self._readers[scan.source].append((scan, range(*records), height, width))

    def add(self, tensor: Tensor, stored: NDArray[np.uint8]) -> None:
        """Cost the scans of a tensor that is now complete. No layer waits for them."""
        for scan, records, height, width in self._readers[tensor]:
            self._add_scan(scan, stored, records, height, width)

    def _add_scan(self, scan: Scan, stored: NDArray[np.uint8], records: range, height: int, width: int) -> None:
        down, across = _Axis.of(scan, 0, height), _Axis.of(scan, 1, width)
        pixel_bytes, rows = scan.source.pixel_bytes, stored.reshape(len(stored), -1)
        first_x, step_x = scan.origin[1] * pixel_bytes + scan.first_byte, across.step * pixel_bytes
        line_bytes = (across.runs - 1) * step_x + scan.run_bytes
        inside = rows[:, max(first_x, 0) : max(first_x + line_bytes, 0)]
        read_bytes = line_bytes + -across.runs % cycles.RUNS * step_x
        runs = self._free
        line = runs + _room(8 * down.runs * across.runs)
        after_line = line + _room(max(8 * across.runs, read_bytes))
        one_to_one = scan.taps == (1, 1) and (down.runs, across.runs) == (height, width)
        run_map = cycles.CostMap(runs, down.runs, across.runs)
        positions = cycles.CostMap(runs if one_to_one else after_line, height, width)
        last_start = stored.ctypes.data + stored.size - read_bytes
        cost_runs = self._plan.call(
            cycles.cost_runs,
            source=cycles.ScannedRows(inside, last_start, scan.source.height, scan.source.width * pixel_bytes),
            grid=cycles.RunGrid(scan.origin[0], down.step, step_x, scan.run_bytes),
            line=cycles.PaddedLine(line, line_bytes, min(max(-first_x, 0), line_bytes), inside.shape[1], scan.pad),
            runs=run_map,
            masks=cycles.BYTE_MASKS,
            columns=self._target.columns,
            ports=self._target.ports,
            high_nibbles=scan.source.window > NIBBLE_STEPS,
        )
        cost_positions = self._plan.call(
            cycles.cost_positions,
            runs=run_map,
            down=cycles.AxisTaps(scan.taps[0], down.stride, down.dilation),
            across=cycles.AxisTaps(scan.taps[1], across.stride, across.dilation),
            line=line,
            positions=positions,
        )
        cost_rectangles = self._plan.call(
            cycles.cost_rectangles,
            positions=positions,
            rectangles=self._rectangles,
            position_cycles=self.position_cycles,
            masks=cycles.PLACE_MASKS,
        )
        calls = [cost_runs, cost_rectangles] if one_to_one else [cost_runs, cost_positions, cost_rectangles]
        self._plan.add(calls, [records], after_line + 8 * height * width * (not one_to_one), awaited=False)


def _room(size: int) -> int:
    """Add room for the excess of a last vector."""
    return round_up(size + 8 * max(cycles.RUNS, cycles.MAP_LANES), LINE_BYTES)
