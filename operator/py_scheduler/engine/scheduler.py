"""Takes roots from the queue and decides about them, one a step. It is told the time, and does no I/O."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from py_scheduler.engine import verdicts
from py_scheduler.engine.advice import Advice, questions
from py_scheduler.engine.decisions import Bind, Consult, Decision, Evict, Reason, Verdict, Wait, gist
from py_scheduler.engine.goal import Goal
from py_scheduler.engine.planner import Planner
from py_scheduler.engine.plugin import Change, PluginError
from py_scheduler.engine.problem import Budget, Problem
from py_scheduler.engine.queue import Lot, Queue
from py_scheduler.engine.roots import Root, Roots
from py_scheduler.engine.rules import Rules
from py_scheduler.engine.search import DEFAULT_STEPS, MOST_STEPS
from py_scheduler.engine.shortfall import wakes
from py_scheduler.engine.status import statuses
from py_scheduler.engine.view import Nodes
from py_scheduler.engine.world import News, World
from py_scheduler.model.groups import Group, GroupStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import Settings

# A search that took many steps rests in proportion before a change may start it again.
REST_PER_STEP = 0.0004
TIMED_RETRIES = 4


@dataclass
class Trouble:
    """What went wrong for a root before, and shapes its next attempts."""

    gave_up: int = 0
    failures: int = 0
    retry_at: float = 0.0
    message: str = ""
    refused_pods: set[str] = field(default_factory=set)
    refused_nodes: set[str] = field(default_factory=set)


class Scheduler:
    """Feed `world`, then call `step` until it returns None; and again after any change, or at `queue.alarm`."""

    def __init__(self, settings: Settings, rules: Mapping[str, Rules]) -> None:
        self.settings = settings
        self.rules = rules
        self.world = World(frozenset(rules))
        self.queue = Queue()
        self.verdicts: dict[Ref, Verdict] = {}
        self._likeness: dict[Ref, Hashable] = {}
        self._troubles: dict[Ref, Trouble] = {}
        self._advice: dict[Ref, Sequence[Advice]] = {}
        self._blocked: dict[Ref, Ref] = {}  # from a root to the top of the tree that blocks it
        self._restate: set[Ref] = set()

    def step(self, now: float) -> Decision | None:
        self._read_news(now)
        roots = Roots(self.world)
        while (ref := self.queue.take()) is not None:
            root = roots.at(ref)
            if root is None:
                self.queue.release(ref)
                self._forget(ref)
            elif decision := self._attempt(root, now):
                return decision
        return None

    def settle(self, plan: Bind, unbound: Collection[str], refused: Mapping[str, str], now: float) -> None:
        """Reports the end of a plan: the UIDs that were not bound, and for those of them that were refused, why."""
        for uid in unbound:
            self.world.unassume(uid)
        self.queue.release(plan.root)
        self._requeue(plan.root)
        if not refused:
            self._troubles.pop(plan.root, None)
            return
        trouble = self._failed(plan.root, now)
        culprits = [placement for placement in plan.placements if placement.pod.uid in refused]
        trouble.message = (
            f"The bind of {culprits[0].pod.name} to {culprits[0].node} failed: {refused[culprits[0].pod.uid]}"
        )
        trouble.refused_pods.update(refused)
        trouble.refused_nodes.update(placement.node for placement in culprits)

    def advise(self, root: Ref, advice: Sequence[Advice]) -> None:
        self._advice[root] = advice
        self.queue.release(root)
        self._requeue(root)

    def spare(self, eviction: Evict, uids: Collection[str], why: str, now: float) -> None:
        """Reports the victims that could not be evicted."""
        for uid in uids:
            self.world.unassume(uid)

    def nomination(self, uid: str) -> str | None:
        return None

    @property
    def alarm(self) -> float:
        return self.queue.alarm

    @property
    def reserving(self) -> list[Ref]:
        return []

    def pending_pods(self) -> dict[str, int]:
        roots = Roots(self.world)
        parked = sum(roots.of(pod) in self.verdicts for pod in self.world.pending.values())
        return {"active": len(self.world.pending) - parked, "unschedulable": parked}

    def statuses(self) -> Iterator[tuple[Group, GroupStatus]]:
        """What each group should show, for the trees in which something happened. One with binds under way waits."""
        roots, forest = Roots(self.world), self.world.forest
        tops, self._restate = {forest.top(ref) for ref in self._restate}, set()
        for tree in filter(None, map(roots.tree, sorted(tops))):
            if any(map(self.queue.busy, tree.branches)):
                self._restate.add(tree.top.group.ref)
            else:
                yield from statuses(tree, self.verdicts.get, lambda ref: None)

    def _requeue(self, ref: Ref) -> None:
        (self.world.news.pods if ref.kind == "Pod" else self.world.news.leaves).add(ref)

    def _read_news(self, now: float) -> None:
        news, self.world.news = self.world.news, News()
        roots, forest = Roots(self.world), self.world.forest
        self._restate |= news.touched | news.leaves | news.groups
        stirred = set(news.pods)
        for leaf in news.leaves:
            stirred.add(forest.root(leaf) or leaf)
            roots.tree(leaf)  # so that the end of a run is noticed before the next one's pods come
        for ref in news.groups:
            stirred.add(ref)
            if ref in forest.members:
                stirred.update(pod.ref for pod in forest.members[ref].pending.values())
        for tree in set(filter(None, map(roots.tree, news.groups))):
            stirred.update(tree.branches, (pod.ref for pod in tree.top.pending()))
        if self._blocked and news.leaves:
            tops = set(map(forest.top, news.leaves))
            stirred.update(ref for ref, top in self._blocked.items() if top in tops)
        for ref in stirred:
            if self.queue.busy(ref):
                continue
            if root := roots.at(ref):
                self.queue.add(root.order)
            else:
                self.queue.discard(ref)
                self._forget(ref)
        for pod in news.gone:
            self._forget(pod.ref)
        self.queue.wake(news.changes, now)

    def _forget(self, ref: Ref) -> None:
        for state in (self.verdicts, self._likeness, self._troubles, self._advice, self._blocked):
            state.pop(ref, None)

    def _attempt(self, root: Root, now: float) -> Decision | None:
        """None if the root was parked again with nothing new to say."""
        self._blocked.pop(root.ref, None)
        if root.blocked:
            if root.tree:
                self._blocked[root.ref] = root.tree.top.group.ref
            return self._park(root, Lot(root.ref, root.blocked, Change.NODE | Change.OBJECT))
        cluster = self.world.cluster
        advice = self._advice.pop(root.ref, None)
        for answer in advice or ():
            cluster.objects.put(answer)
        try:
            with cluster.trial():
                decision = self._decide(root, now, advised=advice is not None)
        except Exception as error:  # one root must not stop the rest
            cause = str(error) if isinstance(error, PluginError) else f"internal error: {error!r}"
            verdict = Verdict(Reason.ERROR, f"{root.ref.name} can't be planned: {cause}", error=error)
            decision = self._park(root, Lot(root.ref, verdict, Change.NONE, self._failed(root.ref, now).retry_at))
        finally:
            for answer in advice or ():
                cluster.objects.remove(answer.ref)
        if isinstance(decision, Bind):
            self.verdicts.pop(root.ref, None)
            for placement in decision.placements:
                self.world.assume_bound(placement.pod.uid, placement.node)
        return decision

    def _decide(self, root: Root, now: float, *, advised: bool) -> Decision | None:
        rules = self.rules[root.pods[0].scheduler]
        nodes = Nodes(self.world.cluster)
        trouble = self._troubles.get(root.ref)
        if claimant := _claimant(root, rules):
            message = f"{claimant} has resourceClaims, which py-scheduler doesn't evaluate."
            return self._park(root, Lot(root.ref, Verdict(Reason.UNSUPPORTED, message), Change.NONE))
        backing_off = trouble is not None and bool(trouble.refused_pods) and now < trouble.retry_at
        goal = root.goal(trouble.refused_pods if trouble and backing_off else ())
        if trouble and backing_off and (root.ref.kind == "Pod" or not goal.reachable or not any(goal.all_pods())):
            verdict = Verdict(Reason.BIND_REFUSED, trouble.message)
            return self._park(root, Lot(root.ref, verdict, Change.NONE, trouble.retry_at))
        if not goal.reachable:
            return self._park(root, Lot(root.ref, verdicts.lacks_members(goal), Change.NONE))
        if not advised and (asked := questions(root.pods, self.settings.extenders, rules, nodes)):
            return Consult(root.ref, asked)

        key = root.ref if trouble or advised else self._likeness_of(root, goal, rules, nodes)
        if (lot := self.queue.asleep(key)) and (root.tree is None or self._likeness.get(root.ref) == key):
            known = root.ref in self.verdicts and self._likeness.get(root.ref) == key
            return self._park(root, lot, quietly=known)

        attempt = trouble.gave_up if trouble else 0
        effort = min(MOST_STEPS, DEFAULT_STEPS << attempt) if attempt <= TIMED_RETRIES else DEFAULT_STEPS
        budget = Budget(effort + 2 * len(root.pods))
        for scope in _scopes(nodes, trouble):
            planner = Planner(goal, rules, scope, budget)
            planner.plan(attempt)
            if planner.stages or planner.surplus:
                return Bind(root.ref, planner.stages, planner.surplus, root.since)

        problem = Problem(goal, rules, nodes)
        if goal.missing:
            verdict = verdicts.does_not_fit(problem, gave_up=planner.gave_up)
        else:
            verdict = verdicts.surplus_waits(problem)
        lot = Lot(key, verdict, wakes(problem), not_before=now + max(0, budget.spent - 500) * REST_PER_STEP)
        if planner.gave_up:
            trouble = self._troubles.setdefault(root.ref, Trouble())
            trouble.gave_up += 1
            lot.key = root.ref
            lot.until = max(lot.not_before, now + 2**attempt) if attempt < TIMED_RETRIES else math.inf
        if trouble and backing_off:
            lot.until = min(lot.until, trouble.retry_at)
        if advised:  # an extender may change its mind at any time
            lot.until = min(lot.until, now + self.settings.max_backoff_seconds)
        return self._park(root, lot)

    def _likeness_of(self, root: Root, goal: Goal, rules: Rules, nodes: Nodes) -> Hashable:
        """Equal for roots that fare alike."""
        if root.tree is None:
            shape = rules.identity(root.pods[0], nodes.cluster)
        elif goal.missing:
            shape = Problem(goal, rules, nodes).likeness()
        else:
            return root.ref
        return rules, shape, root.priority, root.never_preempts, root.pods[0].deadline_seconds

    def _park(self, root: Root, lot: Lot, *, quietly: bool = False) -> Wait | None:
        self.queue.park(root.ref, lot)
        self._likeness[root.ref] = lot.key
        if quietly:
            return None
        before, self.verdicts[root.ref] = self.verdicts.get(root.ref), lot.verdict
        if root.tree:
            self._restate.add(root.tree.top.group.ref)
        return Wait(
            root.ref, root.pods, lot.verdict, before is not None and gist(before.message) == gist(lot.verdict.message)
        )

    def _failed(self, ref: Ref, now: float) -> Trouble:
        trouble = self._troubles.setdefault(ref, Trouble())
        pause = self.settings.initial_backoff_seconds * 2 ** min(trouble.failures, 30)
        trouble.failures += 1
        trouble.retry_at = now + min(pause, self.settings.max_backoff_seconds)
        return trouble


def _scopes(nodes: Nodes, trouble: Trouble | None) -> Iterator[Nodes]:
    """A bind may have been refused because of its node, so the other nodes get the first try."""
    if trouble and trouble.refused_nodes:
        yield nodes.where(nodes.layout.column(dict.fromkeys(trouble.refused_nodes, 1)) == 0)
    yield nodes


def _claimant(root: Root, rules: Rules) -> str | None:
    if root.branch is None or "DynamicResources" not in rules.profile.filters:
        return None
    claiming = (b.group.ref.name for b in root.branch.walk() if b.group.resource_claims and b.members.pending)
    return next(claiming, None)
