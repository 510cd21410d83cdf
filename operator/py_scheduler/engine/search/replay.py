"""Checks a placement that was made earlier, or under other circumstances, against the cluster as it is now."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model.pods import Pod

PODS_PER_KIND = 4  # with fewer, it is as quick to check them one by one


def current(goal: Goal, placements: Sequence[Placement], cluster: Cluster) -> list[Placement] | None:
    """The placements with today's records of their pods, if they still satisfy the goal within its domains."""
    pending = {pod.uid: pod for pod in work.each(goal.all_pods(), 1)}
    if not all(pod.uid in pending and node in cluster.nodes for pod, node, _ in work.each(placements, 1)):
        return None
    where = {pod.uid: node for pod, node, _ in placements}
    if not (placements and satisfies(goal, where, cluster)):
        return None
    return [placement._replace(pod=pending[placement.pod.uid]) for placement in work.each(placements, 2)]


def satisfies(goal: Goal, where: dict[str, str], cluster: Cluster) -> bool:
    """Whether pods on these nodes, by UID, meet the goal's minimums within its domains. The nodes must exist."""
    return _nodes_if_met(goal, where, cluster) is not None


def _nodes_if_met(goal: Goal, where: dict[str, str], cluster: Cluster) -> list[str] | None:
    """The nodes that a subtree's pods go to, or None unless they satisfy it, and every group below that gets any."""
    nodes = [where[pod.uid] for pod in work.each(goal.pods, 1) if pod.uid in where]
    count = goal.have + len(nodes)
    for child in goal.children:
        below = _nodes_if_met(child, where, cluster)
        if below is None and any(pod.uid in where for pod in child.all_pods()):
            return None
        count += below is not None
        nodes += below or ()
    if goal.topology and nodes:
        values = {cluster.nodes[node].labels.get(goal.topology) for node in nodes}
        if None in values or len(values | ({goal.pinned} - {None})) > 1:
            return None
    return nodes if count >= goal.need else None


def replay(placements: Sequence[Placement], rules: Rules, nodes: Nodes) -> list[Placement] | None:
    """Places the pods, on the undo log, if each passes the filters in some order. Otherwise it changes nothing.

    Returns the placements with the grants that they get now. Pods that need each other pass if each does with the
    others in place.
    """
    cluster = nodes.cluster
    checkpoint = cluster.checkpoint()
    stuck = _place_in_turn(placements, rules, nodes)
    if stuck is not None and _place_together(stuck, rules, nodes):
        return [cluster.placements[placement.pod.uid] for placement in placements]
    cluster.rollback(checkpoint)
    return None


def pass_at_once(placements: Sequence[Placement], rules: Rules, nodes: Nodes) -> bool:
    """A quick proof that `replay` would pass, for pods that bear on each other only by their requests.

    False also if they are not such pods. Each kind of pod is filtered once for all its nodes, and the rest is sums.
    """
    cluster, alike = nodes.cluster, dict[Hashable, tuple[Pod, list[str]]]()
    for pod, node, _ in placements:
        alike.setdefault(rules.identity(pod, cluster), (pod, []))[1].append(node)
    if len(alike) * PODS_PER_KIND > len(placements):
        return False
    wanted: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(len(nodes)))
    for pod, names in alike.values():
        if not rules.coupling(pod.shape).independent or rules.applicable(pod.shape).allocators:
            return False
        work.spend(len(names) / 5 + len(pod.shape.requests) * nodes.pass_ticks)
        counts = nodes.pick(nodes.layout.column(Counter(names)))
        if counts.sum() < len(names) or not rules.feasible(pod, nodes.where(counts > 0)).all():
            return False
        for resource, amount in pod.shape.requests.items():
            if rules.checks(resource):
                wanted[resource] += counts * float(amount)
    return all(((amounts <= nodes.free(resource)) | (amounts == 0)).all() for resource, amounts in wanted.items())


def _place_in_turn(placements: Sequence[Placement], rules: Rules, nodes: Nodes) -> list[Placement] | None:
    """Returns those that wait for a further placement, or None as soon as one is refused for good."""
    waiting = list(placements)
    while True:
        stuck = []
        for placement in waiting:
            pod, there = placement.pod, nodes.only(placement.node)
            if rules.feasible(pod, there)[0]:
                rules.place(pod, placement.node, nodes.cluster)
            elif rules.feasible(pod, there, Cure.PLACEMENT)[0]:
                stuck.append(placement)
            else:
                return None
        if len(stuck) in (0, len(waiting)):
            return stuck
        waiting = stuck


def _place_together(stuck: list[Placement], rules: Rules, nodes: Nodes) -> bool:
    """Places pods that need each other. Returns whether those of each shape pass while all the others are in place."""
    cluster = nodes.cluster
    by_shape: defaultdict[object, list[Placement]] = defaultdict(list)
    for placement in stuck:
        rules.place(placement.pod, placement.node, cluster)
        by_shape[placement.pod.shape].append(placement)
    for alike in by_shape.values():
        for placement in alike:
            cluster.lift(placement.pod.uid)
        if _place_in_turn(alike, rules, nodes) != []:
            return False
    return True
