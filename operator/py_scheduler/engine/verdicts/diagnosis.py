"""Finds out why a goal got nothing. The cluster is left as it was."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem
from py_scheduler.engine.search.shortfall import SHOWN_CHILDREN, Shortfall, absent, shortfall
from py_scheduler.engine.verdicts.facts import DoesNotFit, LacksMembers, Reason, SearchGaveUp, SurplusWaits
from py_scheduler.engine.verdicts.verdict import Verdict


def lacks_members(goal: Goal) -> Verdict:
    return Verdict(Reason.WAITING_FOR_MEMBERS, LacksMembers(absent(_own(goal))))


def does_not_fit(problem: Problem, *, gave_up: bool) -> Verdict:
    if gave_up:
        return Verdict(Reason.SEARCH_GAVE_UP, SearchGaveUp(_own(problem.goal).ref, shortfall(problem)))
    return Verdict(Reason.UNSCHEDULABLE, DoesNotFit(shortfall(problem)))


def surplus_waits(problem: Problem) -> Verdict:
    shortfalls = tuple(islice(_left_over(problem, problem.goal, []), SHOWN_CHILDREN))
    return Verdict(Reason.UNSCHEDULABLE, SurplusWaits(_own(problem.goal).ref, shortfalls))


def _left_over(problem: Problem, goal: Goal, ancestors: list[Goal]) -> Iterator[Shortfall]:
    if not any(True for _ in goal.all_pods()):
        return
    if not goal.reachable:
        yield absent(goal)
    elif goal.missing or goal.leaf:
        more = goal if goal.missing else replace(goal, need=1, have=0)
        yield shortfall(Problem(more.under(ancestors), problem.rules, problem.scope))
    else:
        for child in goal.children:
            yield from _left_over(problem, child, [*ancestors, goal])


def _own(goal: Goal) -> Goal:
    """The root's own goal, without the basic groups around it."""
    return _own(goal.children[0]) if goal.context else goal
