"""Finds a leaf's lost members again when this process first sees it: in its status, or else among its pods."""

import math
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from py_scheduler.engine.derived.leaderworkersets import group_index
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.vacancies.vacancy import MOST_VACANCIES, requests_key
from py_scheduler.model import jobsets, leaderworkersets
from py_scheduler.model.groups import Group, VacancyStatus
from py_scheduler.model.meta import Owner
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod, State
from py_scheduler.model.shapes import Shape, Toleration

_GONE = "gone"  # a UID that no pod has
_ENDED = (State.TERMINATING, State.FAILED)
_ANY_TAINT = (Toleration(operator="Exists"),)


class Loss(NamedTuple):
    pod: Pod  # the one that was lost, or one like it
    node: str | None
    until: float | None  # None if the hold has yet to begin
    guessed: bool = False  # only its requests are known
    evicted: bool = False  # by us


def losses(leaf: Subtree, whole: Subtree, forest: Forest) -> list[Loss]:
    """Those whose hold is over, or never began, count too: they show that the gang was whole."""
    group, lacks = leaf.group, min(MOST_VACANCIES, _number_lost(leaf))
    stored = [each for each in group.status.vacancies or () if each.until]
    restarts = whole.group.status.restarts
    ran = _condition_since(group, f"{group.ref.kind}InitiallyScheduled", "True") is not None
    is_short = whole.bound_pods > 0 and (ran or group.status.lost is not None or not group.ours)
    evicted = group.status.lost is not None and group.status.lost.evicted
    just_now = bool(stored) or (group.status.phase == "Scheduled" and group.status.lost is None)
    if not stored and (lacks <= 0 or not (just_now or is_short or (restarts and restarts.age))):
        return []
    by_state = leaf.members.by_state
    ended = [pod for state in _ENDED for pod in by_state[state].values() if pod.node]
    # A JobSet restarts by deleting its Jobs, whose pods leave their leaves at once.
    former = forest.former_members.get(group.ref, {}).values()
    ended += [pod for pod in former if pod.node and pod.state is not State.SUCCEEDED]
    ended.sort(key=lambda pod: (pod.state is State.FAILED, -pod.created, pod.name))
    live = [*leaf.members.pending.values(), *leaf.members.bound.values()]
    ended, live = ([pod for pod in pods if is_ours(pod, forest)] for pods in (ended, live))
    models = ended + live
    found = list(islice((loss for each in stored for loss in _stored(each, leaf, models, forest)), MOST_VACANCIES))
    # Another project's group has no status of ours, but a pod that has just ended shows the loss.
    until = None if just_now or evicted or (not group.ours and ended) else -math.inf
    listed = {loss.node for loss in found}
    further = [Loss(pod, pod.node, until, evicted=evicted) for pod in ended if pod.node not in listed]
    like = _like(models[0], leaf) if models else found[0].pod if found else None
    further += [Loss(like, None, until, guessed=not models, evicted=evicted)] * lacks if like else []
    return found + further[: max(0, lacks - len(found))]


def _number_lost(leaf: Subtree) -> int:
    """What the leaf lacks, but for members that it never had. Without a status that tells, all count as lost."""
    status, lacks = leaf.group.status, leaf.minimum - leaf.counted
    if status.lost is None and status.phase != "Scheduled":
        return lacks
    lost = status.lost.pods if status.lost else 0
    has = len(leaf.members.bound) + leaf.elsewhere + leaf.credit.succeeded
    # A staged gang's leaf may be basic, and so need fewer than it has lost.
    return min(status.bound + status.succeeded + lost - has, max(lacks, lost))


def is_ours(pod: Pod, forest: Forest) -> bool:
    """Whether we would place the pod's successor."""
    return pod.scheduler in forest.scheduler_names and not pod.problem


def short_since(group: Group) -> float | None:
    return _condition_since(group, "Scheduled", "False")


def _condition_since(group: Group, kind: str, status: str) -> float | None:
    for condition in group.status.conditions:
        if (condition.type, condition.status) == (kind, status):
            time = condition.last_transition_time
            return datetime.fromisoformat(time).timestamp() if time else 0.0
    return None


def _stored(stored: VacancyStatus, leaf: Subtree, models: list[Pod], forest: Forest) -> Iterator[Loss]:
    requests = stored.amounts
    alike = [pod for pod in models if requests_key(pod) == tuple(sorted(requests.items()))]
    by_node = {pod.node: pod for pod in reversed(alike) if pod.state in _ENDED}
    model = _like(alike[0], leaf) if alike else _from_requests(requests, stored.priority, leaf, forest)
    until = stored.until.timestamp() if stored.until else None
    for index in range(stored.pods):
        node = stored.nodes[index] if index < len(stored.nodes) else None
        yield Loss(by_node.get(node, model), node, until, guessed=not alike)


def _like(pod: Pod, leaf: Subtree) -> Pod:
    """Stands for a lost pod that is gone. It must not be taken for the one that it copies."""
    return replace(pod, uid=_GONE, node=None, name=f"a pod of {leaf.group.ref.name}")


def _from_requests(requests: dict[str, int], priority: int, leaf: Subtree, forest: Forest) -> Pod:
    """For a leaf with no pod left. It was admitted to its node once, so it is taken to tolerate what is there."""
    top = (*leaf.ancestors, leaf)[0].group
    owner = top.owner if top.derived else None
    labels = {}
    if owner and owner.kind == jobsets.KIND:
        labels = {JOBSET + "jobset-name": owner.name, JOBSET + "jobset-uid": owner.uid}
    elif owner and owner.kind == leaderworkersets.KIND:
        labels = {LEADERWORKERSET + "name": owner.name, LEADERWORKERSET + "group-index": group_index(top)}
    elif jobs := [job for job in forest.jobs.of(leaf.group) if job.ended is None]:
        owner = Owner("batch/v1", "Job", jobs[0].ref.name, jobs[0].uid, True)
    return Pod(
        uid=_GONE,
        namespace=top.ref.namespace,
        name=f"a pod of {leaf.group.ref.name}",
        shape=Shape(requests=requests, scoring_requests=requests, tolerations=_ANY_TAINT),
        labels=labels,
        scheduler=min(forest.scheduler_names),
        priority=priority,
        owner=owner,
    )
