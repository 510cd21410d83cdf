"""Lets a root that has waited long collect the room that comes free on one set of nodes.

The nodes are those that will be free soonest as far as we can tell: by deadline where pods have one, and otherwise by
age, since work that has run for long tends to run for long yet. The set is kept for as long as it could serve. A
reservation from which no pod leaves for a long time lapses, and its root waits before it reserves again.
Nobody waits for services that it lapsed behind during that pause, or roots would take turns at holding a node.
"""

import math
from collections.abc import Collection, Sequence

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.occupancy import PodClass, PodClasses, permanent
from py_scheduler.engine.room.units import Unit
from py_scheduler.engine.room.victims import overdue
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.troubles import Trouble, doubled
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import GangSettings

HOUR = 3600.0
SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet")
NEVER = 365 * 24 * HOUR
# A reservation's patience, as multiples of reserveAfterSeconds, and its limit.
LEAST_PATIENCE = 5
MOST_PATIENCE = 24 * HOUR


def ends(pod: Pod) -> float | None:
    """When a pod is sure to have been told to stop."""
    if pod.deleted is not None:
        return pod.deleted
    return None if pod.deadline_seconds is None or pod.started is None else pod.started + pod.deadline_seconds


def expected_stay(pod: Pod, now: float) -> float:
    if (end := ends(pod)) is not None:
        return max(0.0, end - now)
    if pod.owner is not None and pod.owner.kind in SERVICES:
        return NEVER
    return HOUR + now - (pod.created if pod.started is None else pod.started)


class Finishers:
    """The pods that a root could wait out. The members of a gang are taken to end together."""

    def __init__(self, root: Root, world: World, now: float, staying: Collection[str] = ()) -> None:
        self._world = world
        self._now = now
        own = root.subtree.bound() if root.subtree and root.ref.kind != "Pod" else ()
        self._staying = {*staying, *(pod.uid for pod in own)}
        self._units: dict[str | Ref, Unit] = {}
        present = world.cluster.index(PodClasses).present
        self.tiers: Sequence[tuple[float, Sequence[PodClass]]] = [(-math.inf, present)] if present else []

    def unit(self, placement: Placement) -> Unit | None:
        pod = placement.pod
        if placement.held or not pod.uses_node or not self._may_end(pod):
            return None
        forest = self._world.forest
        leaf = forest.leaf_of.get(pod.uid)
        together = leaf is not None and pod.uid in forest.members[leaf].bound and (g := forest.group(leaf)) and g.gang
        key = leaf if leaf and together else pod.uid
        if key not in self._units:
            pods = list(filter(self._may_end, forest.members[key].bound.values())) if isinstance(key, Ref) else [pod]
            stay = max(expected_stay(member, self._now) for member in pods)
            self._units[key] = Unit(list(map(self._world.placement, pods)), stay, 1)
        return self._units[key]

    def _may_end(self, pod: Pod) -> bool:
        return not (permanent(pod) or pod.uid in self._staying or overdue(pod, self._now))


class Reservation:
    def __init__(self, world: World, holds: Holds, settings: GangSettings) -> None:
        self._world = world
        self._holds = holds
        self._settings = settings
        self._stubborn: dict[str, float] = {}  # by UID, until when nobody waits for a pod

    def next_chance(self, root: Root, trouble: Trouble, now: float) -> float:
        """When a root that has no reservation could get one, without any change in the cluster."""
        due = self.due(root, trouble)
        return due if due > now else min((until for until in self._stubborn.values() if until > now), default=math.inf)

    def due(self, root: Root, trouble: Trouble | None) -> float:
        """When the root may begin to reserve."""
        if not self._settings.reserve_after_seconds or not self._settings.max_reservations:
            return math.inf
        return max(root.since + self._settings.reserve_after_seconds, trouble.reserve_after if trouble else 0)

    def tend(self, root: Root, goal: Goal, rules: Rules, trouble: Trouble, budget: StepBudget, now: float) -> list[Ref]:
        """Keeps, ends or begins the reservation of a root that doesn't fit. Returns the roots that lost theirs."""
        if (hold := self._holds.by_root.get(root.ref)) is not None:
            left = hold.blockers & self._world.cluster.placements.keys()
            if left != hold.blockers:
                self._await(hold, left, trouble, now)
            if now >= hold.lapses:
                self._lapse(hold, trouble, now)
            elif self._could_serve(hold, root, goal, rules, now):
                hold.order = root.order
                return []
            else:
                self._holds.drop(root.ref)
        if now < self.due(root, trouble):
            return []
        rivals = self._holds.reservations[self._settings.max_reservations - 1 :]
        # A root that has had its turn doesn't take one from its equals.
        if rivals and (root.order > rivals[0].order or (trouble.lapses and root.order[0] == rivals[0].order[0])):
            return []
        self._stubborn = {uid: until for uid, until in self._stubborn.items() if now < until}
        finishers = Finishers(root, self._world, now, self._stubborn)
        found = displace(goal, rules, Nodes(self._world.cluster), finishers, budget)
        if found is None:
            return []
        for rival in rivals:
            self._holds.drop(rival.order.ref)
        hold = Hold(order=root.order, placements=found.placements, since=now, reservation=True)
        self._await(hold, {placement.pod.uid for unit in found.units for placement in unit.placements}, trouble, now)
        self._holds.put(hold)
        return [rival.order.ref for rival in rivals]

    def _await(self, hold: Hold, blockers: set[str], trouble: Trouble, now: float) -> None:
        hold.blockers = blockers
        deadlines = [end for uid in blockers if (end := ends(self._world.pods[uid])) is not None]
        hold.needed_at = max(deadlines, default=-math.inf)
        hold.lapses = now + self._patience(hold, trouble, now)

    def _lapse(self, hold: Hold, trouble: Trouble, now: float) -> None:
        self._holds.drop(hold.order.ref)
        trouble.reserve_after = now + self._span(self._longest_stay(hold, now), trouble.lapses)
        trouble.lapses += 1
        endless = (uid for uid in hold.blockers if expected_stay(self._world.pods[uid], now) >= NEVER)
        self._stubborn |= dict.fromkeys(endless, trouble.reserve_after)

    def _patience(self, hold: Hold, trouble: Trouble, now: float) -> float:
        """Time enough for the blockers that are expected to end, and for those more after each lapse."""
        stay = self._longest_stay(hold, now)
        return self._span(stay, trouble.lapses if stay else 0)

    def _longest_stay(self, hold: Hold, now: float) -> float:
        stays = (expected_stay(self._world.pods[uid], now) for uid in hold.blockers)
        return max((stay for stay in stays if stay < NEVER), default=0)

    def _span(self, stay: float, lapses: int) -> float:
        least = LEAST_PATIENCE * self._settings.reserve_after_seconds
        return doubled(least + stay, lapses, max(least, MOST_PATIENCE))

    def _could_serve(self, hold: Hold, root: Root, goal: Goal, rules: Rules, now: float) -> bool:
        cluster = self._world.cluster
        placements = current(goal, hold.placements, cluster)
        if placements is None:
            return False
        with cluster.trial():
            for uid in hold.blockers:
                cluster.lift(uid)
            if replay(placements, rules, Nodes(cluster)):
                return True
            # Pods that were let in since will end too.
            finishers = Finishers(root, self._world, now)
            for uid in [p.pod.uid for node in hold.nodes for p in cluster.on_node(node).values() if finishers.unit(p)]:
                cluster.lift(uid)
            return replay(placements, rules, Nodes(cluster)) is not None
