"""The pods on each node with their groups and budgets, as arrays, so that all nodes get `close_floors` at once.

A change only marks its node. The rows of marked nodes are made again when floors are next asked for.
"""

from array import array
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Floats
from py_scheduler.engine.nodes.census import Census, Query
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.engine.nodes.selecting import selected_by
from py_scheduler.engine.nodes.store import Changes
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets
from py_scheduler.engine.room.group_stakes import GroupStakes, eviction_unit, subtree_of
from py_scheduler.engine.room.occupancy import PodClass, class_of
from py_scheduler.engine.room.rows import Rows
from py_scheduler.engine.room.stays import in_whole_seconds
from py_scheduler.engine.room.units import Allowance
from py_scheduler.engine.survival import would_fail_its_job
from py_scheduler.engine.world import World
from py_scheduler.model.context import DisruptionBudget
from py_scheduler.model.groups import Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.shapes import Shape

# A pod's fields. The first four are numbers that the table gives out, in which 0 stands for none. The next two say
# how many columns back the first pod of the node with the same group, or budget, is. NAME is a hash, and the
# last two are from `stays.in_whole_seconds`.
FIELDS = CLASS, SHAPE, GROUP, BUDGET, TO_GROUP, TO_BUDGET, NAME, RULE, TIME = range(9)
KEPT_RESOURCES = 16
# If it takes more than this to find a budget's pods, they are taken to be on every node.
WIDE_BUDGET_TICKS = 5_000
# The ticks in one slice of `_warm_up`. One after which the backlog is no shorter is followed by the next.
SLICES = (10_000, 20_000, *[40_000] * 8)


