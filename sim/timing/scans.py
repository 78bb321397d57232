"""Plans the one part of timing that depends on the frame: the spikes that each COMPUTE meets."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import Columns
from spikedet.sim.native.plan import LINE_BYTES, Plan
from spikedet.sim.timing import kernels
from spikedet.spec.alignment import round_up
from spikedet.spec.network import Tensor
from spikedet.spec.program import Program, Scan
from spikedet.spec.target import NIBBLE_STEPS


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
    """Each scan is costed once a frame for all its COMPUTEs, with scratch memory from `free` on."""

    def __init__(self, plan: Plan, program: Program, computes: Columns, free: int) -> None:
        self._plan, self._target, self._free = plan, program.target, round_up(free, LINE_BYTES)
        order = np.argsort(computes["scan"], kind="stable")
        self._rank = np.argsort(order)
        self._rectangles = np.stack([computes[name][order] for name in kernels.RECTANGLE], axis=1)
        self._totals = np.zeros((len(order), len(kernels.TOTALS)), np.int64)
        scans, firsts = np.unique(computes["scan"][order], return_index=True)
        heights = np.maximum.reduceat((computes["y"] + computes["rows"])[order], firsts).tolist()
        widths = np.maximum.reduceat((computes["x"] + computes["row_length"])[order], firsts).tolist()
        self._readers = defaultdict(list)
        spans = pairwise([*firsts.tolist(), len(order)])
        for index, records, height, width in zip(scans, spans, heights, widths, strict=True):
            scan = program.schedule.scans[index]
            self._readers[scan.source].append((scan, range(*records), height, width))

    def add(self, tensor: Tensor, memory: Mapping[Tensor, NDArray[np.uint8]]) -> None:
        """Cost the scans of a tensor that is now complete. No layer waits for them."""
        for scan, records, height, width in self._readers[tensor]:
            self._add_scan(scan, memory[tensor], records, height, width)

    def totals(self) -> Columns:
        """Of the last frame, for each COMPUTE in program order."""
        return dict(zip(kernels.TOTALS, self._totals.take(self._rank, axis=0).T, strict=True))

    def _add_scan(self, scan: Scan, stored: NDArray[np.uint8], records: range, height: int, width: int) -> None:
        down, across = _Axis.of(scan, 0, height), _Axis.of(scan, 1, width)
        runs = self._free
        line = runs + round_up(8 * down.runs * across.runs, LINE_BYTES)
        one_to_one = scan.taps == (1, 1) and (down.runs, across.runs) == (height, width)
        positions = runs if one_to_one else line + round_up(8 * across.runs, LINE_BYTES)
        pixel_bytes = scan.source.pixel_bytes
        cost_runs = self._plan.call(
            kernels.cost_runs,
            runs=runs,
            rows=down.runs,
            runs_in_row=across.runs,
            source=stored,
            height=scan.source.height,
            row_bytes=scan.source.width * pixel_bytes,
            first_y=scan.origin[0],
            step_y=down.step,
            first_x=scan.origin[1] * pixel_bytes + scan.first_byte,
            step_x=across.step * pixel_bytes,
            run_bytes=scan.run_bytes,
            pad=scan.pad,
            masks=kernels.MASKS,
            columns=self._target.columns,
            ports=None if scan.lanewise else self._target.ports,
            high_nibbles=scan.source.window > NIBBLE_STEPS and not scan.lanewise,
        )
        cost_positions = self._plan.call(
            kernels.cost_positions,
            runs=runs,
            runs_in_row=across.runs,
            line=line,
            positions=positions,
            height=height,
            width=width,
            taps_y=scan.taps[0],
            taps_x=scan.taps[1],
            stride_y=down.stride,
            stride_x=across.stride,
            dilation_y=down.dilation,
            dilation_x=across.dilation,
        )
        cost_rectangles = self._plan.call(
            kernels.cost_rectangles, positions=positions, width=width, rectangles=self._rectangles, totals=self._totals
        )
        calls = [cost_runs, cost_rectangles] if one_to_one else [cost_runs, cost_positions, cost_rectangles]
        self._plan.add(calls, [records], positions + 8 * height * width, awaited=False)
