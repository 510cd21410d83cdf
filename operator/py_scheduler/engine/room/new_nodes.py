"""Room on the nodes that have joined while a gang waits.

An autoscaler adds nodes one at a time, and the gang can't start before the last. If smaller work took the first ones,
the autoscaler would have to go on buying.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.holds import Hold, Kept
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model.nodes import NEW_SECONDS
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

MOST_COLLECTED = 4096  # pods of one gang


@dataclass(frozen=True, eq=False, kw_only=True)
class NewNodes(Hold):
    """A reservation for only some of a gang's pods. It lapses once no node has come for a while."""

    keeps = Kept.NEW_NODES


def places_on_new_nodes(goal: Goal, rules: Rules, nodes: Nodes, since: float, now: float) -> list[Placement]:
    """As many of the goal's pods as the nodes created after `since` take, while the last of those is still new."""
    created = nodes.each("created", lambda node: node.created)
    if not len(nodes) or created.max() <= max(since, now - NEW_SECONDS):
        return []
    # A gang with a pod that no node could take would keep the others' room in vain.
    for pod in _one_of_each_shape(goal):
        possible = rules.feasible(pod, nodes, Cure.EVICTION | Cure.PLACEMENT)
        for resource in filter(rules.checks, pod.shape.requests):
            possible = possible & (nodes.allocatable(resource) >= pod.shape.requests[resource])
        if not possible.any():
            return []
    placements: list[Placement] = []
    with nodes.cluster.trial():
        _collect(goal, rules, nodes.where(created > since), placements, set())
    return placements if placements and lapses_at(placements, nodes) > now else []


def _collect(goal: Goal, rules: Rules, nodes: Nodes, placements: list[Placement], refused: set[Shape]) -> None:
    """Adds to `placements`. `refused` has the shapes for which these nodes are known to have no place."""
    if goal.topology:
        nodes = nodes.where(nodes.has_label(goal.topology, *filter(None, [goal.pinned])))
        usable = np.zeros(len(nodes), dtype=bool)
        for pod in _one_of_each_shape(goal):
            if len(nodes) and pod.shape not in refused:
                usable |= rules.feasible(pod, nodes)
        if not usable.any():
            return
        domains = nodes.pick(nodes.layout.domains(goal.topology).ids)
        nodes, refused = nodes.where(domains == np.bincount(domains[usable]).argmax()), set(refused)
    for pod in work.each(goal.pods[: min(goal.missing, MOST_COLLECTED - len(placements))], 1):
        if pod.shape not in refused and (node := rules.best(pod, nodes)):
            placements.append(rules.place(pod, node, nodes.cluster))
        else:
            refused.add(pod.shape)
    missing = goal.missing
    for child in work.each(goal.open_children, 1):
        before = len(placements)
        if missing and before < MOST_COLLECTED:
            _collect(child, rules, nodes, placements, refused)
            missing -= len(placements) > before


def _one_of_each_shape(goal: Goal) -> Iterable[Pod]:
    return {pod.shape: pod for pod in work.each(goal.all_pods(), 0.2)}.values()


def lapses_at(placements: list[Placement], nodes: Nodes) -> float:
    return max(nodes.cluster.nodes[each.node].created for each in work.each(placements, 0.2)) + NEW_SECONDS
