"""What a new leader takes over from the one before: its nominations, and the evictions that it began."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from operator import attrgetter

from py_scheduler.engine import work
from py_scheduler.engine.chronicle import Chronicle
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.groups.trees import GROUPS_AT_ONCE
from py_scheduler.engine.nodes.plugin import PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Order
from py_scheduler.engine.room.group_stakes import eviction_unit
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.stand_ins import StandIns
from py_scheduler.engine.room.victims import leaf_of
from py_scheduler.engine.roots import root_at, root_of
from py_scheduler.engine.survival import obstacle, suspendable_owner
from py_scheduler.engine.vacancies.home import whole_of
from py_scheduler.engine.world import World
from py_scheduler.model.evictions import Cause, EvictionMark, eviction_mark
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State

POD_TICKS = 10


class Takeover:
    """It is done a slice at a time, while the world goes on changing. No root may be planned until it is complete."""

    def __init__(
        self, world: World, holds: Holds, policy: Policy, rules: Mapping[str, Rules], chronicle: Chronicle, now: float
    ) -> None:
        self.evictions: deque[Evict] = deque()  # to be carried out once it is complete
        self._world = world
        self._holds = holds
        self._policy = policy
        self._rules = rules
        self._chronicle = chronicle
        self._now = now
        self._victims: defaultdict[str, set[str]] = defaultdict(set)  # UIDs, by the root that they make room for
        # All the victims of one eviction have the same message. They must stay together, to be seen as a whole Job.
        self._begun: dict[tuple[Cause, str], tuple[Ref, EvictionMark, dict[str, Pod]]] = {}
        self._seen: set[tuple[Ref, str]] = set()
        self._not_restarted: set[tuple[Ref, str]] = set()  # so that a large gang is not judged for each of its pods
        self._pieces = chain(self._find_evictions(), self._restore_nominations())

    def advance(self, ticks: float) -> bool:
        """Returns whether it is complete."""
        end = work.spent() + ticks
        return all(work.spent() < end for _ in self._pieces)

    def _find_evictions(self) -> Iterator[None]:
        """What was begun is finished. Only a lone victim of preemption that was merely marked is left to a new plan."""
        world = self._world
        work.count(len(world.pods) / 10)
        for uid in [uid for uid, pod in world.pods.items() if pod.disruption]:
            yield from self._count_tree_of(uid)
            if (pod := world.pods.get(uid)) and pod.uses_node:
                with self._guard(pod.ref):
                    self._follow_mark(pod)
        for (cause, message), (ref, mark, victims) in self._begun.items():
            if victims:
                self.evictions.append(Evict(ref, [], list(victims.values()), cause, message, mark.room_for))
        for kept in (self._begun, self._seen, self._not_restarted):
            kept.clear()

    def _follow_mark(self, pod: Pod) -> None:
        if pod.disruption is None or (mark := eviction_mark(pod)) is None:
            return
        self._victims[mark.room_for].add(pod.uid)
        leaf = leaf_of(pod, self._world)
        unit = eviction_unit(leaf) if leaf else None
        subtree = unit or leaf
        ref = subtree.group.ref if subtree else pod.ref
        *_, victims = self._begun.setdefault((mark.cause, pod.disruption.message), (ref, mark, {}))
        pods: list[Pod] = []
        if pod.state is State.BOUND and pod.uid not in victims and (ref, mark.time) not in self._not_restarted:
            pods = _to_go_with(pod, mark, leaf, self._world)
            if mark.cause is Cause.RECOVERY and not pods:
                self._not_restarted.add((ref, mark.time))
        if mark.cause is Cause.PREEMPTION and unit is not None and (unit.group.ref, mark.time) not in self._seen:
            self._seen.add((unit.group.ref, mark.time))
            pods += _that_ran_with(unit.bound(), pod, mark)
        work.count(len(pods))
        victims.update((victim.uid, victim) for victim in pods)

    def _restore_nominations(self) -> Iterator[None]:
        world = self._world
        nominated: defaultdict[Ref, list[str]] = defaultdict(list)
        for uid in list(world.nominated):
            yield from self._count_tree_of(uid)
            if (pod := world.nominated.get(uid)) and pod.ref in world.pending:
                nominated[root_of(pod, world)].append(uid)
        orders = []
        for ref in nominated:
            with self._guard(ref):
                orders += [(self._policy.order(root), root.scheduler)] if (root := root_at(ref, world)) else []
            work.count(POD_TICKS)
            yield
        granted = StandIns(world.cluster, "inherited")  # so that nothing is granted twice
        for order, scheduler in sorted(orders):
            with self._guard(order.ref):
                yield from self._hold(order, nominated[order.ref], self._rules[scheduler], granted)
        for ref in granted.roots:
            granted.withdraw(ref)
            yield
        self._victims.clear()

    def _hold(self, order: Order, uids: list[str], rules: Rules, granted: StandIns) -> Iterator[None]:
        """A pod's status shows only its node, so its grants are chosen again."""
        cluster, placements, blockers = self._world.cluster, [], self._victims[str(order.ref)]
        seen: set[str] = set()
        work.count(len(uids))
        for pod in sorted(filter(None, map(self._world.nominated.get, uids)), key=attrgetter("name")):
            assert pod.nominated is not None
            placements.append(rules.allocate(pod, pod.nominated, cluster))
            if placements[-1].grants:
                granted.put(pod.ref, placements[-1:])
            if pod.nominated not in seen:
                seen.add(pod.nominated)
                near = cluster.on_node(pod.nominated)
                blockers.update(uid for uid, each in near.items() if each.pod.state is State.TERMINATING)
                work.count(len(near) / 3)
            work.count(POD_TICKS)
            yield
        if placements:
            self._holds.put(Hold(order=order, placements=placements, since=self._now, blockers=frozenset(blockers)))
            self._holds.in_doubt.add(order.ref)

    def _count_tree_of(self, uid: str) -> Iterator[None]:
        """So that reading the pod's tree takes no time."""
        work.count(POD_TICKS)
        yield
        leaf = self._world.forest.leaf_of.get(uid)
        while leaf and not self._world.trees.count_some([leaf], GROUPS_AT_ONCE):
            yield

    @contextmanager
    def _guard(self, ref: Ref) -> Iterator[None]:
        try:
            yield
        except PluginError:  # the root's first attempt will meet it too, and report it
            pass
        except Exception as error:  # one root must not stop the rest
            self._chronicle.failed(ref, error)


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


def _that_ran_with(members: Iterable[Pod], marked: Pod, mark: EvictionMark) -> list[Pod]:
    """The members that were running when one was marked. Those that came since are the unit's next run."""
    if not mark.time:
        return [each for each in members if each.created <= marked.created or eviction_mark(each)]
    time = datetime.fromisoformat(mark.time).timestamp()
    return [each for each in members if (each.started or each.created) < time or eviction_mark(each)]
