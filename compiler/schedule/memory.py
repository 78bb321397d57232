"""How tensors lie in external memory and in the spike buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spikedet.compiler.schedule.allocation import Claim, allocate
from spikedet.spec.network import Network, Tensor
from spikedet.spec.packing import packings
from spikedet.spec.target import Target
from spikedet.support.alignment import round_up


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


class MemoryMap:
    def __init__(self, network: Network, target: Target) -> None:
        self.target = target
        self.outputs = {port.tensor for port in network.outputs}
        self.ports = dict.fromkeys(port.tensor for port in network.inputs + network.outputs)
        self.packing = packings(network, target)
        self.row_step = {tensor: len(self.beats(tensor)) * target.bus_bytes for tensor in network.tensors}
        self.addresses: dict[Tensor, int] = {}
        self.size = 0

    def pixel_bytes(self, tensor: Tensor) -> int:
        return tensor.pixel_bytes // self.packing[tensor]

    def beat_bytes(self, tensor: Tensor) -> int:
        return self.target.bus_bytes

    def beats(self, tensor: Tensor, columns: range | None = None) -> range:
        """The beats of a row that hold these columns."""
        columns, unit = columns or range(tensor.width), self.beat_bytes(tensor)
        return range(
            columns.start * self.pixel_bytes(tensor) // unit, -(-columns.stop * self.pixel_bytes(tensor) // unit)
        )

    def view(self, tensor: Tensor, base: int, rows: range, columns: range | None = None) -> View:
        beats, unit = self.beats(tensor, columns), self.beat_bytes(tensor)
        return View(base, len(beats) * unit, len(rows), rows.start, beats.start * unit)

    def tensor_bytes(self, tensor: Tensor) -> int:
        return tensor.height * self.row_step[tensor]

    def place(self, steps: Sequence[tuple[Sequence[Tensor], Sequence[Tensor]]]) -> None:
        """Give addresses to the tensors that each step loads and stores. The host's are never reused."""
        claims = {tensor: Claim(self.tensor_bytes(tensor), 0, len(steps)) for tensor in self.ports}
        for step, (loaded, stored) in enumerate(steps):
            for tensor in (*loaded, *stored):
                claim = claims.get(tensor, Claim(self.tensor_bytes(tensor), step, step))
                claims[tensor] = claim._replace(last=max(claim.last, step))
        self.addresses, size = allocate(claims, self.target.bus_bytes * self.target.burst_beats)
        self.size = round_up(size, self.target.bus_bytes)
