"""The queue of roots. The policy says which line a root stands in, where in it, and which line goes next.

A root is ready, busy (taken, until it is parked or released) or parked. Roots that failed for the same reason are
parked in one waiting set. A set that wakes readies only its first root, and the others follow one by one for as long as
none fails again, so that a thousand hopeless pods cost one attempt.

A set that has a reason to try again is *called*, and wakes when its ration allows. So however many sets keep failing,
new roots get most of the time. Called sets wake in rounds: none has a second turn while another awaits its first.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain
from typing import NamedTuple, Protocol

from py_scheduler.engine import work
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.pace import Pace, Ration
from py_scheduler.engine.ranking import Ranking
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref

# However costly a root's last attempt was, a change to the root itself is looked at this soon.
LONGEST_REST_WHEN_CHANGED = 10.0
_CALL_TICKS = 5


class Order(NamedTuple):
    """A root's place in the queue. The lowest comes first."""

    key: tuple[float, ...]
    ref: Ref
    priority: int
    line: str = ""


class Lines(Protocol):
    """Chooses between the lines."""

    def head_changed(self, line: str) -> None: ...

    def pick(self, heads: Mapping[str, Order]) -> Order: ...


class Urgency(IntEnum):
    """Why a set is called. Each has a ration of its own, so a backlog of one kind delays no other."""

    REFRESH = 0  # its message may be out of date
    USUAL = 1
    URGENT = 2  # it is likely to fit now, or room is idle while it waits


class Park(NamedTuple):
    """Parks a root that was planned. It renews the waiting set with this key, or begins one."""

    key: Hashable
    verdict: Verdict
    wakes: Change  # any such change calls the set, wherever it happens
    until: float = math.inf  # the set is called then, whatever happens
    urgency: Urgency = Urgency.USUAL  # of those two calls
    awaits_reservation: bool = False  # it would reserve room, if other roots did not have all the reservations


class Join(NamedTuple):
    """Parks a root, unplanned, in the set of an identical root that has failed."""

    key: Hashable
    until: float = math.inf


@dataclass(eq=False, slots=True)
class _WaitingSet:
    terms: Park
    cost: float = 0  # the ticks that its last attempt took
    not_before: float = 0.0  # it rests until then
    round: int = 0  # in which it last woke
    called: Urgency | None = None  # stays set while it rests, and once it is awake
    awake: bool = False
    prepaid: float = 0
    roots: Ranking[Ref] = field(default_factory=Ranking)


@dataclass(slots=True)
class _Calls:
    ration: Ration
    sets: Ranking[_WaitingSet] = field(default_factory=Ranking)
    round: int = 0


class _Turn(NamedTuple):
    order: Order
    urgency: Urgency | None = None  # if the root had been parked
    round: int = 0
    left: _WaitingSet | None = None  # the set that it was taken from


