"""Finds a placement for a goal's minimum, or proves that there is none, or runs out of steps and says so.

Sums come first, then a greedy pass. Only if both leave the question open do the repair search, which is good at
finding, and the exhaustive search, which can also prove, share the rest of the budget.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.exhaustive import Exhaustive
from py_scheduler.engine.search.greedy import Greedy
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.repair import Repair
from py_scheduler.engine.search.stock import Stock
from py_scheduler.engine.search.topology import split_groups

DEFAULT_STEPS = 5000
# A plan holds up every other root, so retries grow only this far.
MOST_STEPS = 10000
# What a greedy pass takes beyond this many steps comes out of the search.
LONG_PASS = 3000
# Up to this many pods the exhaustive search is likely to finish, so it gets most of the budget.
FEW_PODS = 20


class NoFit(Enum):
    PROVED = auto()
    GAVE_UP = auto()


Outcome = list[Placement] | NoFit


def solve(problem: Problem, budget: StepBudget, attempt: int = 0) -> Outcome:
    """On success the placements stay in the cluster, on the undo log. On failure the cluster is as it was.

    The goal must be reachable and miss something. `attempt` counts earlier searches that gave up, so that a retry
    doesn't repeat them.
    """
    survey = CapacityBounds(problem, problem.scope)
    if survey.rules_out(problem.goal):
        return NoFit.PROVED
    checkpoint = problem.cluster.checkpoint()
    for part, method in _methods(problem, survey, budget, attempt):
        with budget.share(part):
            if (outcome := method()) is not None:
                return outcome
        problem.cluster.rollback(checkpoint)
    return NoFit.GAVE_UP


def _methods(
    problem: Problem, survey: CapacityBounds, budget: StepBudget, attempt: int
) -> Iterator[tuple[float, Callable[[], Outcome | None]]]:
    """Each with the part of the remaining budget that it may spend. None leaves the question to the next."""
    stock = cache(partial(Stock, survey, problem, budget))

    def greedy() -> Outcome | None:
        search = Greedy(problem, budget)
        checkpoint = problem.cluster.checkpoint()
        if not search.satisfy(problem.goal, problem.scope):
            return None
        # Preferences that the sums allow may still be met by a search.
        if splits := list(split_groups(problem, search.placed)):
            problem.cluster.rollback(checkpoint)
            with budget.share(1):
                if any(survey.copies(goal, levels).max() >= 1 for goal, levels in splits):
                    closer = repair(require_preferred=True)
                    if len(list(split_groups(problem, closer))) < len(splits):
                        return closer
            problem.cluster.rollback(checkpoint)
            for placement in search.placed:
                problem.cluster.place(placement)
        return search.placed

    def bounds() -> Outcome | None:
        return NoFit.PROVED if survey.plugins_rule_out(problem.goal, budget) else None

    def repair(*, require_preferred: bool = False) -> list[Placement]:
        return Repair(stock(), budget, attempt).run(require_preferred=require_preferred)

    def exhaustive() -> Outcome:
        search = Exhaustive(stock(), budget)
        return search.run() or (NoFit.PROVED if search.complete else NoFit.GAVE_UP)

    before = budget.spent
    yield 0.2, greedy
    budget.forfeit(budget.spent - before - LONG_PASS, 0.6)
    yield 0.2, bounds
    few = len(problem.peers_of) <= FEW_PODS
    if any(goal.preferred for goal in problem.goal.walk()):
        yield 0.05 if few else 0.25, partial(repair, require_preferred=True)
    leaning = any(map(problem.needs_other_pods, problem.peers))
    if few:
        yield 0.05, exhaustive
        yield 0.3 if leaning else 0.15, repair
        yield 1, exhaustive
    else:
        yield 0.4 if leaning else 0.05, exhaustive
        yield 1, repair
