"""Puts into words why a root that was planned got nothing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from py_scheduler.engine.decisions import Reason, Verdict
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem
from py_scheduler.engine.search.shortfall import SHOWN_CHILDREN, Shortfall, absent, shortfall

NAMED_NODES = 8


def lacks_members(goal: Goal) -> Verdict:
    short = absent(_own(goal))
    return Verdict(Reason.WAITING_FOR_MEMBERS, str(short), short)


def does_not_fit(problem: Problem, *, gave_up: bool) -> Verdict:
    short = shortfall(problem)
    found = f" {short}" if short.fits < short.need else ""
    if gave_up:
        message = f"The search gave up on {_own(problem.goal).ref.name} and will try again; it may still fit.{found}"
        return Verdict(Reason.SEARCH_GAVE_UP, message, short)
    return Verdict(Reason.UNSCHEDULABLE, str(short), short)


def surplus_waits(problem: Problem) -> Verdict:
    parts = list(islice(_left_over(problem, problem.goal, []), SHOWN_CHILDREN))
    message = " ".join([f"{_own(problem.goal).ref.name} has its minimum, and the rest waits.", *map(str, parts)])
    return Verdict(Reason.UNSCHEDULABLE, message.strip(), parts[0] if parts else None)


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


def about_holds(own: Hold | None, others: list[Hold], *, lapsed: bool) -> str:
    """Sentences to add to a verdict, each with a space before it."""
    note = ""
    if own is not None:
        nodes = own.nodes
        some = ", ".join(nodes[:NAMED_NODES]) + (f" and {len(nodes) - NAMED_NODES} more" if nodes[NAMED_NODES:] else "")
        note += f" It is reserving the room that comes free on {some}."
    elif lapsed:
        note += " Its reservation lapsed because no room came free; it will reserve again later."
    if others:
        note += f" Some room is held for {min(hold.order for hold in others).ref}."
    return note
