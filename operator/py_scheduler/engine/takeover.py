"""What a new leader takes over from the one before: its nominations, and the evictions that it began."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.nodes.plugin import PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.room.group_stakes import eviction_unit
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.victims import leaf_of
from py_scheduler.engine.roots import root_at, root_of
from py_scheduler.engine.survival import obstacle, suspendable_owner
from py_scheduler.engine.vacancies.home import whole_of
from py_scheduler.engine.world import World
from py_scheduler.model.evictions import Cause, EvictionMark, eviction_mark
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State


def nominations(world: World, policy: Policy, rules: Mapping[str, Rules], now: float) -> list[Hold]:
    """A pod's status shows only its node, so its grants are chosen again."""
    cluster, holds = world.cluster, []
    nominated: defaultdict[Ref, list[tuple[Pod, str]]] = defaultdict(list)
    for pod in sorted(world.nominated.values(), key=lambda pod: pod.ref):
        if pod.nominated and pod.ref in world.pending:
            nominated[root_of(pod, world)].append((pod, pod.nominated))
    victims: defaultdict[str, set[str]] = defaultdict(set)
    for pod, mark in _marked(world):
        victims[mark.room_for].add(pod.uid)
    roots = filter(None, (root_at(ref, world) for ref in nominated))
    with cluster.trial():
        for root in sorted(roots, key=policy.order):
            places = nominated[root.ref]
            near = (each.pod for _, node in places for each in cluster.on_node(node).values())
            blockers = frozenset(pod.uid for pod in near if pod.state is State.TERMINATING) | victims[str(root.ref)]
            with suppress(PluginError):  # the root's first attempt will meet it too, and report it
                placements = [rules[root.scheduler].place(pod, node, cluster) for pod, node in places]
                holds.append(Hold(order=policy.order(root), placements=placements, since=now, blockers=blockers))
    return holds


def unfinished_evictions(world: World) -> list[Evict]:
    """What was begun is finished. Only a lone victim of preemption that was merely marked is left to a new plan."""
    # All the victims of one eviction have the same message. They must stay together, to be seen as a whole Job.
    begun: dict[tuple[Cause, str], tuple[Ref, EvictionMark, dict[str, Pod]]] = {}
    seen: set[tuple[Ref, str]] = set()
    not_restarted: set[tuple[Ref, str]] = set()  # so that a large gang is not judged again for each of its pods
    for pod, mark in _marked(world):
        if pod.disruption is None:
            continue
        leaf = leaf_of(pod, world)
        unit = eviction_unit(leaf) if leaf else None
        subtree = unit or leaf
        ref = subtree.group.ref if subtree else pod.ref
        *_, victims = begun.setdefault((mark.cause, pod.disruption.message), (ref, mark, {}))
        pods: list[Pod] = []
        if pod.state is State.BOUND and pod.uid not in victims and (ref, mark.time) not in not_restarted:
            pods = _to_go_with(pod, mark, leaf, world)
            if mark.cause is Cause.RECOVERY and not pods:
                not_restarted.add((ref, mark.time))
        if mark.cause is Cause.PREEMPTION and unit is not None and (unit.group.ref, mark.time) not in seen:
            seen.add((unit.group.ref, mark.time))
            pods += [member for member in unit.bound() if _ran_with(member, pod, mark)]
        victims.update((victim.uid, victim) for victim in pods)
    return [
        Evict(ref, [], list(victims.values()), cause, message, mark.room_for)
        for (cause, message), (ref, mark, victims) in begun.items()
        if victims
    ]


def _to_go_with(pod: Pod, mark: EvictionMark, leaf: Subtree | None, world: World) -> list[Pod]:
    """The pods to evict for one that is marked and still runs, apart from the rest of a preempted unit."""
    if mark.cause is Cause.RECOVERY and leaf and (whole := whole_of(leaf)) and not whole.satisfied:
        members = list(whole.bound())
        return [] if obstacle(members, whole, world) else members
    if not mark.suspends:
        return [pod] if mark.cause is Cause.ROLLBACK else []
    owner = suspendable_owner(pod, world)
    in_a_preempted_unit = mark.cause is Cause.PREEMPTION and leaf is not None and eviction_unit(leaf) is not None
    if owner is None or not (owner.marked or in_a_preempted_unit or mark.cause is Cause.ROLLBACK):
        return []
    return [world.pods[uid] for uid in sorted(world.job_pods.running(owner.ref))]


def _marked(world: World) -> Iterator[tuple[Pod, EvictionMark]]:
    return ((pod, mark) for pod in world.pods.values() if pod.uses_node and (mark := eviction_mark(pod)))


def _ran_with(member: Pod, marked: Pod, mark: EvictionMark) -> bool:
    """Whether a member was running when another was marked. Those that came since are the unit's next run."""
    if eviction_mark(member):
        return True
    if not mark.time:
        return member.created <= marked.created
    return (member.started or member.created) < datetime.fromisoformat(mark.time).timestamp()
