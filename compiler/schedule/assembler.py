"""Writes the instructions for loads, stores and rectangles of layers, and keeps the weight buffer filled."""

from __future__ import annotations

from array import array
from operator import itemgetter

import numpy as np

from spikedet.compiler.schedule.allocation import RingCache
from spikedet.compiler.schedule.computes import SourceViews, computes
from spikedet.compiler.schedule.memory import MemoryMap, View
from spikedet.compiler.schedule.overlap import MEMORY_SPACE, WEIGHT_SPACE, Overlapper, Step
from spikedet.compiler.schedule.split_layers import Group
from spikedet.compiler.schedule.stages import Rectangle, Writer
from spikedet.spec import image, isa, timing
from spikedet.spec.isa import Op
from spikedet.spec.network import Network, Tensor
from spikedet.spec.program import WORK, CodedTensor, Placement, Scan, Schedule
from spikedet.spec.target import PAGE_BYTES
from spikedet.support.alignment import round_up
from spikedet.support.errors import SpikedetError

MAX_INSTRUCTIONS = 4_000_000
STRETCH = 384  # steps that are reordered together
PIECE_CYCLES = 2048  # a longer transfer of rows is cut, so that it does not hold up weights that are needed first
NO_TRANSFER = {field.name: field.least for field in isa.TRANSFER}


