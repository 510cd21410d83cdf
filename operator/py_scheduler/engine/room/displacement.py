"""Places a goal where the pods in its way cost least, and then spares each of them that need not go.

Preemption and reservation both rest on this. They differ in which pods may go, and in what that costs.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.blockers import Blocked
from py_scheduler.engine.nodes.census import selects
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.cheapest_set import cheapest_set
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.obstacles import EvictionProblem
from py_scheduler.engine.room.preempting_greedy import PreemptingGreedy
from py_scheduler.engine.room.pricing import VictimPricer
from py_scheduler.engine.room.sparing import without_needless_units
from py_scheduler.engine.room.units import Candidates, Displacement, Unit, cost, lift
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import OutOfSteps, Peers, Problem, StepBudget
from py_scheduler.engine.search.replay import current
from py_scheduler.engine.search.solver import NoFit, solve, steps_for
from py_scheduler.model.terms import PodMatch

SEARCHED_TIERS = 2  # the levels below the highest at which a full search is tried
LIFTS_PER_STEP = 3  # an estimate of the pods that can be lifted and put back in one step


def displace(
    goal: Goal,
    rules: Rules,
    nodes: Nodes,
    candidates: Candidates,
    budget: StepBudget,
    draft: Hold | None = None,
    *,
    tries: int = 0,
    least: bool = False,
) -> Displacement | NoFit:
    """The cluster is left as it was. A `draft`, made on an older picture of it, is kept if it still serves.

    `tries` counts the earlier searches that gave up. With `least`, cheaper sets than the first are searched for.
    """
    if not candidates.tiers:
        return NoFit.PROVED
    problem = EvictionProblem(goal, rules, nodes, candidates)
    if CapacityBounds(problem, problem.after_evictions(nodes)).rules_out(goal):
        return NoFit.PROVED
    for drafted in _drafted(goal, draft, candidates, nodes.cluster):
        if spared := without_needless_units(drafted, rules, nodes):
            return spared
    outcome = NoFit.PROVED
    for found in _attempts(problem, budget, tries):
        if isinstance(found, NoFit):
            outcome = found
        elif spared := without_needless_units(found, rules, nodes):
            return cheapest_set(problem, spared) if least else spared
    return outcome


def _drafted(goal: Goal, draft: Hold | None, candidates: Candidates, cluster: Cluster) -> Iterator[Displacement]:
    if draft and (placements := current(goal, draft.placements, cluster)):
        blockers = filter(None, map(cluster.placements.get, work.each(work.ordered(list(draft.blockers), str, 1), 2)))
        yield Displacement(placements, list(dict.fromkeys(filter(None, map(candidates.unit, blockers)))))


def _attempts(problem: EvictionProblem, budget: StepBudget, tries: int) -> Iterator[Displacement | NoFit]:
    """Placements to try: a greedy pass at the lowest cost, and then full searches with more and more pods lifted.

    The last search has all the steps that it would have on an empty cluster. If it fails, why is yielded.
    """
    goal, cluster = problem.goal, problem.cluster
    found = None
    pricer = VictimPricer(problem)
    greedy = PreemptingGreedy(pricer)
    with cluster.trial(), suppress(OutOfSteps):
        if greedy.satisfy(goal, problem.scope):
            found = Displacement(greedy.placed, list(pricer.lifted.units))
    _charge(budget, pricer.nodes_priced + greedy.budget.spent)
    if found:
        yield found
    everyone = _possibly_in_the_way(problem)
    wanted = list(dict.fromkeys(term.pods for peers in work.each(problem.peers, 1) for term in peers.coupling.needs))
    for units in _growing_sets(everyone, wanted, cluster):
        _charge(budget, sum(len(unit.placements) for unit in work.each(units, 0.2)) // LIFTS_PER_STEP)
        with cluster.trial():
            lift(units, cluster)
            last = units is everyone
            steps = StepBudget(steps_for(tries, len(problem.peers_of))) if last else budget
            solved = solve(Problem(goal, problem.rules, problem.scope), steps, tries)
        if not isinstance(solved, NoFit):
            yield Displacement(solved, units)
        elif last:
            yield solved


def _charge(budget: StepBudget, steps: int) -> None:
    """Counts steps without ever raising `OutOfSteps`. They lengthen the root's pause before its next attempt."""
    budget.spend_again(object(), steps)


def _possibly_in_the_way(problem: EvictionProblem) -> list[Unit]:
    """The units on nodes that could serve, and those that refusals name. All, if a rule that names none refuses."""
    cluster, after_evictions = problem.cluster, problem.after_evictions(problem.scope)
    useful = np.zeros(len(after_evictions), np.bool_)
    placements: Iterable[Placement]
    for peers in problem.peers:
        fits = problem.room(peers, after_evictions) > 0
        if peers.coupling.unknown and _refused_unexplained(peers, problem.rules, after_evictions.where(fits)):
            placements = cluster.placements.values()
            break
        useful |= fits
    else:
        placements = (each for name in after_evictions.where(useful).names for each in cluster.on_node(name).values())
    units = chain(filter(None, map(problem.candidates.unit, work.each(placements, 1))), problem.blocking_units())
    return work.ordered(list(dict.fromkeys(work.each(units, 0.3))), _by_name, 1)


def _refused_unexplained(peers: Peers, rules: Rules, nodes: Nodes) -> bool:
    """Whether a filter to which any pod may matter refuses one of the nodes, without naming the pods behind that."""
    return any(
        refusal.cure is not Cure.NONE and not isinstance(refusal, Blocked) and plugin.coupling(peers.pod.shape).unknown
        for plugin, refusal in rules.refusals(peers.pod, nodes)
    )


def _by_name(unit: Unit) -> tuple[str, str]:
    pod = unit.placements[0].pod
    return pod.namespace, pod.name


def _growing_sets(units: list[Unit], wanted: list[PodMatch], cluster: Cluster) -> Iterator[list[Unit]]:
    """Growing sets of units, cheapest first. Only the last, which is all of them, has pods that match `wanted`."""
    unwanted = [
        unit
        for unit in work.each(units, 1)
        if not any(selects(match, placement.pod, cluster) for match in wanted for placement in unit.placements)
    ]
    within_budgets = [unit for unit in work.each(unwanted, 0.2) if not (unit.charges and cost([unit]).over_budget)]
    levels = work.ordered(list({unit.level for unit in work.each(within_budgets, 0.2) if unit.size}), float, 0.5)
    for level in sorted({*levels[:: max(1, len(levels) // SEARCHED_TIERS)][:SEARCHED_TIERS], *levels[-1:]}):
        if len(some := [unit for unit in work.each(within_budgets, 0.1) if unit.level <= level]) < len(units):
            yield some
    if len(within_budgets) < len(unwanted) < len(units):
        yield unwanted
    if units:
        yield units