class VictimTable:
    """An index of the cluster. Only `catch_up` reads the world, and it keeps its progress if it is interrupted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._marked: dict[str, None] = {}
        self._touched: set[str] = set()  # pods whose group or stay may be another, although they have not moved
        cluster.followers.append(self._touched)
        self._clear()

    def _clear(self) -> None:
        self._touched.clear()
        self.rows = Rows(len(FIELDS))
        self._objects: tuple[Changes, DisruptionBudgets] | None = None  # the world's
        self.classes: dict[PodClass, int] = {}
        self._shapes: dict[Shape, int] = {}
        self._requests: Recent[str, array[float]] = Recent(KEPT_RESOURCES)  # by the shape's number
        self.groups = GroupStakes()
        self._budgets: dict[Ref, int] = {}
        self._allowed = array("d", [PLENTY])  # by the budget's number

    def update(self, placement: Placement, change: int) -> None:
        if placement.pod.uses_node:
            self._marked[placement.node] = None

    def sweep(self) -> None:
        """Numbers are never given out twice, so it starts afresh."""
        self._marked = dict.fromkeys(name for name in (*self._marked, *self.rows.nodes) if self._cluster.on_node(name))
        self._clear()

    def catch_up(self, world: World) -> None:
        if self._objects is None:
            self._objects = world.cluster.objects.watch(), DisruptionBudgets(world.cluster.objects)
        changes, budgets = self._objects
        for ref, old, new in changes.unseen():
            work.spend(5)
            self._marked |= dict.fromkeys(self._nodes_affected(ref, old, new, world))
        while self._touched:
            work.spend(1)
            placement = self._cluster.placements.get(self._touched.pop())
            if placement and placement.node not in self._marked and self._differs(placement, world):
                self._marked[placement.node] = None
        for node in list(self._marked):
            self._make_row(node, world, budgets)
            del self._marked[node]
        self.groups.catch_up(world)

    @property
    def backlog(self) -> tuple[int, ...]:
        """How much of each kind of work `catch_up` has yet to do."""
        unseen = len(self._objects[0]) if self._objects else 0
        return unseen, len(self._touched), len(self._marked), self.groups.backlog

    def amounts(self, resource: str) -> Floats:
        """What each shape requests, by its number."""
        known = self._requests.get(resource, lambda: array("d", [0]))
        if len(known) <= len(self._shapes):
            new = work.each(list(self._shapes)[len(known) - 1 :], 0.2)
            known.extend([shape.requests.get(resource, 0) for shape in new])
        return np.array(known)

    def left(self, ceilings: Mapping[Ref, int], used: Mapping[Allowance, int]) -> tuple[Floats, Floats]:
        """What each group, and each budget, can still lose."""
        gangs, budgets = np.array(self.groups.left), np.array(self._allowed)
        for ref, ceiling in ceilings.items():
            if number := self._budgets.get(ref):
                budgets[number] = max(0, min(budgets[number], ceiling))
        for allowance, count in used.items():
            left = allowance.left - count
            if count and allowance.budget and (number := self._budgets.get(allowance.ref)):
                budgets[number] = max(0, left)
            elif count and not allowance.budget and (number := self.groups.numbers.get(allowance.ref)):
                gangs[number] = left if left >= 0 else PLENTY  # a gang breaks only once
        return gangs, budgets

    def _nodes_affected(self, ref: Ref, old: Object | None, new: Object | None, world: World) -> Iterable[str]:
        """Takes in the change of an object. Returns the nodes whose rows it outdates."""
        if isinstance(old, DisruptionBudget) or isinstance(new, DisruptionBudget):
            return self._budget_changed(
                ref, *(each if isinstance(each, DisruptionBudget) else None for each in (old, new))
            )
        if isinstance(old, Group) and isinstance(new, Group) and replace(old, status=new.status) == new:
            return ()
        if isinstance(old, Group) or isinstance(new, Group):
            return self.groups.regroup(ref, world)
        if leaf := world.forest.leaf_of.get(world.forest.a_looker(ref) or ""):
            self.groups.doubt(leaf)
        if isinstance(old, Job) and isinstance(new, Job) and replace(old, succeeded=new.succeeded) == new:
            return ()
        # A Job or JobSet decides whether its pods are fragile, and a Job when they end.
        return {world.pods[uid].node or "" for uid in work.each(list(world.job_pods.running(ref)), 0.2)}

    def _budget_changed(self, ref: Ref, old: DisruptionBudget | None, new: DisruptionBudget | None) -> Iterable[str]:
        if new and ref in self._budgets:
            self._allowed[self._budgets[ref]] = max(0, new.allowed)
        if old and new and old.selector == new.selector:
            names = old.disrupted ^ new.disrupted
            return self.rows.nodes_with(NAME, list(map(hash, names))) if names else ()
        return [node for each in (old, new) if each for node in self._hosts(each)]

    def _hosts(self, budget: DisruptionBudget) -> Collection[str]:
        """The nodes on which it may cover a pod."""
        found = self._cluster.index(Census).hosts(Query((selected_by(budget),)), WIDE_BUDGET_TICKS)
        nodes = self.rows.nodes if found is None else found
        work.count(len(nodes) / 10)
        return nodes

    def _differs(self, placement: Placement, world: World) -> bool:
        work.count(8)
        pod, row = placement.pod, self.rows.get(placement.node)
        leaf = world.forest.leaf_of.get(pod.uid) if pod.state is State.BOUND else None
        now = [self.groups.known_number(leaf), *in_whole_seconds(pod, world)]
        return any(was != now for was in row[:, row[NAME] == hash(pod.name)][[GROUP, RULE, TIME]].T.tolist())

    def _make_row(self, node: str, world: World, budgets: DisruptionBudgets) -> None:
        work.spend(20)
        placements = work.each(self._cluster.on_node(node).values(), 1)
        pods = [(_with_its_job(own, each.pod, world), each.pod) for each in placements if (own := class_of(each))]
        row: list[tuple[int, ...]] = []
        first_of_group: dict[int, int] = {}
        first_of_budget: dict[int, int] = {}
        for column, (pod_class, pod) in enumerate(work.each(work.ordered(pods, lambda each: each[0].level, 0.5), 2)):
            group, budget = (0, 0) if pod_class.terminating else self._stakes(pod, world, budgets)
            row.append(
                (
                    self.classes.setdefault(pod_class, len(self.classes) + 1),
                    self._shapes.setdefault(pod.shape, len(self._shapes) + 1),
                    group,
                    budget,
                    column - first_of_group.setdefault(group, column) if group else 0,
                    column - first_of_budget.setdefault(budget, column) if budget else 0,
                    hash(pod.name),
                    *in_whole_seconds(pod, world),
                )
            )
        before = set(zip(*self.rows.get(node)[[GROUP, BUDGET, NAME]].tolist(), strict=True))
        after = {(each[GROUP], each[BUDGET], each[NAME]) for each in row}
        for members, change in ((before - after, -1), (after - before, 1)):
            for group, budget, _ in members:
                if group:
                    self.groups.count(group, budget, change)
        self.rows.put(node, row)

    def _stakes(self, pod: Pod, world: World, budgets: DisruptionBudgets) -> tuple[int, int]:
        """The numbers of the pod's group and of its budget. Leaving out further budgets only lowers the floors."""
        for counting in world.forest.rollouts.counted_by(pod.uid):
            self.groups.doubt(counting)
        leaf = world.forest.leaf_of.get(pod.uid)
        group = self.groups.number(leaf, world) if leaf else 0
        if (budget := budgets.tightest(pod)) is None:
            return group, 0
        if budget.ref not in self._budgets:
            self._budgets[budget.ref] = len(self._allowed)
            self._allowed.append(max(0, budget.allowed))
        return group, self._budgets[budget.ref]


def current_table(cluster: Cluster, world: World) -> VictimTable:
    if cluster is not world.cluster:
        _warm_up(world)
    table = cluster.index(VictimTable)
    table.catch_up(world)
    return table


def _warm_up(world: World) -> None:
    """Brings the table of the world's own cluster up to date too, or every later attempt would be as slow as this one.

    The world may change between slices, but never within one.
    """
    vain = 0
    while vain < len(SLICES):
        before = table = None
        with suppress(work.Overrun), work.allowance(SLICES[vain]):
            table = world.cluster.index(VictimTable)
            before = table.backlog
            table.catch_up(world)
            return
        vain = vain + 1 if table and table.backlog == before else 0
        work.spend(0)


def _with_its_job(pod_class: PodClass, pod: Pod, world: World) -> PodClass:
    """The class, made fragile if the pod's eviction would fail its Job."""
    if pod_class.terminating or pod.owner is None or pod.owner.kind != "Job":
        return pod_class
    ref = world.forest.leaf_of.get(pod.uid)
    leaf = subtree_of(ref, world) if ref else None
    whole = leaf is not None and eviction_unit(leaf) is not None
    return pod_class._replace(fragile=would_fail_its_job(pod, world, with_its_group=whole))
