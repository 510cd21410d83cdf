"""Finds a placement for a goal's minimum, or proves that there is none, or runs out of steps and says so."""

from enum import Enum, auto

from py_scheduler.engine.bounds import Survey
from py_scheduler.engine.cluster import Placement
from py_scheduler.engine.greedy import Greedy
from py_scheduler.engine.problem import Budget, OutOfSteps, Problem

DEFAULT_STEPS = 4000
# A plan holds up every other root, so retries grow only this far.
MOST_STEPS = 4 * DEFAULT_STEPS


class NoFit(Enum):
    PROVED = auto()
    GAVE_UP = auto()


def solve(problem: Problem, budget: Budget, attempt: int = 0) -> list[Placement] | NoFit:
    """On success the placements stay in the cluster, on the undo log. On failure the cluster is as it was.

    The goal must be reachable and miss something. `attempt` counts earlier searches that gave up, so that a retry
    doesn't repeat them.
    """
    goal, cluster = problem.goal, problem.cluster
    survey = Survey(problem, problem.scope)
    if survey.rules_out(goal):
        return NoFit.PROVED
    checkpoint = cluster.checkpoint()
    try:
        greedy = Greedy(problem, budget)
        if greedy.satisfy(goal, problem.scope):
            return greedy.placed
        if survey.plugins_rule_out(goal):
            return NoFit.PROVED
    except OutOfSteps:
        cluster.rollback(checkpoint)
    return NoFit.GAVE_UP
