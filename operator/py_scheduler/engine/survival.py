"""Whether work survives an eviction: something must recreate its pods, and their Job must not fail.

The Job controller counts each pod that someone else deletes as a failure, but none that it deletes for a suspension.
So an eviction that takes all the running pods of a Job or JobSet suspends that owner, and resumes it afterwards.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.world import World
from py_scheduler.model import jobsets
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.meta import Owner
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State

_RECREATING = frozenset({"Job", "ReplicaSet", "ReplicationController", "StatefulSet"})


class Suspension(NamedTuple):
    """The victims that go by suspending their owner."""

    owner: Job | JobSet
    pods: list[Pod]


class Loss(NamedTuple):
    """Pods of one owner, or of none, whose work may not survive their deletion."""

    pods: list[Pod]
    why: str
    job: Job | None = None  # the one that could fail


def obstacle(pods: list[Pod], subtree: Subtree, world: World) -> str | None:
    """Why these members of the subtree may not be evicted without loss. None if they may."""
    # A Job's status lags, so pods that it may not have counted yet are counted again.
    lost = (State.TERMINATING, State.FAILED)
    uncounted = Counter(p.owner for b in subtree.walk() for state in lost for p in b.members.by_state[state].values())
    # An owner that its user has suspended would not recreate them, nor would a Job that is winding down.
    by_suspension = [
        each
        for each in _whole_owners(pods, world)
        if not (each.owner.paused or (isinstance(each.owner, Job) and each.owner.winding_down))
    ]
    for loss in _losses(_without(pods, by_suspension), world, uncounted):
        cure = "; a podFailurePolicy that ignores DisruptionTarget would allow it" if loss.job else ""
        return loss.why + cure
    return None


def suspensions(eviction: Evict, world: World) -> list[Suspension]:
    """The owners to suspend for an eviction. Its other victims are deleted."""
    found = _whole_owners(eviction.victims, world)
    if eviction.cause is not Cause.PREEMPTION:
        return found
    # A suspension deletes pending pods too, so it would take a preemptor along with the other Jobs of its JobSet.
    preempting = {owner.uid for each in eviction.nominations if (owner := suspendable_owner(each.pod, world))}
    return [each for each in found if each.owner.uid not in preempting]


def losses(eviction: Evict, world: World) -> list[Loss]:
    return losses_by_deletion(_without(eviction.victims, suspensions(eviction, world)), world)


def losses_by_deletion(pods: Iterable[Pod], world: World) -> list[Loss]:
    return list(_losses(pods, world, {}))


def is_recreated(pod: Pod) -> bool:
    """Whether its owner is of a kind that we know to replace it."""
    return pod.owner is not None and pod.owner.kind in _RECREATING


def would_fail_its_job(pod: Pod, world: World, *, with_its_group: bool) -> bool:
    """An estimate for choosing victims, before the others are known: a group that goes together is the whole Job."""
    job = world.cluster.objects.owner(pod.owner, pod.namespace)
    if not isinstance(job, Job) or job.spare_failures is None:
        return False
    if job.spare_failures >= (job.size if with_its_group else 1):
        return False
    owner = suspendable_owner(pod, world)
    return owner is None or not (with_its_group or (owner is job and job.size == 1))


def suspendable_owner(pod: Pod, world: World) -> Job | JobSet | None:
    """The pod's Job, or that Job's JobSet, if we may suspend it."""
    job = world.cluster.objects.owner(pod.owner, pod.namespace)
    if not isinstance(job, Job) or job.handles_disruption or not _ours_to_suspend(job):
        return None
    owner = (
        world.cluster.objects.owner(job.owner, pod.namespace) if job.owner and job.owner.kind == jobsets.KIND else job
    )
    if not isinstance(owner, Job | JobSet) or not _ours_to_suspend(owner):
        return None
    return owner if owner.ref.kind in world.suspendable_kinds else None


def _ours_to_suspend(owner: Job | JobSet) -> bool:
    ended = owner.ended is not None if isinstance(owner, Job) else owner.ended
    return not (owner.governed or owner.deleting or ended)


def _whole_owners(pods: list[Pod], world: World) -> list[Suspension]:
    """The owners that we may suspend, and that have no running pods but these."""
    found: dict[str, Suspension] = {}
    for pod in pods:
        if owner := suspendable_owner(pod, world):
            found.setdefault(owner.uid, Suspension(owner, [])).pods.append(pod)
    uids = {pod.uid for pod in pods}
    return [each for each in found.values() if world.job_pods.running(each.owner.ref) <= uids]


def _without(pods: Iterable[Pod], taken: Collection[Suspension]) -> list[Pod]:
    uids = {pod.uid for each in taken for pod in each.pods}
    return [pod for pod in pods if pod.uid not in uids]


def _losses(pods: Iterable[Pod], world: World, uncounted: Mapping[Owner | None, int]) -> Iterator[Loss]:
    owners: defaultdict[Owner | None, list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.name):
        owners[pod.owner].append(pod)
    for owner, owned in owners.items():
        found = world.cluster.objects.owner(owner, owned[0].namespace)
        if found is None:
            yield Loss(owned, f"no controller that we know would recreate {owned[0].name}")
        elif isinstance(found, Job):
            if found.winding_down:
                yield Loss(owned, f"Job {found.ref.name} has no completions, so after a success it replaces no pod")
            elif found.spare_failures is not None and found.spare_failures < len(owned) + uncounted.get(owner, 0):
                yield Loss(owned, f"it could fail Job {found.ref.name}", found)
        elif not isinstance(found, Controller) or found.deleting:
            yield Loss(owned, f"{found.ref.kind} {found.ref.name} may not recreate {owned[0].name}")
