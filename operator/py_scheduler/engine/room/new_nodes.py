"""Room on the nodes that have joined while a gang waits.

An autoscaler adds nodes one at a time, and the gang can't start before the last. If smaller work took the first ones,
the autoscaler would have to go on buying.
"""

from dataclasses import dataclass

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model.nodes import NEW_SECONDS

MOST_COLLECTED = 4096  # pods of one gang


@dataclass(frozen=True, eq=False, kw_only=True)
class NewNodes(Hold):
    """A reservation for only some of a gang's pods. It lapses once no node has come for a while."""


def places_on_new_nodes(goal: Goal, rules: Rules, nodes: Nodes, since: float, now: float) -> list[Placement]:
    """As many of the goal's pods as the nodes created after `since` take, while the last of those is still new."""
    created = nodes.each("created", lambda node: node.created)
    if not len(nodes) or created.max() <= max(since, now - NEW_SECONDS):
        return []
    # A gang with a pod that no node could take would keep the others' room in vain.
    for pod in {pod.shape: pod for pod in work.each(goal.all_pods(), 0.2)}.values():
        possible = rules.feasible(pod, nodes, Cure.EVICTION | Cure.PLACEMENT)
        for resource in filter(rules.checks, pod.shape.requests):
            possible = possible & (nodes.allocatable(resource) >= pod.shape.requests[resource])
        if not possible.any():
            return []
    new = created > since
    if goal.topology:
        new &= nodes.has_label(goal.topology, *filter(None, [goal.pinned]))
        domains = nodes.pick(nodes.layout.domains(goal.topology).ids)
        new &= domains == np.bincount(domains[new], minlength=1).argmax()
    nodes, placements, refused = nodes.where(new), list[Placement](), set()
    with nodes.cluster.trial():
        for leaf in goal.walk() if len(nodes) else ():
            for pod in work.each(leaf.pods[: min(leaf.missing, MOST_COLLECTED - len(placements))], 1):
                if pod.shape not in refused and (node := rules.best(pod, nodes)):
                    placements.append(rules.place(pod, node, nodes.cluster))
                else:
                    refused.add(pod.shape)
    return placements if placements and lapses_at(placements, nodes) > now else []


def lapses_at(placements: list[Placement], nodes: Nodes) -> float:
    return max(nodes.cluster.nodes[each.node].created for each in work.each(placements, 0.2)) + NEW_SECONDS
