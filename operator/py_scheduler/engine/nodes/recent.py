"""A cache with two bounds: a size, and sweeps that drop whatever has not been used since the sweep before."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    def __init__(self, size: int, dropped: Callable[[K], None] = lambda key: None) -> None:
        """`dropped` hears of each key that leaves."""
        self._size = size
        self._dropped = dropped
        # In each, the least recently used comes first.
        self._used: OrderedDict[K, V] = OrderedDict()
        self._idle: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._used) + len(self._idle)

    def __contains__(self, key: K) -> bool:
        return key in self._used or key in self._idle

    def get(self, key: K, build: Callable[[], V]) -> V:
        try:
            value = self._used[key]
        except KeyError:
            value = self._used[key] = self._idle.pop(key) if key in self._idle else build()
            if len(self._used) + len(self._idle) > self._size:
                self._dropped((self._idle or self._used).popitem(last=False)[0])
        else:
            self._used.move_to_end(key)
        return value

    def peek(self, key: K) -> V:
        """The value of a key that is present. This doesn't count as a use."""
        try:
            return self._used[key]
        except KeyError:
            return self._idle[key]

    def discard(self, unwanted: Callable[[K], bool]) -> None:
        for entries in (self._idle, self._used):
            for key in list(filter(unwanted, entries)):
                del entries[key]
                self._dropped(key)

    def sweep(self) -> None:
        for key in self._idle:
            self._dropped(key)
        self._idle, self._used = self._used, OrderedDict()
