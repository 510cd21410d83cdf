"""The sets of nodes in which to try a goal, best first.

Preferred levels come narrowest first. Where none holds the goal whole, it gets as few domains as might do, and in the
end all that its required topology allows. Domains that hold live members come before others. Next come those with room
for all pending pods, tightest first, and last those with room only for the minimum, roomiest first. The first part of a
basic group picks the domain for parts of unknown size, so it takes the roomiest.
"""

from collections.abc import Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem

# Sums can flatter a tight domain. After this many fail, the roomiest are the better bet.
TIGHT_TRIES = 12
ROOMY_TRIES = 4


def candidates(problem: Problem, goal: Goal, scope: Nodes, preferred: tuple[str, ...]) -> Iterator[Nodes]:
    """The caller must undo its placements before it asks for the next."""
    scope = problem.allowed(goal, scope)
    required = (goal.topology,) if goal.topology and goal.pinned is None else ()
    if not required and not preferred:
        yield scope
        return
    survey = CapacityBounds(problem, scope)
    for level in range(len(preferred)):
        for domain in _fitting(survey, goal, (*required, *preferred[level:][:1], *_wider(survey, preferred, level))):
            yield from _gathered(problem, goal, domain, preferred[:level])
    for domain in _fitting(survey, goal, required) if required else [scope]:
        yield from _gathered(problem, goal, domain, preferred)


def split_groups(problem: Problem, placed: list[Placement]) -> Iterator[tuple[Goal, tuple[str, ...]]]:
    """Each group with each preferred level, and those above, at which it is split. None if it has live members."""
    wishing = [goal for goal in problem.goal.walk() if goal.preferred]
    if wishing and not any(goal.near for goal in wishing):
        labels = {pod.uid: problem.cluster.nodes[node].labels for pod, node, _ in placed}
        for goal in wishing:
            own = [labels[pod.uid] for pod in goal.all_pods() if pod.uid in labels]
            for levels in (goal.preferred[start:] for start in range(len(goal.preferred))):
                if len({tuple(map(each.get, levels)) for each in own}) > 1:
                    yield goal, levels


def _wider(survey: CapacityBounds, preferred: tuple[str, ...], level: int) -> list[str]:
    """The levels above, which tell two racks of one name apart. One that some nodes lack would shut those out."""
    labelled = survey.ids((preferred[level],)) > 0
    return [key for key in preferred[level + 1 :] if survey.ids((key,))[labelled].all()]


def _fitting(survey: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Iterator[Nodes]:
    copies, ids = survey.copies(goal, keys), survey.ids(keys)
    fitting = (copies >= 1).nonzero()[0]
    room = copies[fitting]
    holds_all = room >= _wish(goal)
    order = fitting[np.lexsort((np.where(holds_all, room, -room), ~holds_all, -_members(survey, goal, keys)[fitting]))]
    rest = order[TIGHT_TRIES:]
    for domain in (*order[:TIGHT_TRIES], *rest[np.argsort(-copies[rest], kind="stable")][:ROOMY_TRIES]):
        yield survey.scope.where(ids == domain)


def _wish(goal: Goal) -> float:
    """All that is pending, as a multiple of the minimum. A basic group that has yet to begin may grow to any size."""
    if (goal.context or goal.ref.kind == "Pod") and (goal.topology or goal.preferred) and not goal.near:
        return np.inf
    if goal.leaf:
        return len(goal.pods) / goal.missing
    children = goal.open_children
    return sum(map(_wish, children)) / goal.missing


def _members(survey: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Floats:
    """How many nodes with live members each domain has."""
    scope = survey.scope
    near = scope.pick(scope.layout.column(dict.fromkeys(goal.near, 1)))
    return survey.total(near, keys)


def _gathered(problem: Problem, goal: Goal, scope: Nodes, levels: tuple[str, ...]) -> Iterator[Nodes]:
    """Ever larger unions of domains of the widest level, each narrowed by the levels below, and then the scope."""
    if levels:
        survey = CapacityBounds(problem, scope)
        for chosen in _fewest(problem, survey, goal, levels[-1:]):
            yield from _gathered(problem, goal, scope.where(np.isin(survey.ids(levels[-1:]), chosen)), levels[:-1])
        if len(levels) > 1:
            yield from _gathered(problem, goal, scope, levels[:-1])
            return
    yield scope


def _fewest(problem: Problem, survey: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Iterator[Ints]:
    share = _share(problem, survey, goal, keys)
    share[0] = 0
    home = _members(survey, goal, keys) > 0
    useful = (share > 0).nonzero()[0]
    order = useful[np.lexsort((-share[useful], ~home[useful]))]
    reach = np.cumsum(share[order]) + 1e-9
    count = int(np.searchsorted(reach, 1)) + 1
    if count > len(order):
        return
    # The last domain need only hold what is left, so it is the tightest that does.
    left = 1 - (reach[count - 2] if count > 1 else 1e-9)
    enough = order[count - 1 :][share[order[count - 1 :]] >= left]
    if len(enough) > 1 and not home[order[count - 1]]:
        yield np.append(order[: count - 1], enough[share[enough].argmin()])
    step = 1
    while count < len(order):
        yield order[:count]
        count, step = count + step, step * 2


def _share(problem: Problem, survey: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Floats:
    """Roughly what part of the goal each domain could take."""
    if goal.leaf and len(problem.members(goal)) == 1:
        return survey.copies(goal, keys).copy()
    if goal.leaf:
        parts = [(survey.total(survey.room(peers), keys), len(pods)) for peers, pods in problem.members(goal).items()]
    else:
        parts = [
            (survey.placeable(child, keys) if child.topology else _share(problem, survey, child, keys), 1)
            for child in goal.open_children
        ]
    # Each part uses up 1/room of a domain, and one that doesn't fit there leaves the domain to the others.
    load = sum(count * (room > 0) / np.maximum(room, 1e-9) for room, count in parts)
    able = sum(count * (room > 0) for room, count in parts)
    share: Floats = (
        np.minimum(able / np.maximum(load, 1e-9), np.where(able < goal.missing, able, np.inf)) / goal.missing
    )
    return share
