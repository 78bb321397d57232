"""Reorders transfers among the COMPUTEs, so that the DMA works while the array does.

COMPUTEs keep their order. A transfer moves as early as its addresses allow, once the DMA is likely to be free. The
guesses at time only affect speed: an instruction gets `overlap` only if it is safe however long each one takes.
"""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.spec import isa
from spikedet.spec.isa import Op

# One range of numbers serves all three kinds of address. The spike buffer's come first.
WEIGHT_SPACE = 1 << isa.ADDRESS_BITS
MEMORY_SPACE = 2 << isa.ADDRESS_BITS


class Step(NamedTuple):
    """An instruction before it has its place in the program."""

    op: Op
    fields: dict[str, int]
    work: tuple[int, ...]  # a WORK record
    reads: list[range]
    writes: list[range]
    guessed_cycles: int


class Overlapper:
    """Takes a program's steps a stretch at a time, and remembers what may still be running."""

    def __init__(self, bank_bytes: int) -> None:
        self._bank_bytes = bank_bytes
        self._latest: dict[bool, Step] = {}  # by whether it is a COMPUTE

    def arrange(self, steps: Sequence[Step]) -> Iterator[tuple[Step, bool]]:
        """Yields the steps in their new order, each with its `overlap`."""
        banks = [self._banks(step) for step in steps]
        for index in _Order(steps, banks):
            step = steps[index]
            other = self._latest.get(step.op != Op.COMPUTE)
            self._latest[step.op == Op.COMPUTE] = step
            yield step, other is None or not (banks[index] & self._banks(other) or _depend(step, other))

    def _banks(self, step: Step) -> int:
        """Returns a bit for each port of the spike buffer that the step uses, two to a bank."""
        used = 0
        for port, spans in enumerate((step.reads, step.writes)):
            for span in spans:
                if span.start < WEIGHT_SPACE:
                    for bank in range(span.start // self._bank_bytes, (span.stop - 1) // self._bank_bytes + 1):
                        used |= 1 << 2 * bank + port
        return used


def _depend(one: Step, other: Step) -> bool:
    pairs = ((one.writes, other.reads), (one.reads, other.writes), (one.writes, other.writes))
    return any(a.start < b.stop and b.start < a.stop for ours, theirs in pairs for a in ours for b in theirs)


def _dependences(steps: Sequence[Step], transfers: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Returns `_depend` for each transfer and each step."""
    spans = [
        (index, span.start, span.stop, writes)
        for index, step in enumerate(steps)
        for writes, each in enumerate((step.reads, step.writes))
        for span in each
    ]
    owner, start, stop, writes = np.array(spans).T
    ours = np.flatnonzero(np.isin(owner, transfers))
    meet = (start[ours, None] < stop) & (start < stop[ours, None]) & ((writes[ours, None] > 0) | (writes > 0))
    rows, columns = np.nonzero(meet)
    found = np.zeros((len(transfers), len(steps)), bool)
    found[np.searchsorted(transfers, owner[ours[rows]]), owner[columns]] = True
    return found


class _Order:
    """List scheduling: of the transfers that may start, the one that is needed soonest goes first."""

    def __init__(self, steps: Sequence[Step], banks: list[int]) -> None:
        self._steps, self._banks = steps, banks
        is_compute = np.array([step.op == Op.COMPUTE for step in steps])
        indices, transfers = np.arange(len(steps)), np.flatnonzero(~is_compute)
        self._computes = np.flatnonzero(is_compute).tolist()
        depends, earlier = _dependences(steps, transfers), indices < transfers[:, None]
        after = np.where(depends & earlier & is_compute, indices, -1).max(axis=1)
        before = np.where(depends & ~earlier & is_compute, indices, len(steps)).min(axis=1)

        self._followers: dict[int, list[int]] = defaultdict(list)  # the transfers that wait for each step
        self._waits = dict.fromkeys(transfers.tolist(), 0)
        self._deadlines = dict(zip(transfers.tolist(), before.tolist(), strict=True))
        rows, leaders = np.nonzero(depends & earlier & ~is_compute)
        pairs = list(zip(leaders.tolist(), transfers[rows].tolist(), strict=True))
        for leader, follower in reversed(pairs):
            self._deadlines[leader] = min(self._deadlines[leader], self._deadlines[follower])
        for leader, follower in (*pairs, *zip(after.tolist(), transfers.tolist(), strict=True)):
            self._followers[leader].append(follower)
            self._waits[follower] += 1
        self._ready: list[tuple[int, int]] = []  # deadline and index

    def __iter__(self) -> Iterator[int]:
        dma_free = array_free = 0
        running, last_transfer = -1, None
        for compute in (*self._computes, len(self._steps)):
            # What does not depend on the running COMPUTE may use the time until it ends.
            while running >= 0 and dma_free < array_free and (choice := self._beside(running)):
                yield (last_transfer := self._take(choice))
                dma_free += self._steps[last_transfer].guessed_cycles
            self._release(running)
            now = array_free
            while self._ready and self._ready[0][0] <= compute:
                yield (last_transfer := self._take(self._ready[0]))
                now = max(now, dma_free)
                dma_free = now + self._steps[last_transfer].guessed_cycles
            if compute == len(self._steps):
                return
            yield (running := compute)
            if last_transfer is not None and not self._may_overlap(last_transfer, compute):
                now = max(now, dma_free)
            array_free, dma_free = now + self._steps[compute].guessed_cycles, max(dma_free, now)

    def _may_overlap(self, transfer: int, compute: int) -> bool:
        return self._deadlines[transfer] > compute and not self._banks[transfer] & self._banks[compute]

    def _beside(self, compute: int) -> tuple[int, int] | None:
        return next((entry for entry in self._ready if not self._banks[entry[1]] & self._banks[compute]), None)

    def _take(self, entry: tuple[int, int]) -> int:
        self._ready.remove(entry)
        self._release(entry[1])
        return entry[1]

    def _release(self, step: int) -> None:
        for follower in self._followers[step]:
            self._waits[follower] -= 1
            if not self._waits[follower]:
                insort(self._ready, (self._deadlines[follower], follower))
