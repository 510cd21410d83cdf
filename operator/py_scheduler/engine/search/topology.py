"""The sets of nodes in which to try a goal, best first.

Preferred levels are tried narrowest first. If no single domain of a level holds the goal, it is tried in as few domains
as might do, and in the end on all the nodes that its required topology allows.

The domains of one level come in this order:
1. those that hold live members;
2. those with room for all pending pods, tightest first;
3. those with room only for the minimum, roomiest first.

The first part of a basic group takes the roomiest domain, since parts of unknown size will have to follow it there.
"""

from collections.abc import Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem

# A tight domain may pass the capacity bounds and still not fit. After TIGHT_TRIES domains, the roomiest are tried.
TIGHT_TRIES = 12
ROOMY_TRIES = 4


def candidates(problem: Problem, goal: Goal, scope: Nodes, preferred: tuple[str, ...]) -> Iterator[Nodes]:
    """The caller must undo its placements before it asks for the next."""
    scope = problem.allowed(goal, scope)
    required = (goal.topology,) if goal.topology and goal.pinned is None else ()
    if not required and not preferred:
        yield scope
        return
    bounds = CapacityBounds(problem, scope)
    for level in range(len(preferred)):
        for domain in _fitting(bounds, goal, (*required, *preferred[level:][:1], *_wider(bounds, preferred, level))):
            yield from _unions(problem, goal, domain, preferred[:level])
    for domain in _fitting(bounds, goal, required) if required else [scope]:
        yield from _unions(problem, goal, domain, preferred)


def split_groups(problem: Problem, placed: list[Placement]) -> Iterator[tuple[Goal, tuple[str, ...]]]:
    """Each group that lies in several domains of a preferred level, with that level and the wider ones.

    Yields nothing if any group with preferred levels has live members.
    """
    preferring = [goal for goal in problem.goal.walk() if goal.preferred]
    if preferring and not any(goal.near for goal in preferring):
        labels = {pod.uid: problem.cluster.nodes[node].labels for pod, node, _ in placed}
        for goal in preferring:
            own = [labels[pod.uid] for pod in goal.all_pods() if pod.uid in labels]
            for levels in (goal.preferred[start:] for start in range(len(goal.preferred))):
                if len({tuple(map(each.get, levels)) for each in own}) > 1:
                    yield goal, levels


def _wider(bounds: CapacityBounds, preferred: tuple[str, ...], level: int) -> list[str]:
    """The wider levels, which tell apart two racks of one name. A level that some of the nodes lack is left out."""
    labelled = bounds.ids((preferred[level],)) > 0
    return [key for key in preferred[level + 1 :] if bounds.ids((key,))[labelled].all()]


def _fitting(bounds: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Iterator[Nodes]:
    """The single domains that the capacity bounds allow, best first."""
    copies, ids = bounds.copies(goal, keys), bounds.ids(keys)
    fitting = (copies >= 1).nonzero()[0]
    room = copies[fitting]
    holds_all = room >= _pending_ratio(goal)
    order = fitting[np.lexsort((np.where(holds_all, room, -room), ~holds_all, -_members(bounds, goal, keys)[fitting]))]
    rest = order[TIGHT_TRIES:]
    for domain in (*order[:TIGHT_TRIES], *rest[np.argsort(-copies[rest], kind="stable")][:ROOMY_TRIES]):
        yield bounds.scope.where(ids == domain)


def _pending_ratio(goal: Goal) -> float:
    """The pending pods as a multiple of the minimum. Infinite for a basic group with no live members: it may grow."""
    if (goal.context or goal.ref.kind == "Pod") and (goal.topology or goal.preferred) and not goal.near:
        return np.inf
    if goal.leaf:
        return len(goal.pods) / goal.missing
    children = goal.open_children
    return sum(map(_pending_ratio, children)) / goal.missing


def _members(bounds: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Floats:
    """How many nodes with live members each domain has."""
    scope = bounds.scope
    near = scope.pick(scope.layout.column(dict.fromkeys(goal.near, 1)))
    return bounds.total(near, keys)


def _unions(problem: Problem, goal: Goal, scope: Nodes, levels: tuple[str, ...]) -> Iterator[Nodes]:
    """Ever larger unions of domains of the widest level, each narrowed by the levels below, and then the scope."""
    if levels:
        bounds = CapacityBounds(problem, scope)
        for chosen in _fewest(problem, bounds, goal, levels[-1:]):
            yield from _unions(problem, goal, scope.where(np.isin(bounds.ids(levels[-1:]), chosen)), levels[:-1])
        if len(levels) > 1:
            yield from _unions(problem, goal, scope, levels[:-1])
            return
    yield scope


def _fewest(problem: Problem, bounds: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Iterator[Ints]:
    """Sets of domain ids that might hold the goal together: the fewest first, and then ever more."""
    share = _share(problem, bounds, goal, keys)
    share[0] = 0
    has_members = _members(bounds, goal, keys) > 0
    useful = (share > 0).nonzero()[0]
    order = useful[np.lexsort((-share[useful], ~has_members[useful]))]
    reach = np.cumsum(share[order]) + 1e-9
    count = int(np.searchsorted(reach, 1)) + 1
    if count > len(order):
        return
    # The last domain need only hold what is left, so it is the tightest that does.
    left = 1 - (reach[count - 2] if count > 1 else 1e-9)
    enough = order[count - 1 :][share[order[count - 1 :]] >= left]
    if len(enough) > 1 and not has_members[order[count - 1]]:
        yield np.append(order[: count - 1], enough[share[enough].argmin()])
    step = 1
    while count < len(order):
        yield order[:count]
        count, step = count + step, step * 2


def _share(problem: Problem, bounds: CapacityBounds, goal: Goal, keys: tuple[str, ...]) -> Floats:
    """Roughly what part of the goal each domain could take."""
    if goal.leaf and len(problem.members(goal)) == 1:
        return bounds.copies(goal, keys).copy()
    if goal.leaf:
        parts = [(bounds.total(bounds.room(peers), keys), len(pods)) for peers, pods in problem.members(goal).items()]
    else:
        parts = [
            (bounds.placeable(child, keys) if child.topology else _share(problem, bounds, child, keys), 1)
            for child in goal.open_children
        ]
    # Each part uses up 1/room of a domain, and one that doesn't fit there leaves the domain to the others.
    load = sum(count * (room > 0) / np.maximum(room, 1e-9) for room, count in parts)
    able = sum(count * (room > 0) for room, count in parts)
    share: Floats = (
        np.minimum(able / np.maximum(load, 1e-9), np.where(able < goal.missing, able, np.inf)) / goal.missing
    )
    return share
