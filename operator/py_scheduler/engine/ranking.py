"""A set that gives up its lowest-ranked member."""

import heapq
from collections.abc import Hashable
from itertools import count
from operator import itemgetter
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Ranking(Generic[K]):
    """Among equal ranks, the member that was put first comes first."""

    def __init__(self) -> None:
        self._entries: dict[K, tuple[Any, int, K]] = {}
        self._heap: list[tuple[Any, int, K]] = []  # also has entries that are out of date
        self._serial = count()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, member: K) -> bool:
        return member in self._entries

    def rank(self, member: K) -> Any:
        return self._entries[member][0]

    def ranks(self) -> list[Any]:
        """In no order."""
        return list(map(itemgetter(0), self._entries.values()))

    def put(self, member: K, rank: Any) -> None:
        self.discard(member)
        entry = self._entries[member] = rank, next(self._serial), member
        heapq.heappush(self._heap, entry)

    def discard(self, member: K) -> None:
        if self._entries.pop(member, None) is None:
            return
        heap, entries = self._heap, self._entries
        if len(heap) > 2 * len(entries) + 16:
            heap[:] = entries.values()
            heapq.heapify(heap)
        while heap and entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)

    @property
    def first(self) -> K:
        """It must not be empty."""
        return self._heap[0][2]

    @property
    def lowest(self) -> Any:
        """The rank of `first`."""
        return self._heap[0][0]
