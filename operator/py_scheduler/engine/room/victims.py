"""Whom a root may evict.

- The unit of eviction is the highest ancestor with `disruptionMode: all`, or else the pod.
- The claim allows every pod of a unit, and each is ours unless `preemptForeignPods` is set.
- A DaemonSet's pod and a static pod are never evicted, nor the root's own members, nor a pod that we are binding.
- Nor is a pod whose group is unknown, because the API that would tell keeps failing.
- A pod that is terminating costs nothing, until it is overdue. Then it is taken to stay.
"""

import math
from collections.abc import Collection, Sequence
from itertools import groupby
from operator import attrgetter

from py_scheduler.engine import work
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets, SpentBudgets
from py_scheduler.engine.room.group_stakes import eviction_unit, subtree_of, surplus
from py_scheduler.engine.room.occupancy import FRAGILE, PodClass, PodClasses, permanent
from py_scheduler.engine.room.table_floors import PreemptionFloors
from py_scheduler.engine.room.units import Allowance, Charges, LiftedUnits, Need, Unit, with_others
from py_scheduler.engine.room.victim_table import current_table
from py_scheduler.engine.roots import Root
from py_scheduler.engine.survival import is_recreated, would_fail_its_job
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State

# How long after its grace period a terminating pod is still expected to go.
OVERDUE_SECONDS = 30.0


def overdue(pod: Pod, now: float) -> bool:
    return pod.deleted is not None and now >= pod.deleted + OVERDUE_SECONDS


def bound_members(subtree: Subtree) -> list[str]:
    """Their UIDs."""
    uids: list[str] = []
    for part in work.each(list(subtree.walk()), 1):
        uids += part.members.bound
    work.spend(len(uids) / 20)
    return uids


def leaf_of(pod: Pod, world: World) -> Subtree | None:
    leaf = world.forest.leaf_of.get(pod.uid)
    return subtree_of(leaf, world) if leaf else None


