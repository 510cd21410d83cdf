"""Signs that a derived leaf's pods and its owner disagree, because one of them has changed and the other is to follow.

Nothing is bound until they agree: a minimum that is out of date, or a member that is about to be deleted, would let
part of a gang through.
"""

from py_scheduler.engine.derived.wanted import Lookup, Wanted
from py_scheduler.engine.groups.members import Members
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import LEADERWORKERSET, Pod


def too_many_pods(leaf: Wanted, members: Members, lookup: Lookup) -> str | None:
    source, most = leaf.source, leaf.most
    if most is None or not members.pending:
        return None
    if source.kind == "Deployment":
        # A rollout has more pods than the Deployment has replicas, so each ReplicaSet is judged by itself.
        agree = all(
            count <= revision.size and min(revision.size, revision.rollout.desired) <= most
            for owner, count in members.owners.items()
            if owner and isinstance(revision := lookup(owner.ref(source.ref.namespace)), Controller)
        )
    else:
        agree = len(members.pending) + len(members.bound) <= most
    if agree:
        return None
    return f"{source} has more pods than the {most} that it runs at once; waiting for the two to agree."


def workers_of_a_former_leader(pods: list[Pod], lookup: Lookup) -> str | None:
    """Takes the live pods of a LeaderWorkerSet's group. Its workers are deleted with the leader that they came with."""
    leader = next((pod for pod in pods if pod.labels.get(LEADERWORKERSET + "worker-index") == "0"), None)
    if leader is None or not any(_outlived_its_leader(pod, leader, lookup) for pod in pods if pod is not leader):
        return None
    return f"{leader.name} has been replaced; waiting for the workers of the former leader to be replaced too."


def _outlived_its_leader(worker: Pod, leader: Pod, lookup: Lookup) -> bool:
    if worker.owner is None or worker.owner.kind != "StatefulSet":
        return False
    workers = lookup(worker.owner.ref(worker.namespace))
    if isinstance(workers, Controller) and workers.owner:
        return workers.owner.uid != leader.uid
    return worker.created < leader.created
