"""Makes up for owners that the files lack, or give without what a server would have added.

A pod waits until its owner is seen, and the output of `kubectl get pods` has none. Nor has a snapshot of the first
release any Deployments.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from py_scheduler.files.expansion import made_up_uid
from py_scheduler.model import keys
from py_scheduler.model.jobs import Job
from py_scheduler.model.meta import Object, Owner, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State

_AWAITED = ("Job", "StatefulSet", "ReplicaSet")


def complete(records: dict[Ref, Object], written: Collection[Ref]) -> list[str]:
    """Changes the records, and returns warnings. `written` is what came from files other than a snapshot."""
    pods = [pod for ref in written if isinstance(pod := records.get(ref), Pod)]
    lacking = [*_owners_of_pods(records, pods), *_deployments(records)]
    _count_successes(records, pods)
    return [f"{ref} is not given, so it is taken to ask for no gang" for ref in lacking]


def _owners_of_pods(records: dict[Ref, Object], pods: list[Pod]) -> Iterator[Ref]:
    """Yields those that it had to make up. One that was written without a UID gets the one that its pods name."""
    sizes = Counter(pod.owner for pod in pods)
    for pod in pods:
        if pod.owner is None or pod.owner.kind not in _AWAITED:
            continue
        ref, uid = pod.owner.ref(pod.namespace), pod.owner.uid
        found, above = records.get(ref), records.get(pod.rolled_by or ref)
        if isinstance(found, Job | Controller) and found.uid == made_up_uid(*ref):
            records[ref] = replace(found, uid=uid)
        elif found is None and isinstance(above, Controller):
            deployment = Owner("apps/v1", "Deployment", above.ref.name, above.uid, True)
            records[ref] = Controller(uid=uid, ref=ref, owner=deployment, size=sizes[pod.owner])
        elif found is None and pod.state is State.PENDING and not pod.value(keys.GANG):
            records[ref] = Job(uid=uid, ref=ref) if ref.kind == "Job" else Controller(uid=uid, ref=ref)
            yield ref


def _deployments(records: dict[Ref, Object]) -> Iterator[Ref]:
    """Yields those that it had to make up although their ReplicaSet shows signs of a gang."""
    for revision in [record for record in records.values() if isinstance(record, Controller)]:
        if (owner := revision.deployment) is None:
            continue
        ref = owner.ref(revision.ref.namespace)
        found = records.get(ref)
        if found is None:
            records[ref] = Controller(uid=owner.uid, ref=ref)
            if revision.wishes.asks or revision.template.wishes.asks:
                yield ref
        elif found.uid == made_up_uid(*ref):
            records[revision.ref] = replace(revision, owner=replace(owner, uid=found.uid))


def _count_successes(records: dict[Ref, Object], pods: list[Pod]) -> None:
    """A Job's manifest has no status, so its succeeded pods speak for it."""
    succeeded = Counter(pod.owner.ref(pod.namespace) for pod in pods if pod.owner and pod.state is State.SUCCEEDED)
    for ref, count in succeeded.items():
        if isinstance(job := records.get(ref), Job) and not job.succeeded:
            records[ref] = replace(job, succeeded=count)
