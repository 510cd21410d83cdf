"""Finds the unbound pods of an outdated revision that keep a rollout from going through.

A controller replaces a few pods and waits until they are ready. In a gang they can't start without the others, so if
the others can't be placed, perhaps for the very mistake that the rollout corrects, all wait for ever. An unbound pod
has no work to lose, so the outdated ones are given up, wherever their controller will make updated ones instead.

That is done only if updated pods would fare better. Otherwise a bad rollout would cost a healthy workload its pods.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.groups.rollout_index import revision
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.replica import Replica
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.pace import LIVE
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, PodClasses, ProblemAfterEvictions
from py_scheduler.engine.room.victims import leaf_of
from py_scheduler.engine.roots import Root, root_at
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.solver import NoFit, solve
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.text import number

# A stuck rollout is looked at every second, so its search is a short one.
SEARCH_STEPS = 500
POD_TICKS = 3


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


def in_a_rollout(root: Ref, world: World) -> bool:
    """Whether a gang has a pending pod whose owner has unbound pods of several revisions. It looks at no pod."""
    tree = world.trees.of(root)
    leaves = [part.members for part in tree.subtrees[root].walk()] if tree else []
    return any(world.forest.rollouts.mixed(owner) for members in leaves for owner in members.rolled_by)


def due_replacements(
    ref: Ref, world: World, rules: Mapping[str, Rules], at_once: float = LIVE.attempt
) -> list[tuple[Controller, list[Replacement]]]:
    """For each owner that is rolling a root's pods. It is for a `work.Task`, outside any step.

    A search that takes more than `at_once` ticks begins again on a replica of the cluster, where it can be paused.
    """
    try:
        with work.allowance(at_once):
            return _due(ref, world, rules, world.cluster)
    except work.Overrun:
        with work.allowance():
            world.cluster.rollback(0)
    work.spend(0)
    with closing(Replica(world.cluster)) as replica:
        replica.catch_up()
        return _due(ref, world, rules, replica.cluster)


def _due(
    ref: Ref, world: World, rules: Mapping[str, Rules], cluster: Cluster
) -> list[tuple[Controller, list[Replacement]]]:
    if (root := root_at(ref, world)) is None:
        return []
    found = []
    for owner in _rolling_owners(root, world):
        steps = _steps(root, owner, world)
        helps = steps and _update_helps(root, owner, world, rules[root.scheduler], Nodes(cluster))
        found.append((owner, steps if helps else []))
    return found


def _rolling_owners(root: Root, world: World) -> list[Controller]:
    """The owners of the root's pods that have unbound pods of several revisions, while those wait for a minimum."""
    revisions: dict[Ref, set[str | None]] = {}
    for pod in _waiting_for_a_minimum(root):
        if owner := pod.rolled_by:
            revisions.setdefault(owner, set()).add(revision(pod))
    found = []
    for ref, seen in sorted(revisions.items()):
        controller = world.cluster.objects.get(ref, Controller)
        if controller and len(seen.union(map(revision, _unbound(controller, world)))) > 1:
            found.append(controller)
    return found


def _steps(root: Root, owner: Controller, world: World) -> list[Replacement]:
    if owner.deleting or owner.rollout.paused or (updated := _updated_pod(root, owner, world)) is None:
        return []
    outdated = [pod for pod in _unbound(owner, world) if revision(pod) != revision(updated)]
    if owner.ref.kind == "Deployment":
        return list(_of_deployment(owner, updated, outdated, world))
    return list(_of_stateful_set(owner, outdated))


def _updated_pod(root: Root, owner: Controller, world: World) -> Pod | None:
    """One of the owner's newest revision that waits for a minimum."""
    waiting = [pod for pod in _waiting_for_a_minimum(root) if pod.rolled_by == owner.ref]
    if owner.ref.kind == "Deployment":
        pods = work.each(waiting, POD_TICKS)
        return max(pods, key=lambda pod: _revision_number(_replica_set(pod, owner, world)), default=None)
    return next((pod for pod in waiting if revision(pod) == owner.rollout.update_revision), None)


