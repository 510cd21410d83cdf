"""The queue of roots. The policy says which line a root stands in, where in it, and which line goes next.

A root is ready, busy (taken, until it is parked or released) or parked. Roots that failed for the same reason are
parked in one waiting set. A change wakes only the first of a set, and the others follow one by one for as long as none
fails again, so that a thousand hopeless pods cost one attempt.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref

# After waking many sets, further changes are gathered for a while, so that new roots get their turn.
MANY_SETS = 16
PAUSE_PER_SET = 0.001
LONGEST_PAUSE = 1.5
# Passing over a set that stays asleep costs about this part of waking one.
SLEEPING_SET_COST = 0.01


class Order(NamedTuple):
    """A root's place in the queue. The lowest comes first."""

    key: tuple[float, ...]
    ref: Ref
    priority: int
    line: str = ""


class Park(NamedTuple):
    """Parks a root that was planned. It renews the waiting set with this key, or begins one."""

    key: Hashable
    verdict: Verdict
    wakes: Change
    until: float = math.inf  # the set wakes then, whatever happens
    not_before: float = 0.0  # a change wakes it no sooner


class Join(NamedTuple):
    """Parks a root, unplanned, in the set of an identical root that has failed."""

    key: Hashable
    until: float = math.inf


class _Line:
    """A set of roots that gives up the first in order."""

    def __init__(self) -> None:
        self.orders: dict[Ref, Order] = {}
        self._heap: list[Order] = []

    def add(self, order: Order) -> None:
        if self.orders.get(order.ref) != order:
            self.orders[order.ref] = order
            heapq.heappush(self._heap, order)

    def discard(self, ref: Ref) -> None:
        if self.orders.pop(ref, None) and len(self._heap) > 2 * len(self.orders) + 16:
            self._heap = sorted(self.orders.values())

    def first(self) -> Order | None:
        while self._heap and self.orders.get(self._heap[0].ref) != self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0] if self._heap else None


@dataclass(eq=False)
class _WaitingSet:
    terms: Park
    until: float
    awake: bool = False
    roots: _Line = field(default_factory=_Line)


class Queue:
    def __init__(self, pick: Callable[[Sequence[Order]], Order]) -> None:
        self._pick = pick
        self._lines: dict[str, _Line] = {}  # of the roots that are ready
        self._ready: dict[Ref, Order] = {}
        self._sets: dict[Hashable, _WaitingSet] = {}
        self._set_of: dict[Ref, _WaitingSet] = {}
        self._busy: dict[Ref, Order] = {}
        self._changes = Change.NONE
        self._paused_until = 0.0
        self._alarm = math.inf

    def busy(self, ref: Ref) -> bool:
        return ref in self._busy

    @property
    def ready(self) -> int:
        return len(self._ready)

    @property
    def alarm(self) -> float:
        """When a parked root may next wake without any further change."""
        return min(self._alarm, self._paused_until) if self._changes and self._sets else self._alarm

    def first_asleep(self, key: Hashable) -> Order | None:
        """The first root of a waiting set, if nothing that could help the set has happened since it was planned."""
        waiting = self._sets.get(key)
        return waiting.roots.first() if waiting is not None and not waiting.awake else None

    def add(self, order: Order) -> None:
        if order.ref not in self._busy:
            self._unpark(order.ref)
            self._make_ready(order)

    def discard(self, ref: Ref) -> None:
        self._unready(ref)
        self._unpark(ref)

    def take(self) -> Ref | None:
        if not self._ready:
            return None
        order = self._pick([head for line in self._lines.values() if (head := line.first())])
        self.discard(order.ref)
        self._busy[order.ref] = order
        return order.ref

    def release(self, ref: Ref) -> None:
        self._busy.pop(ref, None)

    def park(self, ref: Ref, how: Park | Join) -> Verdict:
        """Takes a busy root. Returns the verdict that it now shares with its set."""
        if isinstance(how, Join):
            waiting = self._sets[how.key]
            waiting.until = min(waiting.until, how.until)
        else:
            waiting = self._sets.setdefault(how.key, _WaitingSet(how, how.until))
            waiting.terms, waiting.until, waiting.awake = how, how.until, False
        waiting.roots.add(self._busy.pop(ref))
        self._set_of[ref] = waiting
        self._alarm = min(self._alarm, waiting.until)
        return waiting.terms.verdict

    def wake(self, changes: Change, now: float) -> None:
        """Readies the first root of each set whose time has come, or that one of the changes could help."""
        if not self._sets:
            self._changes, self._alarm = Change.NONE, math.inf
            return
        self._changes |= changes
        due = self._changes if now >= self._paused_until else Change.NONE
        if not due and now < self._alarm:
            return
        self._changes &= ~due
        self._alarm = math.inf
        woken = 0
        for waiting in self._sets.values():
            if waiting.awake:
                continue
            if waiting.terms.wakes & due:
                waiting.until = min(waiting.until, waiting.terms.not_before)
            if waiting.until <= now:
                waiting.awake = True
                woken += 1
                self._promote(waiting)
            else:
                self._alarm = min(self._alarm, waiting.until)
        if due and (load := woken + len(self._sets) * SLEEPING_SET_COST) > MANY_SETS:
            self._paused_until = now + min(LONGEST_PAUSE, load * PAUSE_PER_SET)

    def _make_ready(self, order: Order) -> None:
        if self._ready.get(order.ref) != order:
            self._unready(order.ref)
            self._ready[order.ref] = order
            if order.line not in self._lines:
                self._lines[order.line] = _Line()
            self._lines[order.line].add(order)

    def _unready(self, ref: Ref) -> None:
        if (order := self._ready.pop(ref, None)) is not None:
            line = self._lines[order.line]
            line.discard(ref)
            if not line.orders:
                del self._lines[order.line]

    def _promote(self, waiting: _WaitingSet) -> None:
        if (first := waiting.roots.first()) is not None:
            self._make_ready(first)

    def _unpark(self, ref: Ref) -> None:
        waiting = self._set_of.pop(ref, None)
        if waiting is None:
            return
        waiting.roots.discard(ref)
        if not waiting.roots.orders:
            del self._sets[waiting.terms.key]
        elif waiting.awake:
            self._promote(waiting)
