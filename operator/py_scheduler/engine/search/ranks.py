"""Rank order: collective traffic runs between neighbours in rank, so they should be neighbours in the cluster."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import has_own_preferences
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem
from py_scheduler.model import keys
from py_scheduler.model.pods import LEADERWORKERSET, Pod


def packs_by_rank(leaf: Goal) -> bool:
    """Whether a leaf's pods should sit as close as they can: they are ranked, and have no preferences of their own."""
    if leaf.need + len(leaf.pods) <= 2:
        return False
    return all(
        pod.rank is not None and not has_own_preferences(pod.shape) and (leaf.preferred or not _is_replica(pod))
        for pod in work.each(leaf.pods, 4)
    )


def best_scored_nodes(problem: Problem, leaf: Goal, scope: Nodes) -> Nodes | None:
    """The nodes with the best `Score.firm_score`, as many as the leaf needs. None if that would exclude no node."""
    pod, rules = leaf.pods[0], problem.rules
    nodes = scope.where(rules.feasible(pod, scope))
    if len(nodes) < 2:
        return None
    points = np.zeros(len(nodes))
    for score, _ in rules.applicable(pod.shape).scores:
        if (opinion := score.plugin.firm_score(pod, nodes)) is not None:
            points += score.weight * opinion
    if points.min() == points.max():
        return None
    order = np.argsort(-points, kind="stable")
    room = np.minimum(problem.room(problem.peers_of[pod.uid], nodes), leaf.missing)
    last = order[min(int(np.searchsorted(np.cumsum(room[order]), leaf.missing)), len(order) - 1)]
    return nodes.where(points >= points[last]) if points[last] > points.min() else None


def _is_replica(pod: Pod) -> bool:
    """Whether it is in a StatefulSet and has no devices. That is likely a database, which must survive a lost node."""
    stateful = pod.owner is not None and pod.owner.kind == "StatefulSet" and LEADERWORKERSET + "name" not in pod.labels
    return stateful and not any("/" in resource for resource in pod.shape.requests)


def in_rank_order(problem: Problem, placements: list[Placement]) -> list[Placement]:
    """Swaps interchangeable pods of each leaf, so that consecutive ranks fill one node and one domain before the next.

    The same nodes are used. If only some of the pods were placed, those at the front of the leaf get the places.
    """
    slot_of = {placement.pod.uid: slot for slot, placement in enumerate(work.each(placements, 1))}
    reordered = list(placements)
    for leaf, levels in _leaves(problem.goal, ()):
        for pods in problem.members(leaf).values():
            slots = sorted(slot_of[pod.uid] for pod in pods if pod.uid in slot_of)
            if len(slots) > 1 and pods[0].rank is not None:
                places = _places(problem, [placements[slot].node for slot in slots], (keys.ZONE, *levels, keys.RACK))
                slots = work.ordered(slots, partial(_place_of, places, placements), 3)
            for slot, pod in work.each(zip(slots, pods, strict=False), 2):
                reordered[slot] = placements[slot]._replace(pod=pod)
    return reordered


def _place_of(places: dict[str, list[int]], placements: list[Placement], slot: int) -> list[int]:
    return places[placements[slot].node]


def _leaves(goal: Goal, levels: tuple[str, ...]) -> Iterator[tuple[Goal, tuple[str, ...]]]:
    """Each leaf with the preferred levels that bear on it."""
    levels += goal.preferred[::-1]
    if goal.leaf:
        yield goal, levels
    for child in goal.children:
        yield from _leaves(child, levels)


def _places(problem: Problem, nodes: list[str], levels: tuple[str, ...]) -> dict[str, list[int]]:
    """A sort key for each node that keeps every domain together, in the order in which they were first used."""
    first_use: defaultdict[tuple[str | None, ...], int] = defaultdict(lambda: len(first_use))
    widest_first = sorted(levels, key=lambda key: len(problem.cluster.layout.domains(key).values))
    places = {}
    for name in work.each(dict.fromkeys(nodes), 5):
        path = (*map(problem.cluster.nodes[name].labels.get, widest_first), name)
        places[name] = [first_use[path[: depth + 1]] for depth in range(len(path))]
    return places
