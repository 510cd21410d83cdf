"""The group of a pod whose Job, StatefulSet, ReplicaSet or Deployment asks for one.

A Deployment has one group for all its ReplicaSets, so that in a rollout the old pods count for the new.
"""

from msgspec.structs import replace

from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Source, Unresolved, one_group, shortage, staged
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model.devices.entries import NO_GROUP_TEMPLATES
from py_scheduler.model.foreign.keys import GROUP_NAMES
from py_scheduler.model.groups import LEAF
from py_scheduler.model.jobs import CronJob, Job
from py_scheduler.model.meta import Owner
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.wishes import NO_WISHES, Wishes

OWNERS = {("batch/v1", "Job"), ("apps/v1", "StatefulSet"), ("apps/v1", "ReplicaSet")}

_ORDERED = staged(
    "With podManagementPolicy: OrderedReady each pod is created only once the one before is ready, so the first is "
    "placed only where all fit, and room is held for the others."
)


def from_owner(pod: Pod, lookup: Lookup, native: Wishes | None = None) -> Blueprint | Unresolved | None:
    """`native` is what the group that Kubernetes made for the owner asks for. Alone, it calls for no derived group."""
    if pod.owner is None or (pod.owner.api_version, pod.owner.kind) not in OWNERS:
        return None
    owner = pod.owner
    found = _seen(owner, pod.namespace, lookup)
    if isinstance(found, Controller) and found.deployment:
        owner = found.deployment
        found = _seen(owner, pod.namespace, lookup)
    if found is None:
        source = Source(owner.ref(pod.namespace), owner.uid, owner.api_version)
        return Unresolved(f"Waiting to see {source}, which owns the pod and says whether it is in a gang.")
    outer, inner = found.wishes.over(_of_cron_job(found, lookup)), found.template.wishes
    if outer.gang is False or inner.gang is False or (isinstance(found, Controller) and outer == inner == NO_WISHES):
        return None
    source = Source(found.ref, owner.uid, owner.api_version)
    if native is not None and not inner.over(outer).asks:
        return None
    if isinstance(found, Job):
        if found.claim_templates:
            return Unresolved(f"{source} {NO_GROUP_TEMPLATES}", Reason.UNSUPPORTED)
        beneath = found.scheduling if native is None else native
        # Kubernetes' default mode, single, doesn't overrule ours for a gang that our annotation asks for.
        if inner.over(outer).gang and not beneath.disrupt_all:
            beneath = replace(beneath, disrupt_all=None)
        outer = outer.over(beneath)
    wishes = inner.over(outer)
    # In Volcano and KAI too, the PodGroup that a pod names goes before the annotations of its owner.
    if wishes.only_theirs and native is None and any(map(pod.value, GROUP_NAMES)):
        return None
    if wishes.problem:
        return source.invalid(wishes.problem)
    if not wishes.asks:
        return None
    if found.deleting:
        return source.leaving()
    size = found.size
    if not wishes.gang or (isinstance(found, Controller) and found.ordered):
        return Blueprint(one_group(source, LEAF, (), outer, inner, None, size), (_ORDERED,) if wishes.gang else ())
    leaf = one_group(source, LEAF, (), outer, inner, wishes.minimum or size, size, None if wishes.minimum else size)
    return Blueprint(leaf, shortage(wishes, size))


def _seen(owner: Owner, namespace: str, lookup: Lookup) -> Job | Controller | None:
    found = lookup(owner.ref(namespace))
    return found if isinstance(found, Job | Controller) and found.uid == owner.uid else None


def _of_cron_job(found: Job | Controller, lookup: Lookup) -> Wishes:
    above = found.owner
    if above is None or (above.api_version, above.kind) != ("batch/v1", "CronJob"):
        return NO_WISHES
    cron = lookup(above.ref(found.ref.namespace))
    return cron.wishes if isinstance(cron, CronJob) and cron.uid == above.uid else NO_WISHES
