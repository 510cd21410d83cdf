"""The queue of roots: by priority, then those that are bound but unsatisfied, then age.

A root is ready, busy (taken, until it is parked or released) or parked. Roots that failed alike park in one lot. A
change wakes only the first of a lot, and the others follow one by one for as long as none fails again, so that a
thousand hopeless pods cost one attempt.
"""

import heapq
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine.decisions import Verdict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.model.meta import Ref

# After waking many lots, further changes are gathered for a while, so that new roots get their turn.
PAUSE_PER_LOT = 0.001
LONGEST_PAUSE = 1.5


class Order(NamedTuple):
    negated_priority: int
    whole: bool
    since: float
    ref: Ref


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
class Lot:
    key: Hashable
    verdict: Verdict
    wakes: Change
    until: float = math.inf  # it wakes then, whatever happens
    not_before: float = 0.0  # a change wakes it no sooner
    awake: bool = False
    line: _Line = field(default_factory=_Line)


class Queue:
    def __init__(self) -> None:
        self._ready = _Line()
        self._lots: dict[Hashable, Lot] = {}
        self._lot_of: dict[Ref, Lot] = {}
        self._busy: dict[Ref, Order] = {}
        self._changes = Change.NONE
        self._paused_until = 0.0
        self._alarm = math.inf

    def __len__(self) -> int:
        return len(self._lot_of.keys() | self._ready.orders.keys())

    def waiting(self) -> list[Ref]:
        """Every root that isn't busy, in order."""
        lines = [self._ready, *(lot.line for lot in self._lots.values())]
        return [order.ref for order in sorted({order for line in lines for order in line.orders.values()})]

    def busy(self, ref: Ref) -> bool:
        return ref in self._busy

    @property
    def ready(self) -> int:
        return len(self._ready.orders)

    @property
    def alarm(self) -> float:
        """When a parked root may next wake without any further change."""
        return min(self._alarm, self._paused_until) if self._changes and self._lots else self._alarm

    def add(self, order: Order) -> None:
        if order.ref not in self._busy:
            self._unpark(order.ref)
            self._ready.add(order)

    def discard(self, ref: Ref) -> None:
        self._ready.discard(ref)
        self._unpark(ref)

    def take(self) -> Ref | None:
        order = self._ready.first()
        if order is None:
            return None
        self.discard(order.ref)
        self._busy[order.ref] = order
        return order.ref

    def release(self, ref: Ref) -> None:
        self._busy.pop(ref, None)

    def asleep(self, key: Hashable) -> Lot | None:
        """The lot of roots like this, if nothing that could help them has been seen since one failed."""
        lot = self._lots.get(key)
        return lot if lot is not None and not lot.awake else None

    def wake_by(self, lot: Lot, moment: float) -> None:
        lot.until = min(lot.until, moment)
        self._alarm = min(self._alarm, moment)

    def park(self, ref: Ref, lot: Lot) -> None:
        """A new lot replaces the one with its key, and takes over its roots."""
        old = self._lots.setdefault(lot.key, lot)
        if old is not lot:
            old.verdict, old.wakes, old.until, old.not_before = lot.verdict, lot.wakes, lot.until, lot.not_before
            old.awake = False
        old.line.add(self._busy.pop(ref))
        self._lot_of[ref] = old
        self._alarm = min(self._alarm, old.until)

    def wake(self, changes: Change, now: float) -> None:
        if not self._lots:
            self._changes, self._alarm = Change.NONE, math.inf
            return
        self._changes |= changes
        due = self._changes if now >= self._paused_until else Change.NONE
        if not due and now < self._alarm:
            return
        self._changes &= ~due
        self._alarm = math.inf
        woken = 0
        for lot in self._lots.values():
            if lot.awake:
                continue
            if lot.wakes & due:
                lot.until = min(lot.until, lot.not_before)
            if lot.until <= now:
                lot.awake = True
                woken += 1
                self._promote(lot)
            else:
                self._alarm = min(self._alarm, lot.until)
        if due and (load := woken + len(self._lots) / 100) > 16:
            self._paused_until = now + min(LONGEST_PAUSE, load * PAUSE_PER_LOT)

    def _promote(self, lot: Lot) -> None:
        if (first := lot.line.first()) is not None:
            self._ready.add(first)

    def _unpark(self, ref: Ref) -> None:
        lot = self._lot_of.pop(ref, None)
        if lot is None:
            return
        lot.line.discard(ref)
        if not lot.line.orders:
            del self._lots[lot.key]
        elif lot.awake:
            self._promote(lot)
