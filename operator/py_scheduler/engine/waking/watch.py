"""Calls the waiting sets that the news could help: by the room that came free, and by the pods that came or went."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.census import match_ticks, matches
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.queue import Order, Queue, Urgency
from py_scheduler.engine.room.backfill import Traits
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.waking.awaited import Awaited, Evictable, RoomWanted, usable_nodes
from py_scheduler.engine.waking.slots import Slots
from py_scheduler.engine.waking.table import Table
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.nodes import NEW_SECONDS, Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import PodMatch

# Sets are called one at a time, since the first may take all the room. While they keep fitting, ever more go at once.
MOST_AT_ONCE = 256
MOST_COLLECTORS = 16


class Access(NamedTuple):
    """How a set stands with the reservations."""

    traits: Traits
    behind: bool  # one of them keeps it out
    admitted_by: frozenset[Ref]  # these let it in


class _Outlook(NamedTuple):
    """Sets that agree in this see the same room."""

    line: str
    priority: int
    evictable: Evictable | None
    behind_a_reservation: bool
    admitted_by: frozenset[Ref]
    resources: tuple[str, ...]


@dataclass
class _New:
    outlook: _Outlook
    order: Order
    stay: float
    room: RoomWanted
    stale: bool


@dataclass
class _Waiters:
    table: Table
    called: list[Ref] = field(default_factory=list)  # the first root of each set that was called last
    heard: bool = False  # there has been news since
    changed_slots: set[int] = field(default_factory=set)  # whose nodes the table has yet to forget
    refresh_at: float = math.inf  # never later than the table's stalest


class _Selectors:
    """The sets that wait for a pod to come, or for one to go."""

    def __init__(self, world: World) -> None:
        self._cluster = world.cluster
        self._index: BySelector[PodMatch] = BySelector()
        self._keys: dict[PodMatch, dict[Hashable, None]] = {}
        self._matches: dict[Hashable, frozenset[PodMatch]] = {}
        self._pods: list[Pod] = []

    def __bool__(self) -> bool:
        return bool(self._keys or self._pods)

    def add(self, key: Hashable, wanted: frozenset[PodMatch]) -> None:
        if wanted:
            self._matches[key] = wanted
        for match in wanted:
            if match not in self._keys:
                self._keys[match] = {}
                self._index.add(match, match)
            self._keys[match][key] = None

    def remove(self, key: Hashable) -> None:
        for match in self._matches.pop(key, ()):
            del self._keys[match][key]
            if not self._keys[match]:
                del self._keys[match]
                self._index.remove(match)

    def hear(self, pods: list[Pod]) -> None:
        if self._keys:
            self._pods += pods
        else:
            self._pods.clear()

    def call(self, queue: Queue, now: float) -> None:
        while self._pods:
            pod = self._pods[-1]
            candidates = self._index.candidates(pod)
            found = [match for match in candidates if matches(match, pod, self._cluster)]
            for key in {key: None for match in found for key in self._keys[match]}:
                self.remove(key)
                queue.call(key, Urgency.USUAL, now)
                work.spend(10)
            self._pods.pop()
            work.spend(2 + sum(map(match_ticks, candidates)))


class _Backfillers:
    """The sets that a reservation may come to let in, by their traits."""

    def __init__(self) -> None:
        self._keys: dict[Hashable, dict[Hashable, None]] = {}
        self._traits: dict[Hashable, Traits] = {}
        self._due: dict[Hashable, None] = {}

    def add(self, key: Hashable, traits: Traits) -> None:
        if traits:
            self._traits[key] = traits
        for trait in traits:
            self._keys.setdefault(trait, {})[key] = None

    def remove(self, key: Hashable) -> None:
        self._due.pop(key, None)
        for trait in self._traits.pop(key, ()):
            del self._keys[trait][key]
            if not self._keys[trait]:
                del self._keys[trait]

    def hear(self, admitted: Set[Hashable]) -> None:
        for trait in self._keys.keys() & admitted:
            self._due |= self._keys[trait]

    def call(self, queue: Queue, now: float) -> None:
        while self._due:
            queue.call(self._due.popitem()[0], Urgency.USUAL, now)
            work.spend(10)


class _Collectors:
    """The gangs that a new node could help in part. The first few are called, to keep it for themselves."""

    def __init__(self) -> None:
        self.waiting: dict[Hashable, tuple[Order, dict[str, int]]] = {}
        self.joined: dict[str, Node] = {}

    def call(self, queue: Queue, now: float) -> None:
        if not self.joined:
            return
        most: Counter[str] = Counter()
        while self.joined:
            most |= Counter(self.joined.popitem()[1].allocatable)
        work.count(len(self.waiting))
        served = (
            (order, key)
            for key, (order, requests) in self.waiting.items()
            if all(most[name] >= amount for name, amount in requests.items())
        )
        for _, key in heapq.nsmallest(MOST_COLLECTORS, served, itemgetter(0)):
            queue.call(key, Urgency.URGENT, now)


class Watch:
    def __init__(self, world: World, holds: Holds) -> None:
        self._world = world
        self._holds = holds
        self._slots = Slots()
        self._new: dict[Hashable, _New] = {}  # yet to be put in a table
        self._waiters: dict[_Outlook, _Waiters] = {}
        self._outlook_of: dict[Hashable, _Outlook] = {}
        self._active: dict[_Outlook, None] = {}  # those with sets that are yet to be judged by some news
        self._arrivals = _Selectors(world)
        self._departures = _Selectors(world)
        self._backfillers = _Backfillers()
        self._collectors = _Collectors()

    @property
    def refresh_at(self) -> float:
        """When some set's message is due to be brought up to date."""
        return min((waiters.refresh_at for waiters in self._waiters.values()), default=math.inf)

    def add(self, key: Hashable, order: Order, stay: float, awaited: Awaited, access: Access, *, stale: bool) -> None:
        """`stale` if the cluster has changed since its attempt began."""
        self.remove(key)
        self._arrivals.add(key, awaited.arrivals)
        self._departures.add(key, awaited.departures)
        if awaited.room or awaited.changes & Change.POD_LEFT or awaited.departures:
            self._backfillers.add(key, access.traits)
        if room := awaited.room:
            if room.places > 1:
                self._collectors.waiting[key] = order, room.requests
            resources = tuple(sorted(room.requests))
            outlook = _Outlook(order.line, order.priority, room.evictable, access.behind, access.admitted_by, resources)
            self._new[key] = _New(outlook, order, stay, room, stale)

    def join(self, key: Hashable, order: Order, stay: float) -> None:
        if new := self._new.get(key):
            new.order, new.stay = min(new.order, order), min(new.stay, stay)
        elif outlook := self._outlook_of.get(key):
            self._waiters[outlook].table.join(key, order, stay)

    def remove(self, key: Hashable) -> None:
        self._arrivals.remove(key)
        self._departures.remove(key)
        self._backfillers.remove(key)
        self._collectors.waiting.pop(key, None)
        self._new.pop(key, None)
        if outlook := self._outlook_of.pop(key, None):
            table = self._waiters[outlook].table
            table.remove(key)
            if not table:
                del self._waiters[outlook]
                self._active.pop(outlook, None)

    def admit(self, traits: Set[Hashable]) -> None:
        """Reservations have begun to let in roots with these traits."""
        if traits:
            self._backfillers.hear(traits)

    def hear(self, news: News, now: float) -> None:
        """Only takes notes, and leaves the work to `call`."""
        for node in filter(None, map(self._world.cluster.nodes.get, news.nodes if self._collectors.waiting else ())):
            if node.created and now < node.created + NEW_SECONDS:
                self._collectors.joined[node.name] = node
        self._arrivals.hear(news.arrived)
        self._departures.hear(news.departed)
        changed = self._slots.renew(news.nodes, self._world.cluster.nodes) if news.nodes else set()
        if not (self._waiters or self._new) or not news.changes & (Change.POD_LEFT | Change.NODE):
            return
        for new in self._new.values():
            new.stale = True
        freed = self._slots.of(news.freed) | changed
        for outlook, waiters in self._waiters.items():
            waiters.table.hear(freed, far=news.far)
            waiters.changed_slots |= changed
            waiters.heard = True
            self._active[outlook] = None
        work.count(20 * len(self._waiters))

    def call(self, queue: Queue, now: float) -> None:
        """It may be interrupted, and then goes on from there."""
        self._backfillers.call(queue, now)
        self._collectors.call(queue, now)
        if not (self._new or self._waiters or self._arrivals or self._departures):
            return
        with work.allowance():
            layout = self._world.cluster.layout
        self._arrivals.call(queue, now)
        self._departures.call(queue, now)
        while self._new:
            self._file(next(iter(self._new)), layout, now)
        for outlook in list(self._active):
            waiters = self._waiters[outlook]
            if waiters.heard or not any(map(queue.is_due, waiters.called)):
                self._call_helped(outlook, waiters, layout, queue, now)
                work.spend(0)
        if self._waiters and self.refresh_at <= now and queue.refresh_possible_at() <= now:
            waiters = min(self._waiters.values(), key=lambda waiters: waiters.refresh_at)
            waiters.refresh_at, key = waiters.table.stalest()
            if waiters.refresh_at <= now:
                waiters.table.refreshing(key)
                queue.call(key, Urgency.REFRESH, now)

    def _file(self, key: Hashable, layout: Layout, now: float) -> None:
        new = self._new[key]
        waiters = self._waiters.get(new.outlook) or _Waiters(Table(new.outlook.resources))
        table = waiters.table
        # A table that is behind serves as well, since the new row will be corrected along with the others.
        if not table or waiters.changed_slots:
            first = min(new.order, table.first) if table else new.order
            self._follow(new.outlook, waiters, first, min(new.stay, table.shortest_stay) if table else new.stay, now)
        refused = self._slots.by_position(layout)[~new.room.allowed] if new.room.layout is layout else np.zeros(0, int)
        table.add(key, new.order, new.stay, new.room, refused, stale=new.stale)
        self._waiters[new.outlook], self._outlook_of[key] = waiters, new.outlook
        if new.stale:
            waiters.heard, self._active[new.outlook] = True, None
        del self._new[key]
        work.spend(0)

    def _follow(self, outlook: _Outlook, waiters: _Waiters, first: Order, stay: float, now: float) -> None:
        """Shows a table the most room that any of its sets may use: that of the first, if it stayed the shortest."""
        while waiters.changed_slots:
            waiters.table.forget_node(waiters.changed_slots.pop())
            work.spend(0)
        self._holds.arrange_for(first, now + stay, outlook.admitted_by)
        nodes = usable_nodes(self._world.cluster, outlook.evictable)
        free = np.zeros((len(self._slots), len(outlook.resources)))
        slots = self._slots.by_position(nodes.layout)
        with work.allowance():
            for column, resource in enumerate(outlook.resources):
                free[slots, column] = np.maximum(nodes.free(resource), 0)
        waiters.table.follow(free)

    def _call_helped(self, outlook: _Outlook, waiters: _Waiters, layout: Layout, queue: Queue, now: float) -> None:
        table = waiters.table
        self._follow(outlook, waiters, table.first, table.shortest_stay, now)
        most = 1 if waiters.heard else min(MOST_AT_ONCE, max(1, 2 * len(waiters.called)))
        with work.allowance():
            keys = table.helped(most, lambda label: self._slots.spread(layout, layout.domains(label).ids), now)
        waiters.refresh_at, waiters.heard = table.stalest()[0], False
        waiters.called = list(filter(None, (queue.call(key, Urgency.URGENT, now) for key in keys)))
        del self._active[outlook]
        if len(keys) == most:
            self._active[outlook] = None  # at the back, so that every table gets its turn
        for key in keys:
            self.remove(key)
