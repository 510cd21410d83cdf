"""Evicts pods of lower priority for a root's minimum, but only if the whole root then fits."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.displacement import Displacement, displace
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.victims import OVERDUE_SECONDS, DisruptionBudgets, Victims, eviction_unit, leaf_of
from py_scheduler.engine.roots import Root, Roots
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.troubles import Trouble, doubled
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.settings import GangSettings

SIGNATURE = "py-scheduler: "
# Rounds that may be in vain grow further apart: another scheduler may refill the room, or the binds may fail again.
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 1800.0
UNCONFIRMED_SECONDS = 0.5


class Preemption:
    def __init__(self, world: World, holds: Holds, settings: GangSettings) -> None:
        self._world = world
        self._holds = holds
        self._foreign = settings.preempt_foreign_pods
        self._budgets = DisruptionBudgets(world)

    def draining(self, hold: Hold, now: float) -> tuple[int, float]:
        """How many of a nomination's victims are still expected to go, and when the last of them is overdue."""
        left = filter(None, map(self._world.pods.get, hold.blockers))
        deadlines = [(now if pod.deleted is None else pod.deleted) + OVERDUE_SECONDS for pod in left if _leaving(pod)]
        awaited = [deadline for deadline in deadlines if deadline > now]
        return len(awaited), max(awaited, default=now)

    def plan(
        self, root: Root, goal: Goal, rules: Rules, trouble: Trouble, budget: StepBudget, now: float
    ) -> tuple[Displacement | None, str, float | None]:
        """What would make room; or else a sentence for the verdict, and when to look again."""
        nodes = Nodes(self._world.cluster)
        if now < trouble.evict_after:
            why = trouble.eviction_refused or "the room that it freed before was taken by others"
            return None, f" It will not preempt again for a while: {why}.", trouble.evict_after
        victims = Victims(root, self._world, self._budgets, now, foreign=self._foreign, spared=trouble.unevictable)
        if found := displace(goal, rules, nodes, victims, budget):
            return found, "", None
        if trouble.unevictable:  # there is no other choice, and nothing tells us when the server relents
            trouble.unevictable.clear()
            return self.plan(root, goal, rules, trouble, budget, now)
        if victims.passed_over:
            return None, "", now + UNCONFIRMED_SECONDS
        wider = Victims(root, self._world, self._budgets, now, foreign=True)
        if wider.tiers != victims.tiers and displace(goal, rules, nodes, wider, budget):
            return (
                None,
                " Only other schedulers' pods are in the way; preemptForeignPods would let it evict them.",
                None,
            )
        return None, " Preemption would not make room." if victims.tiers else "", None

    def begin(self, root: Root, found: Displacement, trouble: Trouble, now: float) -> Evict:
        """Call it outside any trial."""
        leaving = [placement.pod for unit in found.units for placement in unit.placements]
        victims = [pod for pod in leaving if pod.state is State.BOUND]
        self._holds.put(
            Hold(order=root.order, placements=found.placements, since=now, blockers={p.uid for p in leaving})
        )
        self._budgets.spend(victims, now)
        trouble.eviction_refused = ""
        if any(trouble.failures or pod.scheduler not in self._world.forest.scheduler_names for pod in victims):
            _pause(trouble, FIRST_PAUSE, now)
        message = f"{SIGNATURE}preempted for {root.ref}, which has priority {root.priority}"
        return Evict(root.ref, found.placements, victims, Cause.PREEMPTION, message)

    def refused(self, root: Ref, culprits: Collection[str], why: str, trouble: Trouble, now: float) -> None:
        self._holds.drop(root)
        trouble.eviction_refused = why
        trouble.unevictable.update(culprits)
        _pause(trouble, 1, now)

    def resume(self, now: float) -> Iterator[Evict]:
        """Takes over the nominations of an earlier process, and finishes the evictions that it began."""
        world, roots = self._world, Roots(self._world)
        marked = [pod for pod in world.pods.values() if pod.uses_node and _marked(pod)]
        unfinished = list(self._unfinished(marked, roots))
        nominated: defaultdict[Ref, list[Placement]] = defaultdict(list)
        for pod in sorted(world.nominated.values(), key=lambda pod: pod.ref):
            if pod.nominated and pod.ref in world.pending:
                nominated[roots.of(pod)].append(Placement(pod, pod.nominated))
        for ref, placements in nominated.items():
            if root := roots.at(ref):
                near = [p.pod for placement in placements for p in world.cluster.on_node(placement.node).values()]
                blockers = {pod.uid for pod in near if _leaving(pod)}
                blockers.update(pod.uid for pod in marked if pod.disruption and f" {ref}," in pod.disruption.message)
                self._holds.put(Hold(order=root.order, placements=placements, since=now, blockers=blockers))
        yield from unfinished

    def _unfinished(self, marked: list[Pod], roots: Roots) -> Iterator[Evict]:
        """A lone victim that was marked and never deleted is left to a new plan. A unit, or a rollback, is finished."""
        begun: dict[tuple[Ref, str], tuple[str, dict[str, Pod]]] = {}
        seen: set[tuple[Ref, str | None]] = set()
        for pod in marked:
            leaf = leaf_of(pod, self._world, roots)
            if leaf is None or pod.disruption is None:
                continue
            whole = eviction_unit(leaf)
            if pod.disruption.reason == Cause.ROLLBACK:
                pods = [pod] if pod.state is State.BOUND else []
            elif whole is None or (key := (whole.group.ref, pod.disruption.last_transition_time)) in seen:
                continue
            else:
                seen.add(key)
                pods = [member for member in whole.bound() if _ran_with(member, pod)]
            entry = begun.setdefault(((whole or leaf).group.ref, pod.disruption.reason), (pod.disruption.message, {}))
            entry[1].update((victim.uid, victim) for victim in pods)
        for (ref, cause), (message, victims) in begun.items():
            if victims:
                yield Evict(ref, [], list(victims.values()), Cause(cause), message)


def _leaving(pod: Pod) -> bool:
    return pod.state is State.TERMINATING


def _marked(pod: Pod) -> bool:
    mark = pod.disruption
    return mark is not None and mark.reason in tuple(Cause) and mark.message.startswith(SIGNATURE)


def _ran_with(member: Pod, marked: Pod) -> bool:
    """Whether a member was running when another was marked. Those that came since are the unit's next run."""
    if _marked(member):
        return True
    moment = marked.disruption and marked.disruption.last_transition_time
    if not moment:
        return member.created <= marked.created
    return (member.started or member.created) < datetime.fromisoformat(moment).timestamp()


def _pause(trouble: Trouble, first: float, now: float) -> None:
    trouble.evict_after = now + doubled(first, trouble.vain_evictions, LONGEST_PAUSE)
    trouble.vain_evictions += 1
