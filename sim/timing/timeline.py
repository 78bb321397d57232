"""When each instruction issues, and what the DMA moves, given the array's times and the sizes of the chunks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import Columns, add_by
from spikedet.sim.kernels.chunks import size_chunks
from spikedet.sim.kernels.issuing import TIMELINE, issue_in_order
from spikedet.sim.kernels.plan import Plan
from spikedet.sim.timing.decoding import Decoded
from spikedet.spec import codec, image, isa, timing
from spikedet.spec.counts import Column
from spikedet.spec.isa import Op
from spikedet.spec.network import Tensor
from spikedet.spec.packing import packings
from spikedet.spec.program import Program


class ChunkSizes:
    """`sizes` has `codec.measure` of each chunk of the coded tensors in the latest frame, and `most` its limits."""

    def __init__(self, program: Program) -> None:
        self._bus_bytes, packing = program.target.bus_bytes, packings(program.network, program.target)
        self._tensors: dict[Tensor, tuple[slice, int, int]] = {}
        most: list[tuple[int, int]] = []
        for each in program.schedule.coded:
            count = each.tensor.values // (each.chunk_beats * self._bus_bytes * packing[each.tensor])
            self._tensors[each.tensor] = slice(len(most), len(most) + count), each.chunk_beats, packing[each.tensor]
            slot = codec.slot_beats(each.chunk_beats)
            most += [(slot, (slot - 1) * self._bus_bytes)] * count
        self.most = np.array(most, np.int64).reshape(-1, 2)
        self.sizes = np.zeros_like(self.most)

    def add(self, plan: Plan, tensor: Tensor, stored: NDArray[np.uint8]) -> None:
        """Measure a tensor that is now complete, if it is coded. No layer waits for that."""
        if tensor in self._tensors:
            chunks, beats, packing = self._tensors[tensor]
            sizes = self.sizes[chunks]
            call = plan.call(
                size_chunks, values=stored, beats=beats, sizes=sizes, lanes=self._bus_bytes, packing=packing
            )
            plan.add([call], [range(len(sizes))], 0, awaited=False)


class Times(NamedTuple):
    issues: Column  # of each instruction
    counts: Columns  # `memory_cycles`, `dram_bytes` and `dma_bytes` of each layer


class Timeline:
    def __init__(self, program: Program, decoded: Decoded, layers: int) -> None:
        target, instructions = program.target, decoded.instructions
        op, rows, beats, coded = (instructions[name] for name in ("op", "rows", "beats", "coded"))
        self._target, self._layers, self._computes = target, layers, decoded.computes["index"]
        # A stall counts for the next COMPUTE, so a stretch of one layer's COMPUTEs has the stalls up to its last one.
        waiters = instructions["layer"][np.append(self._computes, -1)]
        self._lasts = np.flatnonzero(np.diff(waiters))
        self._waiters, self._stretch_ends = waiters[np.append(self._lasts, -1)], self._computes[self._lasts]

        isa.check_handles("The simulator", (Op.BEGIN, Op.END, Op.COMPUTE, *isa.TRANSFER_OPS))
        self._durations, moved = np.zeros_like(op), np.zeros_like(op)
        for kind in isa.TRANSFER_OPS:
            by_chunk = timing.TRANSFER_CYCLES + rows * timing.chunk_cycles(target, kind, beats)
            cycles = np.where(coded, by_chunk, timing.plain_cycles(target, kind, rows * beats))
            headers_read_twice = rows * (kind != Op.STORE_SPIKES)
            np.copyto(self._durations, cycles, where=op == kind)
            np.copyto(moved, np.where(coded, headers_read_twice, rows * beats), where=op == kind)
        self._coded = np.flatnonzero(coded)
        self._first_chunks = program.schedule.work["chunk"][self._coded]
        self._last_chunks = self._first_chunks + rows[self._coded]
        self._coded_cycles, self._coded_layers = self._durations[self._coded], instructions["layer"][self._coded]

        fetches, opens = np.zeros_like(op), slice(None, None, image.chunk_instructions(target))
        pieces = image.instruction_chunks(program.schedule.instructions, target)
        sizes, kept = np.concatenate([codec.measure(chunks) for chunks in pieces]).T
        fetches[opens] = timing.TRANSFER_CYCLES + timing.chunk_cycles(target, Op.LOAD_SPIKES, target.chunk_beats)
        fetches[opens] += sizes * timing.beat_cycles(target)
        moved[opens] += 1 + sizes
        self._fixed_beats = add_by(instructions["layer"], moved, layers)

        # A store writes the codec's RAMs with what it keeps, and a load with whole beats. Both then read what is kept.
        self._is_store = op[self._coded] == Op.STORE_SPIKES
        ram_beats = np.where(coded, -rows * (op != Op.STORE_SPIKES), 2 * rows * beats * (op == Op.STORE_SPIKES))
        ram_beats[opens] += sizes - 1 + target.chunk_beats
        ram_bytes = ram_beats * target.bus_bytes + isa.INSTRUCTION_BYTES
        ram_bytes[opens] += kept
        self._fixed_ram_bytes = add_by(instructions["layer"], ram_bytes, layers)

        overlap, computes = instructions["overlap"] == 1, op == Op.COMPUTE
        columns = {
            "fetch": fetches,
            "waits_for_array": ~(overlap & np.isin(op, isa.TRANSFER_OPS)),
            "waits_for_dma": ~(overlap & computes),
            "computes": computes,
        }
        self._issues, self._plan = np.zeros_like(op), Plan(threads=1)
        call = self._plan.call(
            issue_in_order,
            timeline=np.stack([columns[name] for name in TIMELINE], axis=1).astype(np.uint32),
            durations=self._durations,
            decoding=timing.DECODE_CYCLES + isa.INSTRUCTION_BYTES // target.bus_bytes,
            issues=self._issues,
        )
        self._plan.add([call], [range(len(op))], 0)
        self._plan.finish()

    def run(self, busy: Column, chunk_sizes: Column) -> Times:
        """`busy` is the time from the issue of each COMPUTE until the array is free."""
        before = np.concatenate([np.zeros((1, 2), np.int64), chunk_sizes]).cumsum(axis=0)
        coded_beats, kept = (before[self._last_chunks] - before[self._first_chunks]).T
        ram_bytes = kept + np.where(self._is_store, kept, coded_beats * self._target.bus_bytes)
        self._durations[self._coded] = self._coded_cycles + coded_beats * timing.beat_cycles(self._target)
        self._durations[self._computes] = busy
        self._plan.run()
        ends = np.append(self._issues[self._stretch_ends] + busy[self._lasts], self._issues[-1] + timing.ISSUE_CYCLES)
        stalls = np.diff(ends - np.append(busy.cumsum()[self._lasts], busy.sum()), prepend=0)
        beats = self._fixed_beats + add_by(self._coded_layers, coded_beats, self._layers)
        counts = {
            "memory_cycles": add_by(self._waiters, stalls, self._layers),
            "dram_bytes": beats * self._target.bus_bytes,
            "dma_bytes": self._fixed_ram_bytes + add_by(self._coded_layers, ram_bytes, self._layers),
        }
        return Times(self._issues.copy(), counts)
