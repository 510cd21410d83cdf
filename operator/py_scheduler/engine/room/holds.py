"""Room that is kept for a root which can't use it yet.

A nomination keeps what victims leave against roots of equal or lower priority. A reservation keeps what comes free on
its nodes against roots that are behind it in the queue, unless their deadlines show that they will be gone in time.
Held room is in the cluster as placements of stand-in pods, and only those that bind the root being planned.
"""

import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from py_scheduler.engine.nodes.cluster import HeldPlacement, Placement
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.queue import Order
from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref


@dataclass(eq=False, kw_only=True)
class Hold:
    order: Order
    placements: list[Placement]
    since: float
    reservation: bool = False
    blockers: set[str] = field(default_factory=set)  # the UIDs of the pods that have to go first
    lapses: float = math.inf
    needed_at: float = -math.inf  # the latest deadline among the blockers

    @property
    def nodes(self) -> list[str]:
        return sorted({placement.node for placement in self.placements})

    def binds(self, root: Root, order: Order, now: float) -> bool:
        if order.ref == self.order.ref:
            return False
        if not self.reservation:
            return order.negated_priority >= self.order.negated_priority
        return order > self.order and not (
            self.needed_at > now
            and all(now + (pod.deadline_seconds or math.inf) <= self.needed_at for pod in root.pods)
        )


class Holds:
    def __init__(self, world: World) -> None:
        self._world = world
        self.by_root: dict[Ref, Hold] = {}
        self._foreign: dict[str, Hold] = {}  # by the nominated pod's UID
        self._nominations: dict[str, str] = {}
        self._in_cluster: set[Hold] = set()

    @property
    def reservations(self) -> list[Hold]:
        return sorted((hold for hold in self.by_root.values() if hold.reservation), key=lambda hold: hold.order)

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
        self.drop(hold.order.ref)
        self.by_root[hold.order.ref] = hold
        if not hold.reservation:
            self._nominations |= {placement.pod.uid: placement.node for placement in hold.placements}

    def drop(self, ref: Ref) -> None:
        """Call it outside any trial."""
        if (hold := self.by_root.pop(ref, None)) is not None:
            for placement in hold.placements:
                self._nominations.pop(placement.pod.uid, None)
            self._release(hold)

    def follow_other_schedulers(self) -> None:
        names = self._world.forest.scheduler_names
        nominated = {uid: pod for uid, pod in self._world.nominated.items() if pod.scheduler not in names}
        for uid, hold in list(self._foreign.items()):
            if uid not in nominated or nominated[uid].nominated != hold.placements[0].node:
                del self._foreign[uid]
                self._release(hold)
        for uid, pod in nominated.items():
            if uid not in self._foreign and pod.nominated:
                order = Order(-pod.priority, True, pod.created, pod.ref)
                self._foreign[uid] = Hold(order=order, placements=[Placement(pod, pod.nominated)], since=pod.created)

    def arrange(self, root: Root, now: float) -> list[Hold]:
        """Leaves in the cluster exactly the holds that bind a root, and returns them. Call it outside any trial."""
        if not (self.by_root or self._foreign or self._in_cluster):
            return []
        order, cluster = root.order, self._world.cluster
        binding = [hold for hold in (*self.by_root.values(), *self._foreign.values()) if hold.binds(root, order, now)]
        for hold in self._in_cluster.difference(binding):
            self._withdraw(hold)
        for hold in binding:
            if hold not in self._in_cluster:
                for placement in hold.placements:
                    cluster.add(HeldPlacement(replace(placement.pod, uid=_stand_in(placement)), placement.node))
        self._in_cluster = set(binding)
        return binding

    def _withdraw(self, hold: Hold) -> None:
        self._in_cluster.remove(hold)
        for placement in hold.placements:
            self._world.cluster.remove(_stand_in(placement))

    def _release(self, hold: Hold) -> None:
        """A hold has ended."""
        if hold in self._in_cluster:
            self._withdraw(hold)
        self._world.news.changes |= Change.POD_LEFT


def _stand_in(placement: Placement) -> str:
    return f"held/{placement.pod.uid}"
