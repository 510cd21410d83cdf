"""The pods on each node with their groups and budgets, as arrays, so that all nodes get `close_floors` at once.

A change only marks its node. The rows of marked nodes are made again when floors are next asked for.
"""

import math
from array import array
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Floats, Ints
from py_scheduler.engine.nodes.census import Census, Query
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.engine.nodes.selecting import selected_by
from py_scheduler.engine.nodes.store import Changes
from py_scheduler.engine.room.close_floors import Lack, Residents, Shared, largest, least_costs
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets
from py_scheduler.engine.room.floors import PODS, free_of_charge
from py_scheduler.engine.room.group_stakes import GroupStakes
from py_scheduler.engine.room.occupancy import PodClass, class_of
from py_scheduler.engine.room.rows import Rows
from py_scheduler.engine.room.units import Allowance, Need
from py_scheduler.engine.world import World
from py_scheduler.model.context import DisruptionBudget
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.shapes import Shape

# A pod's fields. The first four are numbers that the table gives out, in which 0 stands for none. The next two say
# how many columns back the first pod of the node with the same group, or budget, is. The last is a hash.
FIELDS = CLASS, SHAPE, GROUP, BUDGET, TO_GROUP, TO_BUDGET, NAME = range(7)
KEPT_RESOURCES = 16


