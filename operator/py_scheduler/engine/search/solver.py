"""Finds a placement for a goal's minimum, or proves that there is none, or runs out of steps and says so.

Capacity bounds come first, then a greedy pass. If neither decides, two searches share the rest of the budget: the
repair search, which is good at finding placements, and the exhaustive search, which can also prove there is none.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial
from typing import Literal

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.exhaustive import Exhaustive
from py_scheduler.engine.search.greedy import Greedy
from py_scheduler.engine.search.matrices import Matrices
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.repair import Repair
from py_scheduler.engine.search.topology import split_groups

DEFAULT_STEPS = 5000
# A round of the repair search costs in proportion to the pods, so a large goal gets more.
STEPS_PER_POD = 20
# Neither that nor a retry takes a search beyond this.
MOST_STEPS = 10000
# A search that gave up is repeated this many times with more steps, whether or not the cluster changes.
TIMED_RETRIES = 4
# The steps that a greedy pass takes beyond this many are deducted from the budget of the searches after it.
LONG_PASS = 3000
# Up to this many pods the exhaustive search is likely to finish, so it gets most of the budget.
FEW_PODS = 20


class NoFit(Enum):
    PROVED = auto()
    GAVE_UP = auto()

    def __bool__(self) -> Literal[False]:
        return False


Outcome = list[Placement] | NoFit


def steps_for(tries: int, pods: int) -> int:
    """The budget of a search for so many pods, after so many searches have given up."""
    first = DEFAULT_STEPS + STEPS_PER_POD * max(0, pods - FEW_PODS)
    return min(MOST_STEPS, first << tries if tries <= TIMED_RETRIES else first)


def solve(problem: Problem, budget: StepBudget, attempt: int = 0) -> Outcome:
    """On success the placements stay in the cluster, on the undo log. On failure the cluster is as it was.

    The goal must be reachable and miss something. `attempt` counts earlier searches that gave up, so that a retry
    doesn't repeat them.
    """
    bounds = CapacityBounds(problem, problem.scope)
    if bounds.rules_out(problem.goal):
        return NoFit.PROVED
    checkpoint = problem.cluster.checkpoint()
    for part, method in _methods(problem, bounds, budget, attempt):
        with budget.share(part):
            if (outcome := method()) is not None:
                return outcome
        problem.cluster.rollback(checkpoint)
    return NoFit.GAVE_UP


def _methods(
    problem: Problem, bounds: CapacityBounds, budget: StepBudget, attempt: int
) -> Iterator[tuple[float, Callable[[], Outcome | None]]]:
    """The methods in order, each with its part of the remaining budget. One that returns None has not decided."""
    matrices = cache(partial(Matrices, bounds, problem, budget))

    def greedy() -> Outcome | None:
        search = Greedy(problem, budget)
        checkpoint = problem.cluster.checkpoint()
        if not search.satisfy(problem.goal, problem.scope):
            return None
        # If a group was split at a preferred level that could hold it, the repair search may do better.
        if splits := list(split_groups(problem, search.placed)):
            problem.cluster.rollback(checkpoint)
            with budget.share(1):
                if any(bounds.copies(goal, levels).max() >= 1 for goal, levels in splits):
                    closer = repair(require_preferred=True)
                    if len(list(split_groups(problem, closer))) < len(splits):
                        return closer
            problem.cluster.rollback(checkpoint)
            for placement in search.placed:
                problem.cluster.place(placement)
        return search.placed

    def filter_bounds() -> Outcome | None:
        return NoFit.PROVED if bounds.plugins_rule_out(problem.goal, budget) else None

    def repair(*, require_preferred: bool = False) -> list[Placement]:
        return Repair(matrices(), budget, attempt).run(require_preferred=require_preferred)

    def exhaustive() -> Outcome:
        search = Exhaustive(matrices(), budget)
        return search.run() or (NoFit.PROVED if search.complete else NoFit.GAVE_UP)

    before = budget.spent
    yield 0.2, greedy
    budget.forfeit(budget.spent - before - LONG_PASS, 0.6)
    yield 0.2, filter_bounds
    few = len(problem.peers_of) <= FEW_PODS
    if any(goal.preferred for goal in problem.goal.walk()):
        yield 0.05 if few else 0.25, partial(repair, require_preferred=True)
    dependent = any(map(problem.needs_other_pods, problem.peers))
    if few:
        yield 0.05, exhaustive
        yield 0.3 if dependent else 0.15, repair
        yield 1, exhaustive
    else:
        yield 0.4 if dependent else 0.05, exhaustive
        yield 1, repair
