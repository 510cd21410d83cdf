"""Places a goal where the pods in its way cost least, and then spares each of them that need not go.

Preemption and reservation both rest on this. They differ in which pods may go, and in what that costs.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.census import matches
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, ProblemAfterEvictions
from py_scheduler.engine.room.preempting_greedy import PreemptingGreedy
from py_scheduler.engine.room.pricing import VictimPricer
from py_scheduler.engine.room.sparing import Sparing
from py_scheduler.engine.room.units import Candidates, LiftedUnits, Unit, cost, lift
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import OutOfSteps, Problem, StepBudget
from py_scheduler.engine.search.replay import current
from py_scheduler.engine.search.solver import NoFit, solve
from py_scheduler.model.terms import PodMatch

SEARCHED_TIERS = 2  # the levels below the highest at which a full search is tried
LIFTS_PER_STEP = 3  # an estimate of the pods that can be lifted and put back in one step


class Displacement(NamedTuple):
    placements: list[Placement]
    units: list[Unit]


def displace(
    goal: Goal, rules: Rules, nodes: Nodes, candidates: Candidates, budget: StepBudget, draft: Hold | None = None
) -> Displacement | None:
    """The cluster is left as it was. A `draft`, made on an older picture of it, is kept if it still serves."""
    if not candidates.tiers:
        return None
    problem = ProblemAfterEvictions(goal, rules, nodes)
    if CapacityBounds(problem, NodesAfterEvictions.of(nodes, candidates.tiers[-1][1])).rules_out(goal):
        return None
    for found in chain(_drafted(goal, draft, candidates, nodes.cluster), _attempts(problem, candidates, budget)):
        with nodes.cluster.trial():
            units = Sparing(found.placements, rules, nodes).needed(found.units)
        if units is not None:
            return Displacement(found.placements, units)
    return None


def _drafted(goal: Goal, draft: Hold | None, candidates: Candidates, cluster: Cluster) -> Iterator[Displacement]:
    if draft and (placements := current(goal, draft.placements, cluster)):
        blockers = filter(None, map(cluster.placements.get, work.each(sorted(draft.blockers), 10)))
        yield Displacement(placements, list(dict.fromkeys(filter(None, map(candidates.unit, blockers)))))


def _attempts(problem: ProblemAfterEvictions, candidates: Candidates, budget: StepBudget) -> Iterator[Displacement]:
    """Placements to try: a greedy pass at the lowest cost, and then full searches with more and more pods lifted."""
    goal, cluster = problem.goal, problem.cluster
    found = None
    pricer = VictimPricer(problem, candidates, LiftedUnits(cluster))
    greedy = PreemptingGreedy(pricer)
    with cluster.trial(), suppress(OutOfSteps):
        if greedy.satisfy(goal, problem.scope):
            found = Displacement(greedy.placed, list(pricer.lifted.units))
    _charge(budget, pricer.nodes_priced + greedy.budget.spent)
    if found:
        yield found
    everyone = list(dict.fromkeys(filter(None, map(candidates.unit, _possibly_in_the_way(problem, pricer)))))
    wanted = [term.pods for peers in problem.peers for term in peers.coupling.needs]
    for units in _growing_sets(everyone, wanted, cluster):
        _charge(budget, sum(len(unit.placements) for unit in units) // LIFTS_PER_STEP)
        with cluster.trial():
            lift(units, cluster)
            solved = solve(Problem(goal, problem.rules, problem.scope), budget)
        if not isinstance(solved, NoFit):
            yield Displacement(solved, units)


def _charge(budget: StepBudget, steps: int) -> None:
    """Counts steps without ever raising `OutOfSteps`. They lengthen the root's pause before its next attempt."""
    budget.spend_again(object(), steps)


def _possibly_in_the_way(problem: ProblemAfterEvictions, pricer: VictimPricer) -> list[Placement]:
    """The pods that could be in the way: those on nodes that could serve, or all if a rule looks beyond its node."""
    cluster, after_evictions = problem.cluster, pricer.after_evictions(problem.scope)
    useful = np.zeros(len(after_evictions), np.bool_)
    for peers in problem.peers:
        fits = problem.room(peers, after_evictions) > 0
        looks_beyond_node = peers.coupling.spreads or peers.coupling.avoids
        if looks_beyond_node or (fits & ~problem.rules.feasible(peers.pod, after_evictions)).any():
            return sorted(cluster.placements.values(), key=_by_name)
        useful |= fits
    return sorted(
        (p for name in after_evictions.where(useful).names for p in cluster.on_node(name).values()), key=_by_name
    )


def _by_name(placement: Placement) -> tuple[str, str]:
    return placement.pod.namespace, placement.pod.name


def _growing_sets(units: list[Unit], wanted: list[PodMatch], cluster: Cluster) -> Iterator[list[Unit]]:
    """Growing sets of units, cheapest first. Only the last, which is all of them, has pods that match `wanted`."""
    unwanted = [u for u in units if not any(matches(match, p.pod, cluster) for match in wanted for p in u.placements)]
    within_budgets = [unit for unit in unwanted if not cost([unit]).over_budget]
    levels = sorted({unit.level for unit in within_budgets if unit.size})
    for level in sorted({*levels[:: max(1, len(levels) // SEARCHED_TIERS)][:SEARCHED_TIERS], *levels[-1:]}):
        if len(some := [unit for unit in within_budgets if unit.level <= level]) < len(units):
            yield some
    if len(within_budgets) < len(unwanted) < len(units):
        yield unwanted
    if units:
        yield units
