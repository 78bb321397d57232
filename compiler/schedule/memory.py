"""How tensors lie in external memory and in the spike buffer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

from spikedet.compiler.schedule.allocation import Claim, allocate
from spikedet.spec import codec, isa, passes, timing
from spikedet.spec.isa import Op, Region
from spikedet.spec.network import Network, Tensor
from spikedet.spec.packing import packings
from spikedet.spec.target import PAGE_BYTES, Target
from spikedet.support.alignment import round_up

GUESSED_CODED_SHARE = 0.45  # of a tensor's bytes, as in trained spiking detectors


class View(NamedTuple):
    """Part of a tensor in the spike buffer, as a ring of `rows` rows."""

    base: int
    row_step: int
    rows: int
    first_row: int = 0  # lies at `base`
    first_byte: int = 0  # of each row

    @property
    def size(self) -> int:
        return self.rows * self.row_step

    def address(self, row: int, byte: int) -> int:
        return self.base + (row - self.first_row) % self.rows * self.row_step + byte - self.first_byte

    def next_wrap(self, row: int) -> int:
        return row + self.rows - (row - self.first_row) % self.rows

    def unbroken(self, rows: range) -> list[range]:
        """The same rows, cut where they wrap round."""
        cut = self.next_wrap(rows.start) - rows.start
        return [part for part in (rows[:cut], rows[cut:]) if part]

    def spans(self, rows: range) -> list[range]:
        """Returns the addresses that these rows take."""
        starts = ((self.address(part.start, self.first_byte), len(part)) for part in self.unbroken(rows))
        return [range(start, start + count * self.row_step) for start, count in starts]


class Traffic(Protocol):
    """What one segment of a schedule needs of external memory."""

    @property
    def loaded(self) -> Sequence[Tensor]: ...
    @property
    def results(self) -> Sequence[Tensor]: ...
    @property
    def needs_plain_rows(self) -> bool: ...


class MemoryMap:
    """A row of a tensor has the same bytes in the buffer and in memory, where it may be cut into compressed chunks."""

    def __init__(self, network: Network, target: Target) -> None:
        self.target, tensors = target, network.tensors
        self.outputs = {port.tensor for port in network.outputs}
        self.regions = {port.tensor: Region.INPUTS for port in network.inputs}
        self.regions |= {port.tensor: Region.OUTPUTS for port in network.outputs if port.tensor not in self.regions}
        self.packing = packings(network, target)
        self.row_step = {tensor: len(self.beats(tensor)) * target.bus_bytes for tensor in tensors}
        self.buffer_bytes = {tensor: tensor.height * self.row_step[tensor] for tensor in tensors}
        self.chunk_beats = {tensor: beats for tensor in tensors if (beats := self._chunk_beats(tensor))}

        # The search's prices, in bytes of traffic. A cycle is worth a quarter of what the bus could move in it.
        self.cycle_cost = target.dram_bytes_per_cycle / 4
        self.compute_cost = isa.INSTRUCTION_BYTES + passes.DENSE_CYCLES[target.pipelined] * self.cycle_cost
        self.traffic = {
            tensor: size * (GUESSED_CODED_SHARE if tensor in self.chunk_beats else 1)
            for tensor, size in self.buffer_bytes.items()
        }
        self.transfer_cycles = {tensor: self._guess_cycles(tensor) for tensor in tensors}

        self.addresses: dict[Tensor, int] = {}  # of the tensors that reach memory
        self.first_chunks: dict[Tensor, int] = {}  # of the coded ones among them, numbered one after another
        self.first_output = self.size = 0

    def pixel_bytes(self, tensor: Tensor) -> int:
        return tensor.pixel_bytes // self.packing[tensor]

    def beats(self, tensor: Tensor, columns: range | None = None) -> range:
        """Returns the beats of a row that hold these columns."""
        columns, size, unit = columns or range(tensor.width), self.pixel_bytes(tensor), self.target.bus_bytes
        return range(columns.start * size // unit, -(-columns.stop * size // unit))

    def view(self, tensor: Tensor, base: int, rows: range, columns: range | None = None) -> View:
        beats, unit = self.beats(tensor, columns), self.target.bus_bytes
        return View(base, len(beats) * unit, len(rows), rows.start, beats.start * unit)

    def _chunk_beats(self, tensor: Tensor) -> int:
        """Returns 0 for a tensor that stays plain: the host's, one of dense wide values, or one of awkward rows."""
        beats, spare = divmod(tensor.width * self.pixel_bytes(tensor), self.target.bus_bytes)
        if tensor in self.regions or tensor.value_bytes > 1 or spare:
            return 0
        longest = self.target.chunk_beats
        return next((length for length in range(longest, longest // 8, -1) if beats % length == 0), 0)

    def _row_chunks(self, tensor: Tensor) -> int:
        return len(self.beats(tensor)) // self.chunk_beats[tensor]

    def _guess_cycles(self, tensor: Tensor) -> float:
        cycles = self.traffic[tensor] / self.target.dram_bytes_per_cycle
        if tensor in self.chunk_beats:
            each = timing.chunk_cycles(self.target, Op.LOAD_SPIKES, self.chunk_beats[tensor])
            cycles += tensor.height * self._row_chunks(tensor) * each
        return cycles

    def slot_step(self, tensor: Tensor) -> int:
        """Returns the bytes from one row to the next in memory."""
        if tensor not in self.chunk_beats:
            return self.row_step[tensor]
        return self._row_chunks(tensor) * codec.slot_beats(self.chunk_beats[tensor]) * self.target.bus_bytes

    def transfer_fields(self, tensor: Tensor, part: tuple[range, range], view: View) -> tuple[dict[str, int], int]:
        """Returns the instruction for rows that do not wrap round their ring, and its first chunk or -1."""
        (rows, columns), unit = part, self.target.bus_bytes
        beats = self.beats(tensor, columns)
        fields = {
            "region": self.regions.get(tensor, Region.PROGRAM),
            "address": self.addresses[tensor] + rows.start * self.slot_step(tensor) + beats.start * unit,
            "buffer": view.address(rows.start, beats.start * unit),
        }
        if tensor in self.chunk_beats:
            length, chunks = self.chunk_beats[tensor], self._row_chunks(tensor)
            fields |= {"coded": 1, "rows": len(rows) * chunks, "beats": length}
            fields |= {"address_step": codec.slot_beats(length) * unit, "buffer_step": length * unit}
            return fields, self.first_chunks[tensor] + rows.start * chunks
        return fields | {
            "rows": len(rows),
            "beats": len(beats),
            "address_step": self.row_step[tensor],
            "buffer_step": view.row_step % (1 << isa.ADDRESS_BITS),
            "skip_head": columns.start * self.pixel_bytes(tensor) - beats.start * unit,
            "skip_tail": beats.stop * unit - columns.stop * self.pixel_bytes(tensor),
        }, -1

    def place(self, segments: Sequence[Traffic]) -> None:
        """Lays out the inputs and the outputs, each from a page of their own, and then the tensors that are loaded."""
        for region in (Region.INPUTS, Region.OUTPUTS):
            self.first_output = self.size
            for tensor in [tensor for tensor in self.regions if self.regions[tensor] == region]:
                self.addresses[tensor] = self.size
                self.size += self.buffer_bytes[tensor]
            self.size = round_up(self.size, PAGE_BYTES)
        written: dict[Tensor, int] = {}
        last_loads: dict[Tensor, int] = {}
        for step, segment in enumerate(segments):
            written |= dict.fromkeys(segment.results, step)
            last_loads |= {tensor: step for tensor in segment.loaded if tensor not in self.regions}
            for tensor in (*segment.loaded, *segment.results) if segment.needs_plain_rows else ():
                self.chunk_beats.pop(tensor, None)
        claims = {t: Claim(t.height * self.slot_step(t), written[t], last) for t, last in last_loads.items()}
        addresses, size = allocate(claims, self.target.bus_bytes)
        self.addresses |= {tensor: self.size + address for tensor, address in addresses.items()}
        self.size += size
        coded = [tensor for tensor in claims if tensor in self.chunk_beats]
        counts = accumulate((tensor.height * self._row_chunks(tensor) for tensor in coded), initial=0)
        self.first_chunks = dict(zip(coded, counts, strict=False))
