"""Two ways of sharing out addresses: ahead of time by lifetime, and on the go as a cache."""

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
    """Addresses at which no two claims that live at one step overlap, and the space that they take."""
    addresses: dict[Key, int] = {}
    placed: list[tuple[int, Claim]] = []
    for key, claim in sorted(claims.items(), key=lambda entry: (-entry[1].size, entry[1].first)):
        address = 0
        for start, other in sorted(placed):
            if other.first <= claim.last and claim.first <= other.last and start < address + claim.size:
                address = max(address, round_up(start + other.size, unit))
        addresses[key] = address
        placed.append((address, claim))
    return addresses, max((start + claim.size for start, claim in placed), default=0)


class RingCache:
    """Fills a span of addresses round and round, forgetting what it overwrites."""

    def __init__(self, span: range) -> None:
        self.span = span
        self.next = span.start
        self.entries: dict[Hashable, range] = {}
        self.ages: deque[Hashable] = deque()

    def fetch(self, key: Hashable, size: int) -> tuple[range, bool]:
        """Where the entry lies, and whether it must be loaded there first."""
        if key in self.entries:
            return self.entries[key], False
        if self.next + size > self.span.stop:
            self._forget(range(self.next, self.span.stop))
            self.next = self.span.start
        place = range(self.next, self.next + size)
        assert place.stop <= self.span.stop
        self._forget(place)
        self.next = place.stop
        self.entries[key] = place
        self.ages.append(key)
        return place, True

    def _forget(self, place: range) -> None:
        while self.ages and self.entries[self.ages[0]].start in place:
            del self.entries[self.ages.popleft()]