def _update_helps(root: Root, owner: Controller, world: World, rules: Rules, nodes: Nodes) -> bool:
    """Whether the gang would fit only with updated pods: in the room that is free, or in all that could come free."""
    updated = _updated_pod(root, owner, world)
    leaf = leaf_of(updated, world) if updated else None
    lineage = (*leaf.ancestors, leaf) if leaf else ()
    gang = next((each for each in lineage if each.group.gang and not each.satisfied), None)
    if root.tree is None or gang is None:
        return False
    present, future = root.tree.goal(gang, None, ()), root.tree.goal(gang, None, ())
    for each in _rolling_owners(root, world):
        if model := _updated_pod(root, each, world):
            _update(future, model, [pod for pod in _unbound(each, world) if revision(pod) != revision(model)])
    hopeless = root.blocked is not None and root.blocked.reason in (Reason.INVALID, Reason.UNSUPPORTED)
    return any(
        fits(future, rules, nodes) and (hopeless or not fits(present, rules, nodes)) for fits in (_may_fit, _fits_now)
    )


def _update(goal: Goal, model: Pod, outdated: list[Pod]) -> None:
    """Puts copies of the model in the place of the outdated pods. Each would have volumes of its own, unknown yet."""
    shape = dataclasses.replace(model.shape, volumes=())
    uids = {pod.uid for pod in outdated}
    for part in goal.walk():
        part.pods = [pod for pod in part.pods if pod.uid not in uids]
        if any(pod.uid == model.uid for pod in part.pods):
            part.pods += [replace(model, uid=pod.uid, name=pod.name, shape=shape) for pod in work.each(outdated, 2)]


def _may_fit(goal: Goal, rules: Rules, nodes: Nodes) -> bool:
    """Whether the sums allow it, once all pods that can end have ended."""
    emptied = NodesAfterEvictions.of(nodes, nodes.cluster.index(PodClasses).present)
    return goal.reachable and not CapacityBounds(ProblemAfterEvictions(goal, rules, nodes), emptied).rules_out(goal)


def _fits_now(goal: Goal, rules: Rules, nodes: Nodes) -> bool:
    with nodes.cluster.trial():
        return goal.reachable and not isinstance(solve(Problem(goal, rules, nodes), StepBudget(SEARCH_STEPS)), NoFit)


def _of_stateful_set(owner: Controller, outdated: list[Pod]) -> Iterator[Replacement]:
    rollout = owner.rollout
    for pod in work.each(outdated, POD_TICKS):
        ordinal = number(pod.name.rpartition("-")[2])
        if ordinal is None or not pod.owner or pod.owner.uid != owner.uid:
            continue
        if ordinal >= rollout.first_updated:
            yield DeletePod(owner, pod)
        elif rollout.counts_current and revision(pod) == rollout.current_revision:
            yield RelabelPod(owner, pod)


def _of_deployment(owner: Controller, updated: Pod, outdated: list[Pod], world: World) -> Iterator[Replacement]:
    newest = _revision_number(_replica_set(updated, owner, world))
    bound = Counter(pod.owner.uid for pod in _pods(owner, world) if pod.owner and pod.state is State.BOUND)
    sets_of = (_replica_set(pod, owner, world) for pod in work.each(outdated, POD_TICKS))
    replica_sets = {each.ref: each for each in sets_of if each}
    for _, each in sorted(replica_sets.items()):
        if 0 < each.rollout.number < newest and bound[each.uid] < each.size:
            yield ScaleDown(owner, each, bound[each.uid])


def _replica_set(pod: Pod, deployment: Controller, world: World) -> Controller | None:
    found = world.cluster.objects.get(pod.owner.ref(pod.namespace), Controller) if pod.owner else None
    return found if found and found.deployment and found.deployment.uid == deployment.uid else None


def _revision_number(replica_set: Controller | None) -> int:
    return replica_set.rollout.number if replica_set else 0


def _waiting_for_a_minimum(root: Root) -> Iterator[Pod]:
    if root.subtree is None or root.ref.kind == "Pod":
        return
    for leaf in work.each(list(root.subtree.walk()), POD_TICKS):
        if leaf.members.pending and not all(
            subtree.satisfied for subtree in (*leaf.ancestors, leaf) if subtree.group.gang
        ):
            yield from work.each(list(leaf.members.pending.values()), POD_TICKS)


def _pods(owner: Controller, world: World) -> Iterator[Pod]:
    return filter(None, map(world.pods.get, work.each(list(world.forest.rollouts.pods(owner.ref)), POD_TICKS)))


def _unbound(owner: Controller, world: World) -> list[Pod]:
    """Also those in no group, in another, or with another scheduler: that may be the mistake being corrected."""
    pods = (pod for pod in _pods(owner, world) if pod.node is None and pod.deleted is None)
    return work.ordered(list(pods), lambda pod: pod.name, 1)
