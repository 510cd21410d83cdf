"""Which leaf a pod belongs to. The first way of joining that the pod uses wins."""

from collections.abc import Collection
from functools import partial

from py_scheduler.engine.derived.foreign import from_foreign, named_group, passing_over, unmet_request
from py_scheduler.engine.derived.jobsets import from_jobset
from py_scheduler.engine.derived.leaderworkersets import from_leaderworkerset
from py_scheduler.engine.derived.owners import OWNERS, from_owner
from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Unresolved
from py_scheduler.engine.derived.workloads import from_workload
from py_scheduler.engine.groups.unlisted import unless_unlisted
from py_scheduler.engine.groups.unread import opts_out, unread_request
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.groups import COSCHEDULING_LEAF, LEAF, NATIVE_LEAF, Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, PENDING, Pod, Unready
from py_scheduler.model.wishes import NO_WISHES, Wishes

__all__ = ["Found", "Lookup", "Unresolved", "membership", "owner_is_gone", "resolve"]

Found = Ref | Blueprint | Unresolved | None

_USUAL_NAMES = frozenset({keys.SCHEDULER_NAME})


def membership(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str] = _USUAL_NAMES) -> Ref | Unresolved | None:
    """The leaf, which need not exist, or None for a lone pod."""
    found = resolve(pod, lookup, scheduler_names)
    return found.leaf.ref if isinstance(found, Blueprint) else found


def resolve(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str], unlisted: Collection[str] = ()) -> Found:
    """Like `membership`, but a derived leaf comes with all that it takes to create it."""
    if unlisted:
        found = unless_unlisted(partial(_first_way, pod, scheduler_names), lookup, unlisted)
    else:
        found = _first_way(pod, scheduler_names, lookup)
    if isinstance(found, Blueprint):
        found = _unless_taken(found, lookup)
    if isinstance(found, Unresolved):
        return found
    if found is not None and (gone := owner_is_gone(pod, lookup)):
        return gone._replace(former_leaf=found.leaf.ref if isinstance(found, Blueprint) else found)
    if pod.state is PENDING and pod.scheduler in scheduler_names:
        held = unread_request(pod, found, lookup) or unmet_request(pod, found)
        return held or (_unready(pod.unready) if pod.unready else found)
    return found


def _unready(why: Unready) -> Unresolved:
    """The pod waits by itself, as a gated one does, so that it holds up no gang that can do without it."""
    return Unresolved(why.message, Reason.UNSUPPORTED if why.unsupported else Reason.MISSING_OBJECT)


def _first_way(pod: Pod, scheduler_names: frozenset[str], lookup: Lookup) -> Found:
    if name := pod.value(keys.POD_GROUP):
        return Ref(LEAF, pod.namespace, name)
    if pod.scheduling_group:
        ref = Ref(NATIVE_LEAF, pod.namespace, pod.scheduling_group)
        native = lookup(ref)
        if isinstance(native, Group) and native.parent:
            lookup(native.parent)  # so that the pod depends on that kind too
        return _native(pod, native, lookup, scheduler_names) if isinstance(native, Group) else ref._replace(kind=LEAF)
    if pod.value(keys.WORKLOAD) or pod.workload_ref or pod.value(keys.TEMPLATE):
        return from_workload(pod, lookup)
    if name := pod.labels.get(keys.COSCHEDULING_POD_GROUP):
        ref = Ref(COSCHEDULING_LEAF, pod.namespace, name)
        lookup(ref)  # so that the pod depends on that kind
        return ref
    if pod.scheduler not in scheduler_names:
        return None
    found = _derived(pod, lookup, scheduler_names)
    if (theirs := named_group(pod)) is None:
        return found
    if found is None and not opts_out(pod, lookup):
        return from_foreign(pod, theirs, lookup)
    return passing_over(found, theirs) if isinstance(found, Blueprint) else found


def _derived(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str], native: Wishes | None = None) -> Found:
    if JOBSET + "jobset-name" in pod.labels:
        return from_jobset(pod, lookup, scheduler_names)
    if LEADERWORKERSET + "name" in pod.labels:
        return from_leaderworkerset(pod, lookup, scheduler_names)
    return from_owner(pod, lookup, native)


def _native(pod: Pod, group: Group, lookup: Lookup, scheduler_names: frozenset[str]) -> Found:
    """A group that a controller made for the pod's owner gives way to what that owner asks of us."""
    made_for = group.owner
    if made_for is None or pod.scheduler not in scheduler_names or group.claim_templates:
        return group.ref
    sets = {jobsets.KIND: JOBSET + "jobset-name", leaderworkersets.KIND: LEADERWORKERSET + "name"}
    is_own = pod.owner is not None and pod.owner.uid == made_for.uid and (made_for.api_version, made_for.kind) in OWNERS
    if not is_own and pod.labels.get(sets.get(made_for.kind, "")) != made_for.name:
        return group.ref
    owner = lookup(made_for.ref(pod.namespace))
    if isinstance(owner, JobSet | LeaderWorkerSet):
        return group.ref if owner.wishes == NO_WISHES else _derived(pod, lookup, scheduler_names)
    # A Job's controller makes a group for every Job, also for those of a JobSet.
    asked = Wishes(group.gang or None, group.minimum if group.gang else None, group.topology, (), group.disrupt_all)
    found = _derived(pod, lookup, scheduler_names, asked)
    opted_out = isinstance(owner, Job | Controller) and False in (owner.wishes.gang, owner.template.wishes.gang)
    return group.ref if found is None and not opted_out else found


def owner_is_gone(pod: Pod, lookup: Lookup) -> Unresolved | None:
    """The pods of a deleted owner take a while to go, and must not stand in for those of its namesake meanwhile."""
    if pod.owner is None or (pod.owner.api_version, pod.owner.kind) not in OWNERS:
        return None
    owner = lookup(pod.owner.ref(pod.namespace))
    if not isinstance(owner, Job | Controller):
        return None
    name = f"{pod.owner.kind} {pod.owner.name}"
    if owner.uid != pod.owner.uid:
        return Unresolved(f"Waiting to see the {name} that owns the pod; the one that exists is another.")
    return Unresolved(f"{name} is being deleted.") if owner.deleting else None


def _unless_taken(blueprint: Blueprint, lookup: Lookup) -> Blueprint | Unresolved:
    for want in blueprint.leaf.lineage:
        group = lookup(want.ref)
        if isinstance(group, Group) and group.derived is None:
            message = f"{want.source} needs the name of {want.kind} {want.ref.name}, which py-scheduler didn't create."
            return Unresolved(f"{message} Delete or rename that group.", Reason.INVALID)
    return blueprint
