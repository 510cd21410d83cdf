"""Which leaf a pod belongs to. The first way of joining that the pod uses wins."""

from py_scheduler.engine.decisions import Reason
from py_scheduler.engine.derived.jobsets import from_jobset
from py_scheduler.engine.derived.leaderworkersets import from_leaderworkerset
from py_scheduler.engine.derived.owners import from_owner
from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Unresolved
from py_scheduler.engine.derived.workloads import from_workload
from py_scheduler.model import keys
from py_scheduler.model.groups import COSCHEDULING_LEAF, LEAF, NATIVE_LEAF, Group
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod

__all__ = ["Lookup", "Unresolved", "membership", "resolve"]

_USUAL_NAMES = frozenset({keys.SCHEDULER_NAME})


def membership(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str] = _USUAL_NAMES) -> Ref | Unresolved | None:
    """The leaf, which need not exist, or None for a lone pod."""
    found = resolve(pod, lookup, scheduler_names)
    return found.leaf.ref if isinstance(found, Blueprint) else found


def resolve(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str]) -> Ref | Blueprint | Unresolved | None:
    """Like `membership`, but a derived leaf comes with all that it takes to create it."""
    if name := pod.value(keys.POD_GROUP):
        return Ref(LEAF, pod.namespace, name)
    if pod.scheduling_group:
        native = Ref(NATIVE_LEAF, pod.namespace, pod.scheduling_group)
        return native if lookup(native) else native._replace(kind=LEAF)
    found: Blueprint | Unresolved | None
    if pod.value(keys.WORKLOAD) or pod.workload_ref or pod.value(keys.TEMPLATE):
        found = from_workload(pod, lookup)
    elif name := pod.labels.get(keys.COSCHEDULING_POD_GROUP):
        return Ref(COSCHEDULING_LEAF, pod.namespace, name)
    elif pod.scheduler not in scheduler_names:
        return None
    elif JOBSET + "jobset-name" in pod.labels:
        found = from_jobset(pod, lookup, scheduler_names)
    elif LEADERWORKERSET + "name" in pod.labels:
        found = from_leaderworkerset(pod, lookup, scheduler_names)
    else:
        found = from_owner(pod, lookup)
    return _unless_taken(found, lookup) if isinstance(found, Blueprint) else found


def _unless_taken(blueprint: Blueprint, lookup: Lookup) -> Blueprint | Unresolved:
    for want in blueprint.leaf.lineage:
        group = lookup(want.ref)
        if isinstance(group, Group) and group.derived is None:
            message = f"{want.source} needs the name of {want.kind} {want.ref.name}, which py-scheduler didn't create."
            return Unresolved(f"{message} Delete or rename that group.", Reason.INVALID)
    return blueprint