class Queue:
    def __init__(self, policy: Lines, pace: Pace, gone: Callable[[Hashable], None]) -> None:
        """`gone` hears the key of each waiting set that ends."""
        self._policy = policy
        self._pace = pace
        self._gone = gone
        self._lines: dict[str, Ranking[Ref]] = {}  # of the roots that are ready
        self._heads: dict[str, Order] = {}
        self._ready: dict[Ref, Order] = {}
        self._busy: dict[Ref, _Turn] = {}
        self._sets: dict[Hashable, _WaitingSet] = {}
        self._set_of: dict[Ref, _WaitingSet] = {}
        self._listening: defaultdict[Change, dict[_WaitingSet, None]] = defaultdict(dict)  # by their `wakes`
        self._heard: list[dict[_WaitingSet, None]] = []  # have heard of a change, and are yet to be called
        self._timers: Ranking[_WaitingSet] = Ranking()
        self._awaiting_reservation: Ranking[_WaitingSet] = Ranking()
        self._reservation_is_free = False
        self._offered: _WaitingSet | None = None  # the set that was last called to take it
        retries, refreshes = (pace.retry_share, pace.retry_burst), (pace.refresh_share, pace.refresh_burst)
        self._calls = [_Calls(Ration(*(retries if urgency else refreshes))) for urgency in Urgency]

    # Reads.

    def busy(self, ref: Ref) -> bool:
        return ref in self._busy

    @property
    def ready(self) -> int:
        return len(self._ready)

    @property
    def any_parked(self) -> bool:
        return bool(self._sets)

    @property
    def alarm(self) -> float:
        """When a parked root may next wake without any further change."""
        times = [calls.ration.clear_at for calls in self._calls if calls.sets]
        return max(0.0, min([*times, self._timers.lowest if self._timers else math.inf]))

    def orders(self) -> Iterator[Order]:
        """Of every root as of this call, in no order."""
        unparked = self._ready | {ref: turn.order for ref, turn in self._busy.items()}
        parked = [waiting.roots.ranks() for waiting in self._sets.values()]
        return chain(unparked.values(), (order for some in parked for order in some if order.ref not in unparked))

    def first_asleep(self, key: Hashable) -> Order | None:
        """The first root of a waiting set that has not woken. A root that joins it has its turn when the set does."""
        waiting = self._sets.get(key)
        return waiting.roots.lowest if waiting is not None and not waiting.awake else None

    def is_due(self, ref: Ref) -> bool:
        """Whether a parked root's set has been called, and no longer rests."""
        waiting = self._set_of.get(ref)
        return waiting is not None and waiting.called is not None and waiting not in self._timers

    def refresh_possible_at(self) -> float:
        """When a set that is called for a refresh would wake."""
        calls = self._calls[Urgency.REFRESH]
        return math.inf if calls.sets else calls.ration.clear_at

    # Roots.

    def add(self, order: Order) -> None:
        if order.ref not in self._busy:
            self._unpark(order.ref)
            self._make_ready(order)

    def postpone(self, ref: Ref, now: float) -> bool:
        """For a root that has changed. If it is resting after a costly attempt, it is called when the rest ends."""
        waiting = self._set_of.get(ref)
        if waiting is None or waiting.not_before <= now or len(waiting.roots) > 1:
            return False
        waiting.not_before = min(waiting.not_before, now + LONGEST_REST_WHEN_CHANGED)
        self._call(waiting, Urgency.URGENT, now)
        return True

    def discard(self, ref: Ref) -> None:
        self._unready(ref)
        self._unpark(ref)

    def take(self) -> Ref | None:
        if not self._ready:
            return None
        order = self._policy.pick(self._heads)
        if (waiting := self._set_of.get(order.ref)) is None:
            self._busy[order.ref] = _Turn(order)
        else:
            self._busy[order.ref] = _Turn(order, waiting.called, waiting.round, waiting)
            self._refund(waiting)
        self.discard(order.ref)
        return order.ref

    def take_back(self, order: Order) -> None:
        """Makes a root busy, wherever it was."""
        self.discard(order.ref)
        self._busy.setdefault(order.ref, _Turn(order))

    def hold_followers(self, ref: Ref) -> None:
        """The rest of a busy root's waiting set would fare as it did, so they wait until it is released."""
        if (waiting := self._busy[ref].left) and waiting.awake and waiting.roots:
            self._unready(waiting.roots.first)

    def release(self, ref: Ref) -> None:
        turn = self._busy.pop(ref, None)
        if turn and (waiting := turn.left) and waiting.awake and waiting.roots:
            self._make_ready(waiting.roots.lowest)

    def park(self, order: Order, how: Park | Join, cost: float, now: float) -> Verdict:
        """Takes a busy root, and the ticks that its attempt took. Returns the verdict that it now shares."""
        turn = self._busy.pop(order.ref)
        if turn.urgency is not None:
            self._calls[turn.urgency].ration.charge(min(cost, self._pace.attempt), now)
        if isinstance(how, Join):
            waiting = self._sets[how.key]
        else:
            waiting = self._sets.setdefault(how.key, _WaitingSet(how))
            self._end_turn(waiting)
            if waiting.awake and waiting.roots:  # the next root was readied in the hope that this one would fit
                self._unready(waiting.roots.first)
            waiting.terms, waiting.called, waiting.awake = how, None, False
            waiting.cost, waiting.not_before = min(cost, self._pace.attempt), now + self._pace.rest(cost)
            waiting.round = max(waiting.round, turn.round)
            self._listening[how.wakes][waiting] = None
            self._reservation_is_free &= not how.awaits_reservation
        waiting.roots.put(order.ref, order)
        self._set_of[order.ref] = waiting
        if waiting.called is None:
            if how.until < (self._timers.rank(waiting) if waiting in self._timers else math.inf):
                self._timers.put(waiting, how.until)
            if waiting.terms.awaits_reservation:
                self._awaiting_reservation.put(waiting, waiting.roots.lowest)
        return waiting.terms.verdict

    # Waiting sets.

    def hear(self, changes: Change, *, reservation_ended: bool) -> None:
        """Notes which sets the changes could help. `call_due` calls them."""
        self._reservation_is_free |= reservation_ended
        for wakes in [wakes for wakes in self._listening if wakes & changes]:
            self._heard.append(self._listening.pop(wakes))

    def call(self, key: Hashable, urgency: Urgency, now: float) -> Ref | None:
        """Returns the first root of the set, if there is such a set."""
        if (waiting := self._sets.get(key)) is None:
            return None
        self._call(waiting, urgency, now)
        return waiting.roots.first

    def call_due(self, now: float) -> None:
        """Calls the sets that have heard of a change, or whose time has come. It may be interrupted."""
        while self._heard:
            while self._heard[-1]:
                work.spend(_CALL_TICKS)
                waiting, _ = self._heard[-1].popitem()
                self._call(waiting, waiting.terms.urgency, now)
            self._heard.pop()
        while self._timers and self._timers.lowest <= now:
            work.spend(_CALL_TICKS)
            waiting = self._timers.first
            self._call(waiting, waiting.terms.urgency, now)
        # A free reservation is offered to one set at a time, until one finds that they are all taken again.
        if self._reservation_is_free and self._offered is None:
            if self._awaiting_reservation:
                self._offered = self._awaiting_reservation.first
                self._call(self._offered, Urgency.URGENT, now)
            else:
                self._reservation_is_free = False

    def wake(self, now: float) -> None:
        """Readies the first root of as many called sets as the rations allow."""
        for calls in self._calls:
            while calls.sets and calls.ration.clear_at <= now:
                work.count(_CALL_TICKS)
                waiting = calls.sets.first
                calls.round = waiting.round = calls.sets.lowest[0]
                calls.sets.discard(waiting)
                # Paid in advance, so that a burst readies only as many as it can pay for.
                calls.ration.charge(waiting.cost, now)
                waiting.awake, waiting.prepaid = True, waiting.cost
                self._make_ready(waiting.roots.lowest)

    def _call(self, waiting: _WaitingSet, urgency: Urgency, now: float) -> None:
        if waiting.awake:
            return
        self._unlist(waiting)
        waiting.called = urgency = max(urgency, waiting.called or Urgency.REFRESH)
        if waiting.not_before > now:
            self._timers.put(waiting, waiting.not_before)
        else:
            calls = self._calls[urgency]
            turn = calls.round + (waiting.round >= calls.round)
            calls.sets.put(waiting, (turn, waiting.roots.lowest))

    def _unlist(self, waiting: _WaitingSet) -> None:
        if (listening := self._listening.get(waiting.terms.wakes)) is not None:
            listening.pop(waiting, None)
            if not listening:
                del self._listening[waiting.terms.wakes]
        for heard in self._heard:
            heard.pop(waiting, None)
        self._timers.discard(waiting)
        self._awaiting_reservation.discard(waiting)
        if waiting.called is not None:
            self._calls[waiting.called].sets.discard(waiting)

    def _end_turn(self, waiting: _WaitingSet) -> None:
        """The set has failed again, or is empty. So a reservation that it was offered can go to the next."""
        self._refund(waiting)
        self._unlist(waiting)
        if self._offered is waiting:
            self._offered = None

    def _refund(self, waiting: _WaitingSet) -> None:
        """Only an attempt that fails is charged, once it has."""
        if waiting.prepaid and waiting.called is not None:
            self._calls[waiting.called].ration.refund(waiting.prepaid)
            waiting.prepaid = 0

    def _make_ready(self, order: Order) -> None:
        if self._ready.get(order.ref) != order:
            self._unready(order.ref)
            self._ready[order.ref] = order
            if order.line not in self._lines:
                self._lines[order.line] = Ranking()
            # A flat tuple sorts as the order does, and is quicker to compare.
            self._lines[order.line].put(order.ref, (*order.key, *order.ref))
            self._note_head(order.line)

    def _unready(self, ref: Ref) -> None:
        if (order := self._ready.pop(ref, None)) is not None:
            self._lines[order.line].discard(ref)
            self._note_head(order.line)

    def _note_head(self, line: str) -> None:
        if roots := self._lines[line]:
            self._heads[line] = self._ready[roots.first]
        else:
            del self._lines[line], self._heads[line]
        self._policy.head_changed(line)

    def _unpark(self, ref: Ref) -> None:
        waiting = self._set_of.pop(ref, None)
        if waiting is None:
            return
        waiting.roots.discard(ref)
        if not waiting.roots:
            self._end_turn(waiting)
            del self._sets[waiting.terms.key]
            self._gone(waiting.terms.key)
        elif waiting.awake:
            self._make_ready(waiting.roots.lowest)
