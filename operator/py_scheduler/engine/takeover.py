"""What a new leader takes over from the one before: its nominations, and the evictions that it began."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.nodes.plugin import PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.room.group_stakes import eviction_unit
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.victims import leaf_of
from py_scheduler.engine.roots import root_at, root_of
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
    """A unit or a rollback that was begun is finished. A lone victim that was only marked is left to a new plan."""
    begun: dict[tuple[Ref, Cause], tuple[str, EvictionMark, dict[str, Pod]]] = {}
    seen: set[tuple[Ref, str]] = set()
    for pod, mark in _marked(world):
        leaf = leaf_of(pod, world)
        if leaf is None or pod.disruption is None:
            continue
        unit = eviction_unit(leaf)
        if mark.cause is Cause.ROLLBACK:
            pods = [pod] if pod.state is State.BOUND else []
        elif unit is None or (unit.group.ref, mark.time) in seen:
            continue
        else:
            seen.add((unit.group.ref, mark.time))
            pods = [member for member in unit.bound() if _ran_with(member, pod, mark)]
        *_, victims = begun.setdefault(((unit or leaf).group.ref, mark.cause), (pod.disruption.message, mark, {}))
        victims.update((victim.uid, victim) for victim in pods)
    return [
        Evict(ref, [], list(victims.values()), cause, message, mark.room_for)
        for (ref, cause), (message, mark, victims) in begun.items()
        if victims
    ]


def _marked(world: World) -> Iterator[tuple[Pod, EvictionMark]]:
    return ((pod, mark) for pod in world.pods.values() if pod.uses_node and (mark := eviction_mark(pod)))


def _ran_with(member: Pod, marked: Pod, mark: EvictionMark) -> bool:
    """Whether a member was running when another was marked. Those that came since are the unit's next run."""
    if eviction_mark(member):
        return True
    if not mark.time:
        return member.created <= marked.created
    return (member.started or member.created) < datetime.fromisoformat(mark.time).timestamp()