class Victims:
    def __init__(
        self,
        root: Root,
        *,
        world: World,
        cluster: Cluster,
        claim: Claim,
        budgets: DisruptionBudgets,
        spent: SpentBudgets,
        now: float,
        foreign_below: float = -math.inf,
        spared: Collection[str] = (),
        unsettled: bool = False,
    ) -> None:
        """With `unsettled`, the pods that we are binding count as bound.

        Other schedulers' pods are victims only under the priority `foreign_below`.
        """
        self._unsettled = unsettled
        self._world = world
        self._cluster = cluster
        self._budgets = budgets
        self._spent = spent
        self._now = now
        self._foreign_below = foreign_below
        self._safe_priority = claim.below
        self._may_evict = claim.allows
        self._spared = {*spared, *(bound_members(root.subtree) if root.subtree else ())}
        self._units: dict[str | Ref, Unit | None] = {}
        self._leaves: dict[Ref, tuple[Subtree, Subtree | None] | None] = {}
        self._allowances: dict[Ref, Allowance] = {}
        self._charges: dict[Charges, Charges] = {}  # units share them, since many budgets may cover every pod
        self.passed_over = False  # a pod was spared only because its bind has not been confirmed yet
        self.tiers = self._tiers(cluster.index(PodClasses).present)

    def unit(self, placement: Placement) -> Unit | None:
        uid = placement.pod.uid
        if uid not in self._units:
            if placement.held or not placement.pod.uses_node:
                return None
            work.spend(2)
            self._units[uid] = self._unit(placement)
        return self._units[uid]

    def counted_floors(self, need: Need, lifted: LiftedUnits) -> Floats:
        return self._preemption_floors(lifted).counted(need)

    def floors(self, need: Need, lifted: LiftedUnits) -> Floats:
        return self._preemption_floors(lifted).close(need)

    def _preemption_floors(self, lifted: LiftedUnits) -> PreemptionFloors:
        table = current_table(self._cluster, self._world)
        classes = {pod_class for _, some in self.tiers for pod_class in some}
        classes |= {pod_class._replace(fragile=True) for pod_class in classes}  # the table knows their Jobs too
        return PreemptionFloors(table, classes=classes, ceilings=self._spent.at(self._now), used=lifted.used)

    def _tiers(self, present: list[PodClass]) -> Sequence[tuple[float, Sequence[PodClass]]]:
        lower = [
            pod_class
            for pod_class in present
            if pod_class.priority < self._safe_priority and self._may(pod_class.scheduler, pod_class.priority)
        ]
        if not lower:
            return []
        leaving = [pod_class for pod_class in present if pod_class.terminating]
        running = sorted((pod_class for pod_class in lower if not pod_class.terminating), key=attrgetter("level"))
        tiers = [(level, list(classes)) for level, classes in groupby(running, attrgetter("level"))]
        return [(-math.inf, leaving), *tiers] if leaving else tiers

    def _may(self, scheduler: str, priority: float) -> bool:
        return priority < self._foreign_below or scheduler in self._world.forest.scheduler_names

    def _unit(self, placement: Placement) -> Unit | None:
        pod = placement.pod
        if pod.state is State.TERMINATING:
            return None if overdue(pod, self._now) or permanent(pod) else Unit([placement], -math.inf, 0)
        if pod.priority >= self._safe_priority:
            return None
        leaf, whole = self._subtrees(pod) or (None, None)
        if whole is None:
            gang = self._gang_allowance(leaf) if leaf else None
            return self._priced([placement], [(gang, 1)] if gang else [], whole=False)
        ref = whole.group.ref
        if ref in self._units:  # it had left the group by then, and only a replica of the cluster still shows it
            return None
        broken = [(Allowance(ref, 0, budget=False), 1)] if whole.group.gang and whole.satisfied else []
        members = with_others(placement, bound_members(whole), self._cluster)
        unit = self._priced(work.ordered(members, lambda each: each.pod.name, 0.5), broken, whole=True)
        # For all its pods now, since the world may lose some of them during a long search.
        self._units.update(dict.fromkeys([ref, *(each.pod.uid for each in work.each(members, 0.1))], unit))
        return unit

    def _priced(self, placements: list[Placement], charges: list[tuple[Allowance, int]], *, whole: bool) -> Unit | None:
        level = -math.inf
        covered: dict[Allowance, int] = {}
        for pod, _, _ in placements:
            work.spend(3)
            if pod.priority >= self._safe_priority or not self._may(pod.scheduler, pod.priority) or permanent(pod):
                return None
            if pod.uid in self._spared or not self._may_evict(pod) or self._world.forest.group_unknown(pod.uid):
                return None
            if self._world.being_bound(pod.uid) and not self._unsettled:
                self.passed_over = True
                return None
            fragile = not is_recreated(pod) or would_fail_its_job(pod, self._world, with_its_group=whole)
            level = max(level, pod.priority + FRAGILE * fragile)
            for budget in self._budgets.covering(pod):
                if budget.ref not in self._allowances:
                    self._allowances[budget.ref] = Allowance(
                        budget.ref, self._spent.left(budget, self._now), budget=True
                    )
                allowance = self._allowances[budget.ref]
                covered[allowance] = covered.get(allowance, 0) + 1
        every = (*charges, *covered.items())
        return Unit(placements, level, len(placements), self._charges.setdefault(every, every))

    def _subtrees(self, pod: Pod) -> tuple[Subtree, Subtree | None] | None:
        """The pod's leaf, and the ancestor that it must go with."""
        ref = self._world.forest.leaf_of.get(pod.uid)
        if ref is not None and ref not in self._leaves:
            leaf = leaf_of(pod, self._world)
            self._leaves[ref] = (leaf, eviction_unit(leaf)) if leaf else None
        return self._leaves[ref] if ref else None

    def _gang_allowance(self, leaf: Subtree) -> Allowance | None:
        ref = leaf.group.ref
        if ref not in self._allowances:
            if (left := surplus(leaf)) is None:
                return None
            self._allowances[ref] = Allowance(ref, left, budget=False)
        return self._allowances[ref]


class Harmless:
    """Those victims that break no gang by themselves. Several together still may."""

    def __init__(self, victims: Victims) -> None:
        self.tiers = victims.tiers
        self.counted_floors = victims.counted_floors
        self.floors = victims.floors
        self._victims = victims

    def unit(self, placement: Placement) -> Unit | None:
        unit = self._victims.unit(placement)
        breaks = unit and any(not each.budget and count > each.left for each, count in unit.charges)
        return None if breaks else unit
