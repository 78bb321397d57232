"""Ways of sharing out addresses: ahead of time by lifetime, and on the go as a cache."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from spikedet.support.alignment import round_up

Key = TypeVar("Key", bound=Hashable)


class Claim(NamedTuple):
    size: int
    first: int  # step at which it is first needed
    last: int


def allocate(claims: Mapping[Key, Claim], unit: int) -> tuple[dict[Key, int], int]:
    """Returns addresses at which no two claims that live at one step overlap, and the space that they take."""
    addresses: dict[Key, int] = {}
    live: list[tuple[int, int, int]] = []  # start, stop and last step
    for key, claim in sorted(claims.items(), key=lambda entry: (entry[1].first, -entry[1].size)):
        live, address = sorted(entry for entry in live if entry[2] >= claim.first), 0
        for start, stop, _ in live:
            if start < address + claim.size:
                address = round_up(stop, unit)
        addresses[key] = address
        live.append((address, address + claim.size, claim.last))
    return addresses, max((addresses[key] + claim.size for key, claim in claims.items()), default=0)


class Space:
    """A buffer that fills from both ends, which keeps its free part in one piece."""

    def __init__(self, size: int, bank_bytes: int) -> None:
        self._size, self._bank_bytes = size, bank_bytes
        self._taken: list[tuple[int, Claim]] = []
        self._shunned: list[tuple[int, int]] = []

    def take(self, start: int, claim: Claim, shunned: bool = False) -> None:
        """Later claims keep out of a shunned one's banks if they can."""
        self._taken.append((start, claim))
        if shunned:
            self._shunned.append((start - start % self._bank_bytes, round_up(start + claim.size, self._bank_bytes)))

    def find(self, claim: Claim) -> int | None:
        """Returns the free address that is nearest to an end."""
        used = [
            (start, start + other.size)
            for start, other in self._taken
            if other.first <= claim.last and claim.first <= other.last
        ]
        for obstacles in (used + self._shunned, used):
            fits, free = [], 0
            for start, stop in sorted([*obstacles, (self._size, self._size)]):
                if start - free >= claim.size:
                    fits += [free, start - claim.size]
                free = max(free, stop)
            if fits:
                return min(fits, key=lambda start: min(start, self._size - start - claim.size))
        return None


class RingCache:
    """Fills addresses from 0 to `size` round and round, forgetting what it overwrites."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._next = 0
        self._downwards = False
        self._entries: dict[Hashable, range] = {}  # in the direction of filling
        self._ages: deque[Hashable] = deque()
        self._latest = range(0)

    def restart(self) -> None:
        """Forgets everything, and fills from the end that is further from the entry that may still be in use."""
        self._downwards ^= self._latest.start < self._size - self._latest.stop
        self._next, self._entries, self._ages = 0, {}, deque()

    def fetch(self, key: Hashable, size: int) -> tuple[range, bool]:
        """Returns where the entry lies, and whether it must be loaded there first."""
        if missing := key not in self._entries:
            if self._next + size > self._size:
                self._forget(range(self._next, self._size))
                self._next = 0
            self._forget(range(self._next, self._next + size))
            self._entries[key] = range(self._next, self._next + size)
            self._ages.append(key)
            self._next += size
            assert self._next <= self._size
        place = self._latest = self._entries[key]
        return range(self._size - place.stop, self._size - place.start) if self._downwards else place, missing

    def _forget(self, place: range) -> None:
        while self._ages and self._entries[self._ages[0]].start in place:
            del self._entries[self._ages.popleft()]
