"""Pods that leave together, and what it costs to make them leave."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.occupancy import PodClass
from py_scheduler.model.meta import Ref


@dataclass(frozen=True, eq=False, slots=True)
class Allowance:
    """How many pods a disruption budget, or a gang, can lose without harm."""

    ref: Ref
    left: int
    budget: bool


Charges = tuple[tuple[Allowance, int], ...]


@dataclass(eq=False, slots=True)
class Unit:
    """Pods that can only leave together. `charges` says how much of each allowance their leaving uses."""

    placements: list[Placement]
    level: float  # the priority (see `PodClass.level`), or the time until it ends
    size: int  # the pods that would be lost; none if they are leaving anyway
    charges: Charges = ()


class Cost(NamedTuple):
    """Lower is better, from left to right."""

    over_budget: int = 0
    level: float = -math.inf
    broken_gangs: int = 0
    pods: float = 0


class Displacement(NamedTuple):
    """Where a goal's pods go, and the units that must leave for that."""

    placements: list[Placement]
    units: list[Unit]


class Need(NamedTuple):
    """Room for one pod, on any of these nodes."""

    requests: Mapping[str, int]
    scope: Nodes
    wanted: int  # the most places that count as gained
    known: Cost | None = None  # at which it is to be had already; floors above this need not be close


class Candidates(Protocol):
    @property
    def tiers(self) -> Sequence[tuple[float, Sequence[PodClass]]]:
        """Rising levels, each with the classes whose pods have at least that level."""

    def unit(self, placement: Placement) -> Unit | None:
        """The same object for every pod of a unit, or None for a pod that must stay."""

    def counted_floors(self, need: Need, lifted: "LiftedUnits") -> Floats | None:
        """Like `floors`, but cheaper and less close. None if there is no such short cut."""

    def floors(self, need: Need, lifted: "LiftedUnits") -> Floats:
        """The least that it costs on each node, as in `floors`."""


class LiftedUnits:
    """The units that are lifted. It follows the cluster's undo log."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._units: list[Unit] = []
        self._used: Counter[Allowance] = Counter()

    @property
    def units(self) -> list[Unit]:
        while self._units and self._units[-1].placements[0].pod.uid in self._cluster.placements:
            work.spend(1 + len(self._units[-1].charges))
            for allowance, count in self._units.pop().charges:
                self._used[allowance] -= count
        return self._units

    @property
    def used(self) -> Mapping[Allowance, int]:
        return self._used if self.units else {}

    def still_there(self, units: Iterable[Unit]) -> list[Unit]:
        return [unit for unit in work.each(units, 0.3) if unit.placements[0].pod.uid in self._cluster.placements]

    def lift(self, unit: Unit) -> None:
        self.units.append(unit)
        for allowance, count in unit.charges:
            self._used[allowance] += count
        lift([unit], self._cluster)

    def cost(self, units: Iterable[Unit]) -> Cost:
        """The cost of lifting these as well."""
        return cost(units, self.used)

    def costliest_first(self, units: Iterable[Unit]) -> list[Unit]:
        return costliest_first(units, self.used)


def with_others(placement: Placement, uids: Sequence[str], cluster: Cluster) -> list[Placement]:
    """The placements of a pod's group. The UIDs are the world's, which a replica of the cluster may lag behind."""
    found = list(filter(None, map(cluster.placements.get, work.each(uids, 3))))
    return found if placement.pod.uid in uids else [*found, placement]


def lift(units: Iterable[Unit], cluster: Cluster) -> None:
    for unit in units:
        for placement in work.each(unit.placements, 1):
            cluster.lift(placement.pod.uid)


def cost(units: Iterable[Unit], before: Mapping[Allowance, int] | None = None) -> Cost:
    used: dict[Allowance, int] = {}
    over = broken = pods = 0
    level = -math.inf
    for unit in work.each(units, 1):
        level, pods = max(level, unit.level), pods + unit.size
        if unit.charges:
            harm = _charge(unit, used, before)
            over, broken = over + harm[0], broken + (harm[1] > 0)
    return Cost(over, level, broken, pods)


def costliest_first(units: Iterable[Unit], before: Mapping[Allowance, int] | None = None) -> list[Unit]:
    """The units in the order in which to spare them. Among equals the earlier in `units` comes first.

    Allowances go to the cheapest units first. A unit for which none is left counts as more costly.
    """
    used: dict[Allowance, int] = {}
    rank = {}
    by_cost = work.ordered(list(units), lambda unit: (-unit.level, -unit.size), 0.5)
    for unit in work.each(reversed(by_cost), 1):
        over, _, short = _charge(unit, used, before) if unit.charges else (0, 0, 0)
        rank[unit] = (over > 0, unit.level, short > 0, unit.size)
    return work.ordered(list(rank), rank.__getitem__, 0.5)[::-1]


def _charge(unit: Unit, used: dict[Allowance, int], before: Mapping[Allowance, int] | None) -> tuple[int, int, int]:
    """Adds the unit's charges to `used`, and returns three counts.

    They are its pods that exceed a disruption budget; the gangs that it takes below their minimum; and its gangs that
    are now below their minimum, whether through this unit or an earlier one, and weren't `before`.
    """
    over = broken = short = 0
    work.spend(len(unit.charges))
    for allowance, count in unit.charges:
        start = before.get(allowance, 0) if before else 0
        spent = used.get(allowance, start)
        used[allowance] = spent + count
        if spent + count > allowance.left:
            if allowance.budget:
                over += min(count, spent + count - allowance.left)
            else:
                broken += spent <= allowance.left
                short += start <= allowance.left
    return over, broken, short
