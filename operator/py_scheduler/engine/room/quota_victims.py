"""Further victims, for a plan that has room but would pass a limit."""

from collections.abc import Iterable, Sequence

from py_scheduler.engine import headroom, work
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Claim, Limit
from py_scheduler.engine.room.sparing import without_needless_units
from py_scheduler.engine.room.units import Candidates, Displacement, Unit, cost, costliest_first, lift
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.replay import replay
from py_scheduler.engine.search.solver import DEFAULT_STEPS, NoFit, solve
from py_scheduler.model.pods import State


class Overdraft:
    """By how much a plan would pass each limit, once the terminating pods and the `taken` units have gone."""

    def __init__(self, plan: Sequence[Placement], limits: Sequence[Limit], cluster: Cluster) -> None:
        self.taken: dict[Unit, list[int]] = {}  # with what each frees under each limit
        asked = [(limit, amount) for limit in limits if (amount := headroom.total(limit, plan, cluster))]
        self._limits = [limit for limit, _ in asked]
        self._over = [amount - limit.left - limit.leaving for limit, amount in asked]
        self._cluster = cluster

    @property
    def passed(self) -> list[Limit]:
        return [limit for limit, over in zip(self._limits, self._over, strict=True) if over > 0]

    def units(self, uids: Iterable[str], candidates: Candidates) -> list[Unit]:
        """Those of these pods that may go."""
        placements = filter(None, map(self._cluster.placements.get, work.each(uids, 1)))
        return list(dict.fromkeys(filter(None, map(candidates.unit, placements))))

    def take(self, units: Iterable[Unit]) -> None:
        for unit in units:
            self._take(unit, self._freed_by(unit))

    def take_useful(self, units: Iterable[Unit]) -> None:
        """In this order, each that frees something under a limit which is still passed."""
        for unit in units:
            if not self.passed:
                return
            freed = self._freed_by(unit)
            if any(amount and over > 0 for amount, over in zip(freed, self._over, strict=True)):
                self._take(unit, freed)

    def spare(self, units: Sequence[Unit]) -> bool:
        """Puts these back, unless a limit would then be passed. Returns whether it did."""
        after = self._over
        for unit in work.each(units, 1):
            after = [over + amount for over, amount in zip(after, self.taken[unit], strict=True)]
        if any(over > 0 for over in after):
            return False
        self._over = after
        for unit in units:
            del self.taken[unit]
        return True

    def _take(self, unit: Unit, freed: list[int]) -> None:
        self.taken[unit] = freed
        self._over = [over - amount for over, amount in zip(self._over, freed, strict=True)]

    def _freed_by(self, unit: Unit) -> list[int]:
        running = [each for each in unit.placements if each.pod.state is State.BOUND]
        return [
            headroom.total(limit, [each for each in running if each.pod.uid in limit.pods], self._cluster)
            for limit in self._limits
        ]


def within_limits(
    goal: Goal,
    found: Displacement,
    limits: Sequence[Limit],
    claim: Claim,
    candidates: Candidates,
    rules: Rules,
    nodes: Nodes,
) -> Displacement | None:
    """None if no victims would do. The cluster is left as it was."""
    cluster = nodes.cluster
    overdraft = Overdraft(found.placements, limits, cluster)
    overdraft.take(found.units)
    if not overdraft.passed:
        return found
    allowed = overdraft.units((pod.uid for pod in claim.pods()), candidates)
    others = [unit for unit in allowed if unit not in overdraft.taken]
    overdraft.take_useful(work.ordered(others, lambda unit: (cost([unit]), -(unit.placements[0].pod.started or 0)), 4))
    if overdraft.passed:
        return None
    more = list(overdraft.taken)[len(found.units) :]
    for unit in costliest_first(more):
        overdraft.spare([unit])
    more = [unit for unit in more if unit in overdraft.taken]
    if cost(found.units).pods and (instead := _in_the_room_of(more, goal, limits, rules, nodes)):
        return instead
    with cluster.trial():
        lift(more, cluster)
        if spared := without_needless_units(found, rules, nodes):
            needed = set(spared.units)
            if overdraft.spare([unit for unit in found.units if unit not in needed]):
                found = spared
        lift(found.units, cluster)
        fits = replay(found.placements, rules, nodes) is not None
    return found._replace(units=[*found.units, *more]) if fits else None


def _in_the_room_of(
    units: list[Unit], goal: Goal, limits: Sequence[Limit], rules: Rules, nodes: Nodes
) -> Displacement | None:
    """A plan with no other victims than those that have to go for the limits anyway."""
    with nodes.cluster.trial():
        lift(units, nodes.cluster)
        placements = solve(Problem(goal, rules, nodes), StepBudget(DEFAULT_STEPS), 0)
    if isinstance(placements, NoFit):
        return None
    overdraft = Overdraft(placements, limits, nodes.cluster)
    overdraft.take(units)
    return None if overdraft.passed else Displacement(placements, units)
