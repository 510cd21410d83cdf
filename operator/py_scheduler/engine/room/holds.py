"""Room that is kept for a root which can't use it yet.

A nomination keeps what victims leave against the roots that don't outrank it. A reservation keeps what comes free on
its nodes against roots that are behind it in the queue, apart from those that may backfill (`backfill.py`).
The room of a gang's vacancies is kept like a nomination, but not against that gang's own pods.
All keep the grants of their placements too, such as volumes.

A hold takes effect as stand-in pods in the cluster. `arrange` puts in those that apply to the root being planned.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Order
from py_scheduler.engine.room.backfill import Backfill, Traits, traits_of
from py_scheduler.engine.room.stand_ins import StandIns
from py_scheduler.engine.room.stays import longest_stay
from py_scheduler.engine.roots import Root
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref

NO_BACKFILL = Backfill()


class Kept(Enum):
    """What a hold keeps for its root."""

    ROOM = auto()  # for the whole of a plan, or for vacancies
    QUOTA = auto()  # what comes free under a limit
    NEW_NODES = auto()  # room for some of a gang's pods, on nodes that have just joined


@dataclass(frozen=True, eq=False, kw_only=True)
class Hold:
    keeps: ClassVar[Kept] = Kept.ROOM

    order: Order  # of the root that it is for
    placements: list[Placement]
    since: float
    reservation: bool = False
    blockers: frozenset[str] = frozenset()  # the UIDs of the pods that have to go first
    latecomers: frozenset[str] = frozenset()  # those blockers of a reservation whose going is no progress
    declined: object = None  # for a reservation: the free room that was last found to spare it no blocker
    lapses: float = math.inf
    backfill: Backfill = NO_BACKFILL
    home: Ref | None = None  # of the root
    mending: bool = False  # a reservation for a gang that was whole, which doesn't count toward `maxReservations`
    partial: bool = False  # it is for vacancies, and has no room yet for some of them
    moved: bool = False  # for the replacement of a moved pod; `order` is that of the root which had it moved

    @property
    def vacant(self) -> bool:
        return self.home == self.order.ref

    @property
    def nodes(self) -> list[str]:
        return sorted({placement.node for placement in self.placements})


def placements_by_root(holds: Iterable[Hold]) -> dict[Ref, list[Placement]]:
    return {hold.order.ref: hold.placements for hold in holds}


class Holds:
    """Change them outside any trial."""

    def __init__(self, world: World, policy: Policy) -> None:
        self._world = world
        self._policy = policy
        self.by_root: dict[Ref, Hold] = {}
        self._foreign: dict[str, Hold] = {}  # other schedulers' nominations, by the pod's UID
        self._places: dict[Ref, Hold] = {}  # for replacements that don't exist yet, by the moved pod
        self._nominations: dict[str, str] = {}
        self._by_node: dict[str, set[Ref]] = {}  # the roots with a nomination or vacancies there
        self.in_doubt: set[Ref] = set()  # those of them whose nodes have changed since they were last checked
        self.disturbed: set[Ref] = set()  # those that are yet to be called for that; whoever calls them empties it
        self._reserved: dict[Ref, frozenset[str]] = {}  # the nodes of each reservation
        self._stand_ins = StandIns(world.cluster, "held")
        self.untidy = False  # a hold has ended, and its stand-ins may still be in the cluster

    @property
    def reservations(self) -> list[Hold]:
        return sorted((hold for hold in self.by_root.values() if hold.reservation), key=lambda hold: hold.order)

    @property
    def vacant(self) -> list[Hold]:
        return [hold for hold in self.by_root.values() if hold.vacant]

    def outranked_by(self, order: Order) -> list[Hold]:
        """Apart from reservations."""
        if not (self._by_node or self._places):
            return []
        holds = (*self.by_root.values(), *self._places.values())
        found = [hold for hold in holds if not hold.reservation and self._may_take(order, hold)]
        work.count(len(holds) / 3 + sum(len(hold.placements) for hold in found) / 10)
        return found

    def nomination(self, uid: str) -> str | None:
        return self._nominations.get(uid)

    def domain(self, holds: list[Hold], group: Ref, key: str) -> str | None:
        """Where the nominations among `holds` put a group's pods. To go elsewhere would waste their evictions."""
        forest, nodes = self._world.forest, self._world.cluster.nodes
        for hold in holds:
            if not hold.reservation:
                pod, node, _ = hold.placements[0]
                leaf = forest.leaf_of.get(pod.uid)
                if leaf and node in nodes and any(above.ref == group for above in forest.lineage(leaf)):
                    return nodes[node].labels.get(key)
        return None

    def put(self, hold: Hold) -> None:
        """A hold with the very same list of placements continues the one before it, so no room comes free."""
        ref = hold.order.ref
        old = self.by_root.get(ref)
        if old is None or old.placements is not hold.placements or old.reservation != hold.reservation:
            self.drop(ref)
            if hold.reservation:
                self._reserved[ref] = frozenset(hold.nodes)
            else:
                self._index(hold)
            if not (hold.reservation or hold.vacant):
                self._nominations |= {placement.pod.uid: placement.node for placement in hold.placements}
        if (
            hold.home
            and not hold.vacant
            and (old is None or (old.placements, old.home) != (hold.placements, hold.home))
        ):
            self._world.homes.reheld.add(hold.home)
        if old is not None and hold.partial and not old.partial:
            self._world.news.room_freed(hold.nodes, far=False)
        before = old.backfill if old else NO_BACKFILL
        self._world.news.admitted |= hold.backfill.admitted - before.admitted
        if old is not None and hold.backfill.deadline > before.deadline:
            self._world.news.room_freed(hold.nodes, far=True)
        self.by_root[ref] = hold

    def disturb(self, nodes: Iterable[str]) -> None:
        """These nodes have changed, or pods have come to them."""
        for node in nodes if self.by_root else ():
            self.disturbed.update(ref for ref, reserved in self._reserved.items() if node in reserved)
            self.in_doubt.update(roots := self._by_node.get(node, ()))
            self.disturbed.update(roots)

    def _index(self, hold: Hold) -> None:
        for node in hold.nodes:
            roots = self._by_node.setdefault(node, set())
            outranked = [ref for ref in roots if self._policy.outranks(hold.order, self.by_root[ref].order)]
            self.in_doubt.update(outranked)
            self.disturbed.update(outranked)
            roots.add(hold.order.ref)

    def drop(self, ref: Ref) -> None:
        if (hold := self.by_root.pop(ref, None)) is not None:
            for placement in hold.placements:
                self._nominations.pop(placement.pod.uid, None)
            for node in () if hold.reservation else hold.nodes:
                self._by_node[node].remove(ref)
                if not self._by_node[node]:
                    del self._by_node[node]
            self.in_doubt.discard(ref)
            self._reserved.pop(ref, None)
            if hold.home and not hold.vacant:
                self._world.homes.reheld.add(hold.home)
            self._release(hold)

    def put_place(self, hold: Hold) -> None:
        self._places[hold.order.ref] = hold

    def drop_place(self, hold: Hold) -> None:
        if self._places.get(hold.order.ref) is hold:
            self._release(self._places.pop(hold.order.ref))

    def follow_other_schedulers(self) -> None:
        names = self._world.forest.scheduler_names
        nominated = {uid: pod for uid, pod in self._world.nominated.items() if pod.scheduler not in names}
        for uid, hold in list(self._foreign.items()):
            if uid not in nominated or nominated[uid].nominated != hold.placements[0].node:
                del self._foreign[uid]
                self._release(hold)
        for uid, pod in nominated.items():
            if uid not in self._foreign and pod.nominated:
                order = self._policy.order(Root(pod.ref, [pod]))
                self._foreign[uid] = Hold(order=order, placements=[Placement(pod, pod.nominated)], since=pod.created)

    def admitting(self, traits: Traits) -> frozenset[Ref]:
        """The roots whose reservations let in a root with these traits."""
        work.count(len(self._reserved))
        return frozenset(ref for ref in self._reserved if not traits.isdisjoint(self.by_root[ref].backfill.admitted))

    def against(self, root: Root, now: float) -> list[Hold]:
        """The holds that keep a root out."""
        admitting = self.admitting(traits_of(root)) if self._reserved else ()
        stay = longest_stay(root.pods, self._world, now)
        return self._against(self._policy.order(root), now + stay, admitting, root.home)

    def arrange(self, root: Root, now: float) -> list[Hold]:
        """Leaves in the cluster exactly the holds that keep a root out, and returns them."""
        if not (self.by_root or self._foreign or self._places or self._stand_ins):
            return []
        against = self.against(root, now)
        self._stand_ins.arrange(placements_by_root(against))
        return against

    def arrange_for(self, order: Order, leaves: float, admitting: Collection[Ref]) -> None:
        """Like `arrange`, for a root that would be gone by the time `leaves`."""
        self._stand_ins.arrange(placements_by_root(self._against(order, leaves, admitting, None)))

    def take_out(self) -> None:
        """Leaves no hold in the cluster."""
        self._stand_ins.keep_only({})

    def tidy(self) -> None:
        """Takes the stand-ins of holds that have ended out of the cluster."""
        if self.untidy:
            self._stand_ins.keep_only(placements_by_root(self._every()))
            self.untidy = False

    def _every(self) -> tuple[Hold, ...]:
        return *self.by_root.values(), *self._foreign.values(), *self._places.values()

    def _against(self, order: Order, leaves: float, admitting: Collection[Ref], home: Home | None) -> list[Hold]:
        work.count(len(self.by_root) + len(self._places))
        if (own := self.by_root.get(order.ref)) and own.moved:
            order = own.order
        if own and own.blockers and not own.reservation and self._reserved:
            admitting = {*admitting, *self._reserved_over(own)}
        others = (hold for hold in self._every() if not (hold.reservation and hold.order.ref in admitting))
        return [hold for hold in others if self._keeps_out(hold, order, leaves, home)]

    def _reserved_over(self, nomination: Hold) -> Iterator[Ref]:
        """Reservations on its nodes yield to a nomination that they don't outrank, or its victims would go in vain."""
        nodes = set(nomination.nodes)
        for hold in self.reservations:
            work.count((len(nodes) + len(hold.placements)) / 5)
            if not (self._policy.outranks(hold.order, nomination.order) or nodes.isdisjoint(hold.nodes)):
                yield hold.order.ref

    def _keeps_out(self, hold: Hold, order: Order, leaves: float, home: Home | None) -> bool:
        if order.ref == hold.order.ref:
            return False
        if home is not None and hold.home == home.ref and (hold.vacant or order.ref == home.ref):
            return not hold.vacant
        # Two gangs could each collect a part of what they lack, and wait for ever. One that can be mended goes first.
        if hold.partial and home is not None and home.held and order.ref != home.ref:
            return self._policy.outranks(hold.order, order)
        if not hold.reservation:
            return not self._may_take(order, hold)
        return leaves > hold.backfill.deadline and self._policy.is_behind(order, hold.order)

    def _may_take(self, order: Order, hold: Hold) -> bool:
        policy = self._policy
        return policy.outranks(order, hold.order) or (
            hold.vacant and policy.takes_back(order, hold.order, hold.placements)
        )

    def _release(self, hold: Hold) -> None:
        """A hold has ended."""
        self.untidy = True
        self._world.news.room_freed(hold.nodes, far=True)
        self._world.news.reservation_ended |= hold.reservation
