"""Keeps a plan within the limits that the policy gives its root."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Cluster, HeldPlacement, Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Limit
from py_scheduler.engine.roots import Root
from py_scheduler.engine.verdicts.facts import OverHeadroom
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


def charge(limit: Limit, placement: Placement, cluster: Cluster) -> int:
    node = cluster.nodes.get(placement.node)
    applies = not limit.model or (node is not None and node.labels.get(limit.model_label) == limit.model)
    return placement.amounts.get(limit.resource, 0) if applies else 0


def total(limit: Limit, placements: Iterable[Placement], cluster: Cluster) -> int:
    return sum(charge(limit, each, cluster) for each in work.each(placements, 1))


def excess(
    root: Ref, placements: Sequence[Placement], limits: Sequence[Limit], cluster: Cluster
) -> OverHeadroom | None:
    return _first_over(root, ((limit, total(limit, placements, cluster)) for limit in limits))


def least_excess(
    root: Ref, least: Mapping[str, int], limits: Sequence[Limit], *, on_models: bool = False
) -> OverHeadroom | None:
    """Wherever the root would go; or, with `on_models`, if all of it went to any one model."""
    for limit in limits:
        if (amount := least.get(limit.resource, 0)) > limit.left and amount and (on_models or not limit.model):
            return _first_over(root, [(limit, amount)])
    return None


def _trimmed(plan: Bind, limits: Sequence[Limit], cluster: Cluster) -> Bind | OverHeadroom:
    """As much of the plan as is allowed, in whole stages and then pod by pod; or why not even its first part is."""
    taken = [0] * len(limits)
    for kept, part in enumerate([*plan.stages, *([placement] for placement in plan.surplus)]):
        taken = [before + total(limit, part, cluster) for limit, before in zip(limits, taken, strict=True)]
        if over := _first_over(plan.root, zip(limits, taken, strict=True)):
            surplus = plan.surplus[: max(0, kept - len(plan.stages))]
            return replace(plan, stages=plan.stages[:kept], surplus=surplus) if kept else over
    return plan


def within(
    plan: Bind, limits: Sequence[Limit], nodes: Nodes, plan_on: Callable[[Nodes], Bind | None]
) -> Bind | OverHeadroom:
    """If a plan takes too much of one model, another is sought that leaves the rest of that model alone."""
    asked: dict[str, int] = {}
    for placement in work.each(plan.placements, 1):
        for name, amount in placement.amounts.items():
            asked[name] = asked.get(name, 0) + amount
    if least_excess(plan.root, asked, limits, on_models=True) is None:
        return plan
    first = allowed = _trimmed(plan, limits, nodes.cluster)
    by_name = {(each.queue, each.resource, each.model): each for each in limits}
    with nodes.cluster.trial():
        while isinstance(allowed, OverHeadroom) and allowed.model:
            limit = by_name.pop((allowed.queue, allowed.resource, allowed.model), None)
            nodes = _narrowed(limit, plan.placements, nodes) if limit else nodes
            if limit is None or (other := plan_on(nodes)) is None:
                break
            allowed = _trimmed(plan := other, limits, nodes.cluster)
    return allowed if isinstance(allowed, Bind) else first


def open_nodes(
    root: Root, least: Mapping[str, int], limits: Sequence[Limit], rules: Rules, nodes: Nodes
) -> Nodes | OverHeadroom:
    """Without the models of which too little is left; or the limit on one, if the root can use no other."""
    short = [each for each in limits if each.model and least.get(each.resource, 0) > max(0, each.left)]
    if not short:
        return nodes
    pod, others = root.pods[0], nodes
    for limit in short:
        others = others.where(~others.has_label(limit.model_label, limit.model))
    able = ~rules.statically_refused(pod, others)
    for limit in short:
        able &= others.allocatable(limit.resource) >= pod.shape.requests.get(limit.resource, 0)
    if able.any():
        return others
    usable = ~rules.statically_refused(pod, nodes)
    met = (each for each in short if (usable & nodes.has_label(each.model_label, each.model)).any())
    return _first_over(root.ref, ((each, least[each.resource]) for each in met)) or nodes


def _narrowed(limit: Limit, placements: Sequence[Placement], nodes: Nodes) -> Nodes:
    """Leaves of a model only the room that the first placements take within its limit. Call it within a trial."""
    cluster, left = nodes.cluster, limit.left
    kept: Counter[str] = Counter()
    for placement in work.each(placements, 1):
        if 0 < (amount := charge(limit, placement, cluster)) <= left:
            kept[placement.node] += amount
            left -= amount
    for node, amount in kept.items():
        if (rest := nodes.only(node).free(limit.resource).item() - amount) > 0:
            uid = f"limit/{limit.queue}/{limit.resource}/{node}/{cluster.checkpoint()}"
            filler = Pod(uid=uid, namespace="", name="", shape=Shape(requests={limit.resource: rest}))
            cluster.place(HeldPlacement(filler, node))
    return nodes.where(~nodes.has_label(limit.model_label, limit.model) | (nodes.pick(nodes.layout.column(kept)) > 0))


def _first_over(root: Ref, amounts: Iterable[tuple[Limit, int]]) -> OverHeadroom | None:
    for limit, amount in amounts:
        if amount > (left := max(0, limit.left)):
            return OverHeadroom(root, limit.resource, amount, left, limit.queue, limit.model)
    return None
