"""Holds back a pod that asks for a gang in a form that we don't read, so that it is never bound as a lone pod.

| The pod, or an owner of it, has             | The pod waits                                |
| ------------------------------------------- | -------------------------------------------- |
| a near miss of one of our keys              | always                                       |
| another scheduler's gang key                | unless it joins a gang, or names a group     |
| one of our keys where that has no effect    | unless it joins a gang, or names a group     |

`py-scheduler.io/gang: "false"` on the pod or an owner waives all three.
"""

from collections.abc import Iterator

from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Unresolved
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.foreign.keys import SCHEDULERS
from py_scheduler.model.jobs import CronJob, Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod
from py_scheduler.model.slips import OWNER_KEYS, Slip, Sort, wrong_keys
from py_scheduler.model.wishes import wishes_of

KnownOwner = Job | CronJob | Controller | JobSet | LeaderWorkerSet

_WATCHED_OWNERS = ("Job", "CronJob", "StatefulSet", "ReplicaSet", "Deployment", "ReplicationController")
_HOW_TO_ASK = (
    f'put {keys.GANG}: "true" on a Job, StatefulSet, Deployment or ReplicaSet that owns the pods, or give each pod the '
    f"label {keys.POD_GROUP} with the name of a PodGroup of {keys.GROUP}"
)


def unread_request(pod: Pod, joins: Ref | Blueprint | None, lookup: Lookup) -> Unresolved | None:
    """`joins` is the leaf that the pod would join."""
    marks = pod.annotations | pod.labels
    slips = [("The pod", slip) for slip in (*wrong_keys(marks), *_misplaced(pod, marks, joins))]
    slips += [(f"{owner.ref.kind} {owner.ref.name}", slip) for owner in _owners(pod, lookup) for slip in owner.slips]
    if not slips or opts_out(pod, lookup):
        return None
    for place, slip in slips:
        if slip.sort is Sort.MISSPELT or not _is_gang(joins):
            return Unresolved(f"{place} has {slip.key}, {_advice(slip)}", Reason.UNSUPPORTED)
    return None


def opts_out(pod: Pod, lookup: Lookup) -> bool:
    owners = (owner.wishes for owner in _owners(pod, lookup))
    return any(wishes.gang is False for wishes in (wishes_of(pod.annotations | pod.labels), *owners))


def _is_gang(joins: Ref | Blueprint | None) -> bool:
    """A group that the pod names is the user's own choice, whatever its policy."""
    if isinstance(joins, Blueprint):
        leaf = joins.leaf
        return bool(leaf.template or joins.notes) or any(group.minimum is not None for group in leaf.lineage)
    return joins is not None


def _misplaced(pod: Pod, marks: dict[str, str], joins: Ref | Blueprint | None) -> Iterator[Slip]:
    """The keys that have no effect on a pod, if it is in no gang. A basic group is the effect of an owner's keys."""
    for_an_owner = OWNER_KEYS if joins is None and wishes_of(marks).asks else ()
    unused = (keys.REPLICA_KEY, keys.COSCHEDULING_POD_GROUP, *for_an_owner)
    return (Slip(key, Sort.MISPLACED) for key in unused if pod.value(key))


def _owners(pod: Pod, lookup: Lookup) -> Iterator[KnownOwner]:
    """Those that a user wrote. A Deployment's ReplicaSet keeps copies of annotations that were since corrected."""
    refs = [
        Ref(kind, pod.namespace, pod.labels[key])
        for kind, key in ((jobsets.KIND, JOBSET + "jobset-name"), (leaderworkersets.KIND, LEADERWORKERSET + "name"))
        if key in pod.labels
    ]
    if pod.owner and pod.owner.kind in _WATCHED_OWNERS:
        own = lookup(pod.owner.ref(pod.namespace))
        if isinstance(own, Job | Controller) and own.uid == pod.owner.uid:
            if not (isinstance(own, Controller) and own.deployment):
                yield own
            if own.owner and own.owner.kind in _WATCHED_OWNERS:
                refs.append(own.owner.ref(pod.namespace))
    yield from (found for found in map(lookup, refs) if isinstance(found, KnownOwner))


def _advice(slip: Slip) -> str:
    if slip.sort is Sort.MISSPELT:
        return f"which py-scheduler doesn't know; write {slip.hint}."
    if slip.sort is Sort.FOREIGN:
        unread = "it has no effect there" if slip.hint in SCHEDULERS.values() else "py-scheduler doesn't read it"
        return f"which asks {slip.hint} for a gang; {unread}. Instead, {_HOW_TO_ASK}."
    if slip.key in OWNER_KEYS:
        return f"which has no effect there. For a gang, {_HOW_TO_ASK}."
    if slip.key == keys.COSCHEDULING_POD_GROUP:
        return "which works only as a label of the pods; put it among the labels of the pod or its template."
    if slip.key == keys.POD_GROUP:
        return "which works only on pods; move it to the pod template's metadata."
    return f"which works only on pods that have both {keys.WORKLOAD} and {keys.TEMPLATE}; put those on the pods."
