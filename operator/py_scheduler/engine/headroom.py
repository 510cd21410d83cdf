"""Keeps a plan within the headroom that the policy gives its root."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.verdicts.facts import OverHeadroom
from py_scheduler.model.meta import Ref


def excess(root: Ref, placements: Iterable[Placement], headroom: Mapping[str, int]) -> OverHeadroom | None:
    return _charge(root, placements, Counter(), headroom) if headroom else None


def trimmed(plan: Bind, headroom: Mapping[str, int]) -> Bind | OverHeadroom:
    """As much of the plan as is allowed, in whole stages and then pod by pod; or why not even its first part is."""
    if not headroom:
        return plan
    taken: Counter[str] = Counter()
    for kept, part in enumerate([*plan.stages, *([placement] for placement in plan.surplus)]):
        if over := _charge(plan.root, part, taken, headroom):
            surplus = plan.surplus[: max(0, kept - len(plan.stages))]
            return replace(plan, stages=plan.stages[:kept], surplus=surplus) if kept else over
    return plan


def _charge(
    root: Ref, placements: Iterable[Placement], taken: Counter[str], headroom: Mapping[str, int]
) -> OverHeadroom | None:
    for placement in placements:
        taken.update(placement.pod.shape.requests)
    over = (name for name, most in headroom.items() if taken[name] > max(0, most))
    return next((OverHeadroom(root, name, taken[name], max(0, headroom[name])) for name in over), None)
