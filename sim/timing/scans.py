"""Plans the one part of a COMPUTE's time that depends on the frame: the spikes that a dense one meets."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import Columns
from spikedet.sim.kernels import cycles
from spikedet.sim.kernels.plan import LINE_BYTES, SLACK_BYTES, Plan
from spikedet.spec.counts import Column
from spikedet.spec.network import Tensor
from spikedet.spec.passes import SLICES
from spikedet.spec.program import Program, Scan
from spikedet.support.alignment import round_up

SHORT_ROW = 64  # Rows of up to so many positions are scanned as one where they can be, since starting each takes time.
_SWEEP_FIELDS = ("sweep", "scan", "layer_height", "layer_width")


class _Axis(NamedTuple):
    """The coarsest even grid of runs that holds every tap of every position."""

    step: int
    taps: cycles.AxisTaps[int]
    hits: Column  # how many taps meet each run

    @classmethod
    def of(cls, scan: Scan, axis: int, positions: int) -> "_Axis":
        taps = scan.taps[axis]
        stride, dilation = scan.stride[axis] * (positions > 1), scan.dilation[axis] * (taps > 1)
        step = math.gcd(stride, dilation) or 1
        met = np.add.outer(np.arange(positions) * stride, np.arange(taps) * dilation) // step
        return cls(step, cycles.AxisTaps(taps, stride // step, dilation // step), np.bincount(met.ravel()))


class ScanPlanner:
    """A sweep is one scan over all positions of a layer. Each is counted once a frame, for all its COMPUTEs.

    Scratch memory is used from `free` on. A COMPUTE's `cycles.TOTALS` are added to 64-bit counts at its place in
    `tallies`, in scratch memory.
    """

    def __init__(self, plan: Plan, program: Program, computes: Columns, tallies: Column, free: int) -> None:
        self._plan, self._target, self._free = plan, program.target, round_up(free, LINE_BYTES)
        self.position_cycles = np.zeros(len(tallies), np.int64)  # in the last frame, of each COMPUTE
        self.scanned = np.zeros((computes["sweep"].max() + 1, len(cycles.SCANNED)), np.int64)  # and of each sweep
        fields = computes | {"tally": tallies, "number": np.arange(len(tallies))}
        rectangles = np.stack([fields[name] for name in cycles.RECTANGLE], axis=1).astype(np.uint32)

        dense = np.flatnonzero(computes["lanewise"] == 0)
        dense = dense[np.argsort(computes["sweep"][dense], kind="stable")]
        self._sweeps = defaultdict(list)
        for own in filter(len, np.split(dense, np.flatnonzero(np.diff(computes["sweep"][dense])) + 1)):
            number, scan, height, width = (int(computes[name][own[0]]) for name in _SWEEP_FIELDS)
            shapes = computes["port_bits"][own]
            by_ports = {1 << shape: rectangles[own[shapes == shape]] for shape in np.unique(shapes).tolist()}
            found = program.schedule.scans[scan]
            self._sweeps[found.source].append((number, found, height, width, by_ports))

    def add(self, tensor: Tensor, stored: NDArray[np.uint8]) -> None:
        """Cost the scans of a tensor that is now complete. No layer waits for them."""
        for sweep in self._sweeps[tensor]:
            self._add_sweep(stored, *sweep)

    def _add_sweep(
        self, stored: NDArray[np.uint8], number: int, scan: Scan, height: int, width: int, by_ports: dict[int, Column]
    ) -> None:
        as_one_row = width <= SHORT_ROW and _is_pointwise(scan, height, width)
        sides = (1, height * width) if as_one_row else (height, width)
        down, across = _Axis.of(scan, 0, sides[0]), _Axis.of(scan, 1, sides[1])
        runs = cycles.CostMap(self._free, len(down.hits), len(across.hits))
        pixel_bytes, rows = scan.source.pixel_bytes, stored.reshape(1 if as_one_row else len(stored), -1)
        first_x, step_x = scan.origin[1] * pixel_bytes + scan.first_byte, across.step * pixel_bytes
        line_bytes = (runs.width - 1) * step_x + scan.run_bytes
        inside = rows[:, max(first_x, 0) : max(first_x + line_bytes, 0)]
        spare_runs = -runs.width % cycles.RUNS
        read_bytes = line_bytes + spare_runs * step_x
        spare_taps = cycles.POSITIONS * (across.taps.stride + 1) * cycles.RUN_BYTES
        line = runs.start + _room(runs.height * runs.width * cycles.RUN_BYTES + spare_taps)
        after_line = line + _room(max(runs.width * cycles.RUN_BYTES + spare_taps, read_bytes))
        positions = cycles.CostMap(after_line, height, width)

        word_octets = self._target.word_bytes // SLICES
        octets, last_byte = divmod(scan.run_bytes - 1, SLICES * scan.packing)
        hits = np.pad(across.hits, (0, spare_runs)).astype(np.int16).reshape(-1, cycles.RUNS)
        alike = int(np.logical_and.accumulate((hits[1:] == hits[0]).all(axis=1)).sum())
        run_hits = hits[alike:].repeat(SLICES)
        last_start = stored.ctypes.data + stored.size + SLACK_BYTES // 2 - read_bytes
        grid = (scan.origin[0], down.step, step_x, octets // word_octets, last_byte + 1, down.hits, run_hits)
        calls = [
            self._plan.call(
                cycles.count_runs,
                source=cycles.ScannedRows(inside, last_start, *rows.shape),
                grid=cycles.RunGrid(*grid, alike * cycles.RUNS),
                line=cycles.PaddedLine(line, line_bytes, min(max(-first_x, 0), line_bytes), inside.shape[1], scan.pad),
                runs=runs,
                scanned=self.scanned[number],
                masks=cycles.BYTE_MASKS,
                packing=scan.packing,
                word_octets=word_octets,
                tail_octets=octets % word_octets + 1,
            )
        ]
        for ports, rectangles in by_ports.items():
            calls += [
                self._plan.call(
                    cycles.cost_positions,
                    runs=runs,
                    down=down.taps,
                    across=across.taps,
                    line=line,
                    positions=cycles.CostMap(after_line, *sides),
                    ports=ports,
                ),
                self._plan.call(
                    cycles.cost_rectangles,
                    positions=positions,
                    rectangles=rectangles,
                    count=len(rectangles),
                    position_cycles=self.position_cycles,
                    masks=cycles.POSITION_MASKS,
                ),
            ]
        self._plan.add(calls, [range(1)], after_line + _room(4 * height * width), awaited=False)


def _is_pointwise(scan: Scan, height: int, width: int) -> bool:
    """Say whether each position reads only the source's pixel at its own place."""
    source = scan.source
    in_step = (scan.taps, scan.stride, scan.origin) == ((1, 1), (1, 1), (0, 0))
    within_pixel = 0 <= scan.first_byte <= source.pixel_bytes - scan.run_bytes
    return in_step and within_pixel and (height, width) == (source.height, source.width)


def _room(size: int) -> int:
    """Add room for the excess of a last vector."""
    return round_up(size + cycles.RUNS * cycles.RUN_BYTES, LINE_BYTES)
