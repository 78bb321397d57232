"""Writes the instructions for loads, stores and rectangles of layers, and keeps the weight buffer filled."""

from __future__ import annotations

from array import array
from operator import itemgetter

import numpy as np

from spikedet.compiler.schedule.allocation import RingCache
from spikedet.compiler.schedule.computes import ADDRESS_MASK, SourceViews, computes
from spikedet.compiler.schedule.memory import MemoryMap, View
from spikedet.compiler.schedule.stages import Rectangle, Stage
from spikedet.spec import isa
from spikedet.spec.isa import Op
from spikedet.spec.network import Network, Tensor
from spikedet.spec.program import WORK, Placement, Scan, Schedule
from spikedet.spec.target import PAGE_BYTES
from spikedet.support.alignment import round_up
from spikedet.support.errors import SpikedetError

MAX_INSTRUCTIONS = 4_000_000


class Assembler:
    def __init__(self, network: Network, memory: MemoryMap) -> None:
        self.network, self.memory, self.target = network, memory, memory.target
        self.fields = {op: array("q") for op in Op}
        self.in_layout_order = {op: itemgetter(*(field.name for field in isa.LAYOUTS[op]), "index") for op in Op}
        self.work = array("i")
        self.count = 0
        self.scans: dict[Scan, int] = {}
        self.blocks: dict[bytes, int] = {}
        self.block_bytes = 0
        self.running_lines = range(0)
        self.clear_weights()
        self._add({"op": Op.BEGIN, "signature": self.target.signature}, layer=0)

    def clear_weights(self) -> None:
        self.weight_buffer = RingCache(range(self.target.weight_lines))

    def transfer(self, op: Op, tensor: Tensor, part: Rectangle, view: View, layer: int) -> None:
        memory, bus_bytes = self.memory, self.target.bus_bytes
        rows, columns = part
        beats, unit, packing = memory.beats(tensor, columns), memory.beat_bytes(tensor), 1
        for run in view.unbroken(rows):
            fields = {
                "op": op,
                "overlap": 0,
                "packing": packing.bit_length() - 1,
                "address": memory.addresses[tensor] + run.start * memory.row_step[tensor] + beats.start * bus_bytes,
                "address_step": memory.row_step[tensor],
                "rows": len(run),
                "beats": len(beats),
                "buffer": view.address(run.start, beats.start * unit),
                "buffer_step": view.row_step & ADDRESS_MASK,
                "skip_head": (columns.start * memory.pixel_bytes(tensor) - beats.start * unit) // packing,
                "skip_tail": (beats.stop * unit - columns.stop * memory.pixel_bytes(tensor)) // packing,
            }
            self._add(fields, layer)

    def compute(self, stage: Stage, part: Rectangle, output: View, sources: SourceViews) -> None:
        for writer in stage.writers:
            for group in writer.groups:
                for each in computes(writer, group, part, output, sources, self.target):
                    self.running_lines = self._load_weights(each.block, writer.index)
                    scan = self.scans.setdefault(each.scan, len(self.scans))
                    fields = each.fields | {"weights": self.running_lines.start}
                    self._add(fields, writer.index, (scan, *each.first))

    def _load_weights(self, block: bytes, layer: int) -> range:
        lines, missing = self.weight_buffer.fetch(block, len(block) // self.target.lanes)
        if missing:
            if block not in self.blocks:
                self.blocks[block] = self.block_bytes
                self.block_bytes += len(block)
            fields = {
                "op": Op.LOAD_WEIGHTS,
                "overlap": lines.stop <= self.running_lines.start or self.running_lines.stop <= lines.start,
                "address": self.blocks[block],
                "rows": 1,
                "beats": len(block) // self.target.bus_bytes,
                "buffer": lines.start * self.target.lanes,
            }
            self._add({field.name: 0 for field in isa.TRANSFER} | fields, layer)
        return lines

    def _add(self, fields: dict[str, int], layer: int, place: tuple[int, ...] = (-1, 0, 0, 0)) -> None:
        if self.count == MAX_INSTRUCTIONS:
            raise SpikedetError(
                f"At {self.network.layers[layer].name} the program passes {MAX_INSTRUCTIONS:,} instructions, because "
                "the target's buffers cut it too finely. Raise sram_kib or lanes, or export a smaller input size."
            )
        op = Op(fields["op"])
        fields["index"] = self.count
        self.fields[op].extend(self.in_layout_order[op](fields))
        self.work.extend((layer, *place))
        self.count += 1

    def finish(self) -> Schedule:
        self._add({"op": Op.END}, layer=len(self.network.layers) - 1)
        work = np.frombuffer(self.work, np.int32).view(WORK)
        weights_at = self.count * isa.INSTRUCTION_BYTES
        tensors_at = round_up(weights_at + self.block_bytes, PAGE_BYTES)
        memory_bytes = tensors_at + self.memory.size
        if memory_bytes > (available := self.memory.target.dram_mib) * 2**20:
            raise SpikedetError(
                f"The program needs {-(-memory_bytes // 2**20):,} MiB of external memory, and the target has"
                f" {available:,}. Export a smaller model or input size, or raise dram_mib if the memory is larger."
            )
        instructions = np.empty((self.count, isa.INSTRUCTION_BYTES), np.uint8)
        for op, layout in isa.LAYOUTS.items():
            *columns, indices = np.frombuffer(self.fields[op], np.int64).reshape(-1, len(layout) + 1).T
            values = {field.name: column for field, column in zip(layout, columns, strict=True)}
            if layout is isa.TRANSFER:
                values["address"] = values["address"] + (weights_at if op == Op.LOAD_WEIGHTS else tensors_at)
            try:
                instructions[indices] = isa.encode(layout, values)
            except isa.FieldOverflowError as error:
                name = self.network.layers[work["layer"][indices[error.index]]].name
                raise SpikedetError(f"{name} is too large for the core: {error}. Make the layer smaller.") from error
        placements = tuple(
            Placement(tensor, tensors_at + self.memory.addresses[tensor], self.memory.row_step[tensor])
            for tensor in self.memory.ports
        )
        weights = np.frombuffer(b"".join(self.blocks), np.uint8)
        return Schedule(instructions, weights, memory_bytes, placements, tuple(self.scans), work)
