"""Carries a plan over to a cluster that has changed while the plan was being made."""

from collections.abc import Sequence
from itertools import chain, islice

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.replica import Drift
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.replay import current, replay

Stage = list[Placement]


def redraft(stages: Sequence[Stage], goal: Goal, rules: Rules, nodes: Nodes, drift: Drift) -> list[Stage] | None:
    """The same stages, with another node for each pod that has lost its own. None if it takes a new search.

    The goal and its pods must be as they were.
    """
    cluster = nodes.cluster
    placements = current(goal, [placement for stage in stages for placement in stage], cluster)
    if placements is None:
        return None
    if not undisturbed(placements, rules, nodes, drift):
        with cluster.trial():
            placed = replay(placements, rules, nodes)
        placements = placed or _with_new_nodes(placements, goal, rules, nodes)
    if placements is None:
        return None
    remaining = iter(placements)
    return [list(islice(remaining, len(stage))) for stage in stages]


def undisturbed(placements: Stage, rules: Rules, nodes: Nodes, drift: Drift) -> bool:
    """A quick proof that the plan holds. Where no rule looks beyond a node, only nodes that changed are checked."""
    shapes = {placement.pod.shape for placement in placements}
    if not all(rules.coupling(shape).independent for shape in shapes):
        return False
    # A pod on a node with new labels may now be in another domain.
    moved = (each for name in drift.nodes for each in nodes.cluster.on_node(name).values())
    if any(rules.coupling(each.pod.shape).avoids for each in work.each(chain(drift.placements, moved), 2)):
        return False
    changed = drift.nodes.union(added.node for added in drift.placements)
    with nodes.cluster.trial():
        return replay([each for each in work.each(placements, 0.5) if each.node in changed], rules, nodes) is not None


def _with_new_nodes(placements: Stage, goal: Goal, rules: Rules, nodes: Nodes) -> Stage | None:
    """Keeps each placement that still passes, and moves the others within their required domains."""
    cluster, moved, lost = nodes.cluster, list(placements), []
    keys = sorted({part.topology for part in goal.walk() if part.topology})
    with cluster.trial():
        for index, (pod, node, _) in enumerate(placements):
            if rules.feasible(pod, nodes.only(node), Cure.PLACEMENT)[0]:
                rules.place(pod, node, cluster)
            else:
                lost.append(index)
        for index in lost:
            pod, node, _ = placements[index]
            scope = nodes
            for domains in map(nodes.layout.domains, keys):
                scope = scope.where(scope.pick(domains.ids) == domains.ids[nodes.layout.position[node]])
            if (other := rules.best(pod, scope)) is None:
                return None
            moved[index] = rules.place(pod, other, cluster)
    with cluster.trial():
        return replay(moved, rules, nodes)
