"""What a root that has its minimum may still make room for."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from py_scheduler.engine.groups.tree import Tree
from py_scheduler.engine.search.goal import Goal

MOST_GROUPS = 3  # whose pods are tried in one attempt


class Surplus(NamedTuple):
    goal: Goal
    needed: bool = False  # a Job's later wave, which counts as surplus only because an earlier one has finished


def surplus_goals(goal: Goal, tree: Tree) -> list[Surplus]:
    """For a goal that is met. Each leaf's come with ever fewer pods, down to one. A further child is taken whole."""
    groups = islice(_left_over(goal, [], tree), MOST_GROUPS)
    return sorted((each for group in groups for each in group), key=lambda each: not each.needed)


def _left_over(goal: Goal, ancestors: list[Goal], tree: Tree) -> Iterator[list[Surplus]]:
    if goal.missing:
        if goal.reachable:
            yield [Surplus(goal.under(ancestors))]
    elif goal.pods:
        leaf = tree.subtrees.get(goal.ref)
        running = leaf.counted - leaf.credit.counted if leaf else goal.need
        of_jobs = all(pod.owner and pod.owner.kind == "Job" for pod in goal.pods[:1])
        needed = min(len(goal.pods), goal.need - running) if of_jobs else 0
        count, found = needed if needed > 0 else len(goal.pods), []
        while count:
            found.append(Surplus(replace(goal, need=goal.have + count).under(ancestors), needed > 0))
            count //= 2
        yield found
    else:
        for child in goal.children:
            yield from _left_over(child, [*ancestors, goal], tree)