class VictimTable:
    """An index of the cluster. Only `catch_up` reads the world, and it keeps its progress if it is interrupted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._marked: dict[str, None] = {}
        self._touched: set[str] = set()  # pods whose group may be another, although they have not moved
        cluster.followers.append(self._touched)
        self._clear()

    def _clear(self) -> None:
        self._touched.clear()
        self._rows = Rows(len(FIELDS))
        self._changes: Changes | None = None
        self._classes: dict[PodClass, int] = {}
        self._shapes: dict[Shape, int] = {}
        self._requests: Recent[str, array[float]] = Recent(KEPT_RESOURCES)  # by the shape's number
        self._groups = GroupStakes()
        self._budgets: dict[Ref, int] = {}
        self._allowed = array("d", [PLENTY])  # by the budget's number

    def update(self, placement: Placement, change: int) -> None:
        if placement.pod.uses_node:
            self._marked[placement.node] = None

    def sweep(self) -> None:
        """Numbers are never given out twice, so it starts afresh."""
        self._marked = dict.fromkeys(name for name in (*self._marked, *self._rows.nodes) if self._cluster.on_node(name))
        self._clear()

    def catch_up(self, world: World, budgets: DisruptionBudgets) -> None:
        if self._changes is None:
            self._changes = world.cluster.objects.watch()
        for ref, old, new in self._changes.unseen():
            work.spend(5)
            self._marked |= dict.fromkeys(self._nodes_affected(ref, old, new, world))
        while self._touched:
            work.spend(1)
            placement = self._cluster.placements.get(self._touched.pop())
            if placement and placement.node not in self._marked and self._regrouped(placement, world):
                self._marked[placement.node] = None
        for node in list(self._marked):
            self._make_row(node, world, budgets)
            del self._marked[node]
        self._groups.catch_up(world)

    def floors(
        self,
        need: Need,
        *,
        classes: Collection[PodClass],
        ceilings: Mapping[Ref, int],
        used: Mapping[Allowance, int],
    ) -> Floats:
        """For victims of these classes. Budgets have no more left than `ceilings`, and all allowances less `used`."""
        requests, scope, wanted, known = need
        work.spend(
            50 + 10 * len(requests) + len(self._classes) + len(used) + len(ceilings) + len(self._groups.left) / 100
        )
        found = free_of_charge(len(scope))
        missing = {name: (amount - scope.free(name)).astype(np.float64) for name, amount in requests.items()}
        amounts = {name: self._amounts(name) for name, lacking in missing.items() if (lacking > 0).any()}
        if not amounts:
            return found
        evictable = np.array([False, *(pod_class in classes for pod_class in self._classes)])
        levels = np.array([math.inf, *map(_level, self._classes)])
        gangs_left, budgets_left = self._left(ceilings, used)
        unit_sizes, unit_budgets, covered = map(
            np.array, (self._groups.size, self._groups.budget, self._groups.covered)
        )
        for indexes, cells in self._rows.of(scope):
            work.spend(100 + cells[CLASS].size * (1 + len(amounts)) / 100)
            level, may_go, group = levels.take(cells[CLASS]), evictable.take(cells[CLASS]), cells[GROUP]
            held = {name: by_shape.take(cells[SHAPE]) * may_go for name, by_shape in amounts.items()}
            gangs = _shared(group, cells[TO_GROUP], gangs_left)
            budgets = _shared(cells[BUDGET], cells[TO_BUDGET], budgets_left)
            size: Floats = (level > -math.inf).astype(np.float64)
            charge: Floats | float = 1.0
            if gangs and (whole := (unit_size := unit_sizes.take(group)) > 0).any():
                size = np.maximum(size, unit_size)
                if gangs.first is not None:
                    held = {name: gangs.total(each * whole) + each * ~whole for name, each in held.items()}
                if budgets:
                    charge = np.maximum(covered.take(group) * (whole & (unit_budgets.take(group) == cells[BUDGET])), 1)
            lacks = [Lack(missing[name][indexes], each) for name, each in held.items()]
            found[:, indexes] = least_costs(Residents(level, size, gangs, budgets, charge), lacks, known)
            if wanted > 1:  # no victim could be spared, so what is left over is less than one of them holds
                places = [np.ceil(largest(each) / requests[name]) for name, each in held.items()]
                found[PODS, indexes] /= np.minimum(np.max(places, axis=0, initial=1), wanted)
        return found

    def _nodes_affected(self, ref: Ref, old: Object | None, new: Object | None, world: World) -> Iterable[str]:
        """Takes in the change of an object. Returns the nodes whose rows it outdates."""
        if isinstance(old, DisruptionBudget) or isinstance(new, DisruptionBudget):
            return self._budget_changed(
                ref, *(each if isinstance(each, DisruptionBudget) else None for each in (old, new))
            )
        if isinstance(old, Group) and isinstance(new, Group) and replace(old, status=new.status) == new:
            return ()
        if isinstance(old, Group) or isinstance(new, Group):
            return self._groups.regroup(ref, world)
        if leaf := world.forest.leaf_of.get(world.forest.a_looker(ref) or ""):
            self._groups.doubt(leaf)
        return ()

    def _budget_changed(self, ref: Ref, old: DisruptionBudget | None, new: DisruptionBudget | None) -> Iterable[str]:
        if new and ref in self._budgets:
            self._allowed[self._budgets[ref]] = max(0, new.allowed)
        if old and new and old.selector == new.selector:
            names = old.disrupted ^ new.disrupted
            return self._rows.nodes_with(NAME, list(map(hash, names))) if names else ()
        census = self._cluster.index(Census)
        return [each.node for budget in (old, new) if budget for each in census.selected(Query((selected_by(budget),)))]

    def _regrouped(self, placement: Placement, world: World) -> bool:
        work.count(6)
        pod, row = placement.pod, self._rows.get(placement.node)
        leaf = world.forest.leaf_of.get(pod.uid) if pod.state is State.BOUND else None
        return bool((row[GROUP, row[NAME] == hash(pod.name)] != self._groups.known_number(leaf)).any())

    def _make_row(self, node: str, world: World, budgets: DisruptionBudgets) -> None:
        work.spend(20)
        placements = work.each(self._cluster.on_node(node).values(), 1)
        pods = [(pod_class, each.pod) for each in placements if (pod_class := class_of(each))]
        row: list[tuple[int, ...]] = []
        first_of_group: dict[int, int] = {}
        first_of_budget: dict[int, int] = {}
        for column, (pod_class, pod) in enumerate(work.each(work.ordered(pods, lambda each: _level(each[0]), 0.5), 2)):
            group, budget = (0, 0) if pod_class.terminating else self._stakes(pod, world, budgets)
            row.append(
                (
                    self._classes.setdefault(pod_class, len(self._classes) + 1),
                    self._shapes.setdefault(pod.shape, len(self._shapes) + 1),
                    group,
                    budget,
                    column - first_of_group.setdefault(group, column) if group else 0,
                    column - first_of_budget.setdefault(budget, column) if budget else 0,
                    hash(pod.name),
                )
            )
        before = set(zip(*self._rows.get(node)[[GROUP, BUDGET, NAME]].tolist(), strict=True))
        after = {(each[GROUP], each[BUDGET], each[NAME]) for each in row}
        for members, change in ((before - after, -1), (after - before, 1)):
            for group, budget, _ in members:
                if group:
                    self._groups.count(group, budget, change)
        self._rows.put(node, row)

    def _stakes(self, pod: Pod, world: World, budgets: DisruptionBudgets) -> tuple[int, int]:
        """The numbers of the pod's group and of its budget. Leaving out further budgets only lowers the floors."""
        for counting in world.forest.rollouts.counted_by(pod.uid):
            self._groups.doubt(counting)
        leaf = world.forest.leaf_of.get(pod.uid)
        group = self._groups.number(leaf, world) if leaf else 0
        budget = min(budgets.covering(pod), key=lambda budget: budget.allowed, default=None)
        if budget is None:
            return group, 0
        if budget.ref not in self._budgets:
            self._budgets[budget.ref] = len(self._allowed)
            self._allowed.append(max(0, budget.allowed))
        return group, self._budgets[budget.ref]

    def _amounts(self, resource: str) -> Floats:
        """What each shape requests, by its number."""
        known = self._requests.get(resource, lambda: array("d", [0]))
        if len(known) <= len(self._shapes):
            new = work.each(list(self._shapes)[len(known) - 1 :], 0.2)
            known.extend([shape.requests.get(resource, 0) for shape in new])
        return np.array(known)

    def _left(self, ceilings: Mapping[Ref, int], used: Mapping[Allowance, int]) -> tuple[Floats, Floats]:
        """What each group, and each budget, can still lose."""
        gangs, budgets = np.array(self._groups.left), np.array(self._allowed)
        for ref, ceiling in ceilings.items():
            if number := self._budgets.get(ref):
                budgets[number] = max(0, min(budgets[number], ceiling))
        for allowance, count in used.items():
            left = allowance.left - count
            if count and allowance.budget and (number := self._budgets.get(allowance.ref)):
                budgets[number] = max(0, left)
            elif count and not allowance.budget and (number := self._groups.numbers.get(allowance.ref)):
                gangs[number] = left if left >= 0 else PLENTY  # a gang breaks only once
        return gangs, budgets


def _level(pod_class: PodClass) -> float:
    return -math.inf if pod_class.terminating else pod_class.priority


def _shared(numbers: Ints, to_first: Ints, left: Floats) -> Shared | None:
    if not numbers.any():
        return None
    first = np.arange(numbers.size).reshape(numbers.shape) - to_first if to_first.any() else None
    return Shared(left.take(numbers), first)
