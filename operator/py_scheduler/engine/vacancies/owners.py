"""Who would replace a lost pod, and whether they still mean to."""

from py_scheduler.engine.derived.owners import OWNERS
from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.model import jobsets, leaderworkersets
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod
from py_scheduler.model.text import number

Workload = JobSet | LeaderWorkerSet | Job | Controller


def owner_ref(pod: Pod) -> Ref | None:
    """The highest owner that decides whether the pod is replaced. None unless it is of a kind that we know."""
    if name := pod.labels.get(JOBSET + "jobset-name"):
        return Ref(jobsets.KIND, pod.namespace, name)
    if name := pod.labels.get(LEADERWORKERSET + "name"):
        return Ref(leaderworkersets.KIND, pod.namespace, name)
    if pod.owner and (pod.owner.api_version, pod.owner.kind) in (*OWNERS, ("apps/v1", "Deployment")):
        return pod.rolled_by or pod.owner.ref(pod.namespace)
    return None


def owner_of(pod: Pod, lookup: Lookup) -> Workload | None:
    """None also if it is gone, or another has taken its name."""
    found = lookup(ref) if (ref := owner_ref(pod)) else None
    if not isinstance(found, Workload):
        return None
    if isinstance(found, JobSet):
        return found if pod.labels.get(JOBSET + "jobset-uid", found.uid) == found.uid else None
    direct = pod.owner is not None and pod.owner.kind == found.ref.kind
    return None if direct and pod.owner and pod.owner.uid != found.uid else found


def still_wants(owner: Workload, pod: Pod) -> bool:
    """Whether the owner would have a pod in this one's place, if it has too few."""
    if owner.deleting:
        return False
    if isinstance(owner, LeaderWorkerSet):
        group, rank = (number(pod.labels.get(LEADERWORKERSET + key)) or 0 for key in ("group-index", "worker-index"))
        return group < owner.replicas and rank < owner.size
    if isinstance(owner, JobSet):
        return not (owner.paused or owner.ended)
    return not (owner.paused or owner.ended is not None or owner.winding_down) if isinstance(owner, Job) else True
