"""Finds the unbound pods of an outdated revision that keep a rollout from going through.

A controller replaces a few pods and waits until they are ready. In a gang they can't start without the others, so if
the others can't be placed, perhaps for the very mistake that the rollout corrects, all wait for ever. An unbound pod
has no work to lose, so the outdated ones are given up, wherever their controller will make updated ones instead.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import REVISION_HASH, TEMPLATE_HASH, Pod, State
from py_scheduler.model.text import number


class DeletePod(NamedTuple):
    owner: Controller
    pod: Pod


class RelabelPod(NamedTuple):
    """A StatefulSet with `type: RollingUpdate` and no `rollingUpdate` recreates in the current revision as many pods
    as it last counted in it. So the pod must leave that count before it is deleted.
    """

    owner: Controller
    pod: Pod


class ScaleDown(NamedTuple):
    """A ReplicaSet would recreate a deleted pod as it was. Scaled down, it deletes its unbound pods first, and its
    Deployment gives the replicas to the newest revision.
    """

    owner: Controller
    replica_set: Controller
    replicas: int


Replacement = DeletePod | RelabelPod | ScaleDown


def rolling_owners(root: Root, world: World) -> list[Controller]:
    """The owners of the root's pods that have unbound pods of several revisions, while those wait for a minimum."""
    revisions: dict[Ref, set[str | None]] = {}
    for pod in _waiting_for_a_minimum(root):
        if owner := pod.rolled_by:
            revisions.setdefault(owner, set()).add(_revision(pod))
    found = []
    for ref, seen in sorted(revisions.items()):
        controller = world.cluster.objects.get(ref, Controller)
        if controller and len(seen.union(map(_revision, _unbound(controller, world)))) > 1:
            found.append(controller)
    return found


def replacements(root: Root, owner: Controller, world: World) -> list[Replacement]:
    waiting = [pod for pod in _waiting_for_a_minimum(root) if pod.rolled_by == owner.ref]
    if owner.deleting or owner.rollout.paused:
        return []
    return list((_of_deployment if owner.ref.kind == "Deployment" else _of_stateful_set)(owner, waiting, world))


def _of_stateful_set(owner: Controller, waiting: list[Pod], world: World) -> Iterator[Replacement]:
    rollout = owner.rollout
    if rollout.update_revision not in map(_revision, waiting):
        return
    for pod in _unbound(owner, world):
        ordinal = number(pod.name.rpartition("-")[2])
        if _revision(pod) == rollout.update_revision or ordinal is None or not pod.owner or pod.owner.uid != owner.uid:
            continue
        if ordinal >= rollout.first_updated:
            yield DeletePod(owner, pod)
        elif rollout.counts_current and _revision(pod) == rollout.current_revision:
            yield RelabelPod(owner, pod)


def _of_deployment(owner: Controller, waiting: list[Pod], world: World) -> Iterator[Replacement]:
    def replica_set(pod: Pod) -> Controller | None:
        found = world.cluster.objects.get(pod.owner.ref(pod.namespace), Controller) if pod.owner else None
        return found if found and found.deployment and found.deployment.uid == owner.uid else None

    newest = max((each.rollout.number for each in map(replica_set, waiting) if each), default=0)
    outdated = {each.ref: each for each in map(replica_set, _unbound(owner, world)) if each}
    for ref, each in sorted(outdated.items()):
        states = Counter(world.pods[uid].state for uid in world.forest.lookers(ref))
        if 0 < each.rollout.number < newest and states[State.BOUND] < each.size:
            yield ScaleDown(owner, each, states[State.BOUND])


def _waiting_for_a_minimum(root: Root) -> Iterator[Pod]:
    if root.subtree is None or root.ref.kind == "Pod":
        return
    for leaf in root.subtree.walk():
        if leaf.members.pending and not all(
            subtree.satisfied for subtree in (*leaf.ancestors, leaf) if subtree.group.gang
        ):
            yield from leaf.members.pending.values()


def _unbound(owner: Controller, world: World) -> Iterator[Pod]:
    """Also those that are in no group, or in another: that may be the mistake which the rollout corrects."""
    pods = map(world.pods.__getitem__, world.forest.lookers(owner.ref))
    return (pod for pod in pods if pod.node is None and pod.deleted is None and pod.rolled_by == owner.ref)


def _revision(pod: Pod) -> str | None:
    return pod.labels.get(REVISION_HASH) or pod.labels.get(TEMPLATE_HASH)