class Assembler:
    def __init__(self, network: Network, memory: MemoryMap) -> None:
        self.network, self.memory, self.target = network, memory, memory.target
        self.fields = {op: array("q") for op in Op}
        self.in_layout_order = {op: itemgetter(*(field.name for field in isa.LAYOUTS[op]), "index") for op in Op}
        self.work = array("i")
        self.count = 0
        self.steps: list[Step] = []
        self.overlapper = Overlapper(self.target.spike_bank_bytes)
        self.scans: dict[Scan, int] = {}
        self.blocks: dict[bytes, int] = {}
        self.block_bytes = 0
        self.weight_buffer = RingCache(self.target.weight_lines)
        begin = {"signature": self.target.signature, "inputs": 0, "outputs": memory.first_output}
        self._write(Step(Op.BEGIN, begin, _work(0), [], [], 0), overlap=False)

    def hold_weights(self) -> None:
        """The next blocks will lie side by side, so they load once if they fit the buffer together."""
        self.weight_buffer.restart()

    def transfer(self, op: Op, tensor: Tensor, part: Rectangle, view: View, layer: int) -> None:
        memory = self.memory
        row_cycles = memory.transfer_cycles[tensor] * len(part[1]) / (tensor.height * tensor.width)
        piece = max(int(PIECE_CYCLES / row_cycles), 1)
        for run in view.unbroken(part[0]):
            for rows in (run[start : start + piece] for start in range(0, len(run), piece)):
                fields, chunk = memory.transfer_fields(tensor, (rows, part[1]), view)
                start = MEMORY_SPACE + memory.addresses[tensor]
                outside = [range(*(start + row * memory.slot_step(tensor) for row in (rows.start, rows.stop)))]
                reads, writes = (outside, view.spans(rows))[:: 1 if op == Op.LOAD_SPIKES else -1]
                cycles = self.target.dram_latency + int(len(rows) * row_cycles)
                self._add(Step(op, NO_TRANSFER | fields, _work(layer, chunk), reads, writes, cycles))

    def compute(self, writer: Writer, group: Group, part: Rectangle, output: View, sources: SourceViews) -> None:
        for each in computes(writer, group, part, output, sources, self.target):
            lines = self._load_weights(each.block, writer.index)
            work = (each.layer, self.scans.setdefault(each.scan, len(self.scans)), *each.first, -1)
            fields, reads = each.fields | {"weights": lines.start}, [*each.reads, _in_weight_space(lines)]
            self._add(Step(Op.COMPUTE, fields, work, reads, each.writes, each.guessed_cycles))

    def _load_weights(self, block: bytes, layer: int) -> range:
        target = self.target
        lines, missing = self.weight_buffer.fetch(block, len(block) // target.lanes)
        if missing:
            if block not in self.blocks:
                self.blocks[block] = self.block_bytes
                self.block_bytes += len(block)
            beats = len(block) // target.bus_bytes
            fields = NO_TRANSFER | {"address": self.blocks[block], "beats": beats, "buffer": lines.start * target.lanes}
            cycles = timing.plain_cycles(target, Op.LOAD_WEIGHTS, beats)
            self._add(Step(Op.LOAD_WEIGHTS, fields, _work(layer), [], [_in_weight_space(lines)], cycles))
        return lines

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        if len(self.steps) == STRETCH:
            self._flush()

    def _flush(self) -> None:
        for step, overlap in self.overlapper.arrange(self.steps) if self.steps else ():
            self._write(step, overlap)
        self.steps = []

    def _write(self, step: Step, overlap: bool) -> None:
        if self.count == MAX_INSTRUCTIONS:
            raise SpikedetError(
                f"At {self.network.layers[step.work[0]].name} the program passes {MAX_INSTRUCTIONS:,} instructions, "
                "because the target's buffers cut it too finely. Raise sram_kib or lanes, or export a smaller input."
            )
        step.fields.update(op=step.op, overlap=overlap, index=self.count)
        self.fields[step.op].extend(self.in_layout_order[step.op](step.fields))
        self.work.extend(step.work)
        self.count += 1

    def finish(self) -> Schedule:
        self._flush()
        self._write(Step(Op.END, {}, _work(len(self.network.layers) - 1), [], [], 0), overlap=False)
        memory, work = self.memory, np.frombuffer(self.work, np.int32).view(WORK)
        weights_at = image.instruction_bytes(self.count, self.target)
        tensors_at = round_up(weights_at + self.block_bytes, PAGE_BYTES)
        memory_bytes = tensors_at + memory.size
        if memory_bytes > (available := self.target.dram_mib) * 2**20:
            raise SpikedetError(
                f"The program needs {-(-memory_bytes // 2**20):,} MiB of external memory, and the target has"
                f" {available:,}. Export a smaller model or input size, or raise dram_mib if the memory is larger."
            )
        offsets: dict[Op, dict[str, int]] = {
            Op.BEGIN: {"inputs": tensors_at, "outputs": tensors_at},
            Op.END: {},
            Op.LOAD_WEIGHTS: {"address": weights_at},
            Op.LOAD_SPIKES: {"address": tensors_at},
            Op.STORE_SPIKES: {"address": tensors_at},
            Op.COMPUTE: {},
        }
        isa.check_handles("The assembler", offsets)
        instructions = np.empty((self.count, isa.INSTRUCTION_BYTES), np.uint8)
        for op, layout in isa.LAYOUTS.items():
            *columns, indices = np.frombuffer(self.fields[op], np.int64).reshape(-1, len(layout) + 1).T
            values = {field.name: column for field, column in zip(layout, columns, strict=True)}
            values |= {name: values[name] + offset for name, offset in offsets[op].items()}
            try:
                instructions[indices] = isa.encode(layout, values)
            except isa.FieldOverflowError as error:
                name = self.network.layers[work["layer"][indices[error.index]]].name
                raise SpikedetError(f"{name} is too large for the core: {error}. Make the layer smaller.") from error
        placements = tuple(
            Placement(tensor, tensors_at + memory.addresses[tensor], memory.row_step[tensor])
            for tensor in memory.regions
        )
        coded = tuple(CodedTensor(tensor, memory.chunk_beats[tensor]) for tensor in memory.first_chunks)
        weights = np.frombuffer(b"".join(self.blocks), np.uint8)
        return Schedule(instructions, weights, memory_bytes, placements, tuple(self.scans), work, coded)


def _work(layer: int, chunk: int = -1) -> tuple[int, ...]:
    return layer, -1, 0, 0, 0, chunk


def _in_weight_space(lines: range) -> range:
    return range(WEIGHT_SPACE + lines.start, WEIGHT_SPACE + lines.stop)
