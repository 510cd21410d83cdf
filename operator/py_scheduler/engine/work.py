"""Counts the engine's work, so that a step can end in time without reading a clock.

The unit is the tick, about a microsecond of CPU. A loop whose length a user controls calls `spend`, or takes its items
from `each`. When the ticks in hand run out, one of two things happens there:

- Within `allowance`, `Overrun` is raised. So never call `spend` halfway through changing something that others read:
  use `count` there.
- Within a `Task`, the task is paused until its next slice. The world changes meanwhile, so never call `spend` while
  iterating over one of the world's own dicts or sets: copy it first.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import Any, Generic, TypeVar

from greenlet import greenlet

T = TypeVar("T")

TICKS_PER_SECOND = 1_000_000
_BATCH = 128  # items that `each` charges for at once
_SORTED_AT_ONCE = 8192


class Overrun(BaseException):
    """The work does not fit in its allowance. It is no `Exception`, so that no guard takes it for a fault."""


class Meter:
    __slots__ = ("_outer", "limit", "spent")

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.spent = 0.0

    def __enter__(self) -> "Meter":
        self._outer = _meter.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _meter.reset(self._outer)
        _meter.get().spent += self.spent

    def run_out(self) -> None:
        self.limit = math.inf  # so that `finally` blocks can do their work
        raise Overrun


_UNLIMITED = Meter()
_meter: ContextVar[Meter] = ContextVar("meter", default=_UNLIMITED)  # each thread and each task has its own


def spend(ticks: float) -> None:
    meter = _meter.get()
    meter.spent += ticks
    if meter.spent > meter.limit:
        meter.run_out()


def count(ticks: float) -> None:
    """Like `spend`, but it never interrupts."""
    _meter.get().spent += ticks


def give_way() -> None:
    """Acts as if the ticks in hand had run out, unless they have no limit."""
    if (meter := _meter.get()).limit < math.inf:
        meter.run_out()


def spent() -> float:
    """The ticks spent so far in the current allowance or task."""
    return _meter.get().spent


def each(items: Iterable[T], ticks: float) -> Iterator[T]:
    """The items, at so many ticks each. It reads a little ahead."""
    if (type(items) is list or type(items) is tuple) and len(items) <= _BATCH:
        spend(ticks * len(items))
        return iter(items)
    return _in_batches(iter(items), ticks)


def _in_batches(remaining: Iterator[T], ticks: float) -> Iterator[T]:
    while batch := list(islice(remaining, _BATCH)):
        spend(ticks * len(batch))
        yield from batch


def ordered(items: Sequence[T], key: Callable[[T], Any], ticks: float) -> list[T]:
    """Like `sorted`, but it can be interrupted. `ticks` is what one key costs."""
    if len(items) <= _SORTED_AT_ONCE:
        spend(ticks * len(items))
        return sorted(items, key=key)
    keyed = [(key(item), index) for index, item in enumerate(each(items, ticks))]
    runs = []
    for start in range(0, len(keyed), _SORTED_AT_ONCE):
        spend(_SORTED_AT_ONCE)
        runs.append(sorted(keyed[start : start + _SORTED_AT_ONCE]))
    return [items[index] for _, index in each(heapq.merge(*runs), 2)]


def allowance(ticks: float = math.inf) -> Meter:
    """Gives a `with` block ticks of its own. What it spends is then counted for the code around it too.

    With no limit, it keeps the block from being interrupted.
    """
    return Meter(ticks)


class Task(Meter, Generic[T]):
    """Work that is done a slice at a time. It runs on a stack of its own, and only during `advance`."""

    def __init__(self, job: Callable[[], T]) -> None:
        super().__init__()
        self.result: T | None = None  # None until it is done, and for good if it was cancelled
        self._job = job
        self._cancelled = False
        self._greenlet = greenlet(self._run)

    def advance(self, ticks: float) -> bool:
        """Works for about so many ticks, and returns whether it is done. It raises what the job raises."""
        before, self.limit = self.spent, self.spent + ticks
        self._greenlet.parent = greenlet.getcurrent()
        try:
            self._greenlet.switch()
        finally:
            count(self.spent - before)
        return self._greenlet.dead

    def cancel(self) -> None:
        """Interrupts the job. Go on calling `advance` while it cleans up."""
        self._cancelled = True

    def run_out(self) -> None:
        assert self._greenlet.parent is not None
        self._greenlet.parent.switch()
        if self._cancelled:
            self._cancelled = False
            raise Overrun

    def _run(self) -> None:
        _meter.set(self)
        try:
            self.result = None if self._cancelled else self._job()
        except Overrun:
            self.result = None
