"""The group of a pod whose Job or StatefulSet asks for one."""

from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Source, Unresolved, lone_leaf, shortage, staged
from py_scheduler.model.jobs import CronJob, Job
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod

OWNERS = {("batch/v1", "Job"), ("apps/v1", "StatefulSet")}

_ORDERED = staged(
    "With podManagementPolicy: OrderedReady each pod is created only once the one before is ready, so they are placed "
    "one at a time. For a gang, use podManagementPolicy: Parallel."
)


def from_owner(pod: Pod, lookup: Lookup) -> Blueprint | Unresolved | None:
    owner = pod.owner
    if owner is None or (owner.api_version, owner.kind) not in OWNERS:
        return None
    source = Source(Ref(owner.kind, pod.namespace, owner.name), owner.uid, owner.api_version)
    found = lookup(source.ref)
    if not isinstance(found, Job | Controller) or found.uid != owner.uid:
        return Unresolved(f"Waiting to see {source}, which owns the pod and says whether it is in a gang.")
    outer, inner = found.wishes, found.template.wishes
    if found.owner and (found.owner.api_version, found.owner.kind) == ("batch/v1", "CronJob"):
        cron = lookup(Ref("CronJob", pod.namespace, found.owner.name))
        if isinstance(cron, CronJob) and cron.uid == found.owner.uid:
            outer = outer.over(cron.wishes)
    wishes = inner.over(outer)
    if outer.gang is False or inner.gang is False:
        return None
    if wishes.problem:
        return source.invalid(wishes.problem)
    if not (wishes.gang or wishes.topology or wishes.preferred or wishes.disrupt_all):
        return None
    if found.deleting:
        return source.leaving()
    size = found.size
    if not wishes.gang or (isinstance(found, Controller) and found.ordered):
        return Blueprint(lone_leaf(source, (), outer, inner, None, size), (_ORDERED,) if wishes.gang else ())
    leaf = lone_leaf(source, (), outer, inner, wishes.minimum or size, size, None if wishes.minimum else size)
    return Blueprint(leaf, shortage(wishes, size))
