"""Takes roots from the queue and decides about them, one a step. It is told the time, and does no I/O."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from py_scheduler.engine import takeover
from py_scheduler.engine.advice import Advice
from py_scheduler.engine.attempt import Attempt, Context, Outcome
from py_scheduler.engine.decisions import Bind, Cause, Decision, Evict, Wait
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.policy import policy_for
from py_scheduler.engine.queue import Join, Park, Queue
from py_scheduler.engine.remedies.order import REMEDIES
from py_scheduler.engine.retries import NO_RETRIES, Records, RetryState
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.root_states import NO_STATE, RootState, RootStates
from py_scheduler.engine.roots import Root, root_at, root_of, tree_verdict
from py_scheduler.engine.verdicts.facts import PlanningFailed, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.view import View, group_pictures
from py_scheduler.engine.world import News, World
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import Settings

NO_NEWS = News()


class Scheduler:
    """Fill `world`, then call `step` until it returns None; and again after any change, or at `alarm`."""

    def __init__(self, settings: Settings, rules: Mapping[str, Rules]) -> None:
        self.settings = settings
        self.rules = rules
        self.world = world = World(frozenset(rules))
        self.policy = policy = policy_for(world, settings)
        self.queue = Queue(policy.pick)
        self.holds = holds = Holds(world, policy)
        remedies = [remedy(world, holds, policy, settings.gang) for remedy in REMEDIES]
        self._context = Context(settings, world, policy, self.queue, holds, remedies)
        self._states = RootStates()
        self._shared = Records()  # see `Proposal.shared`
        self._inherited: deque[Evict] | None = None  # None until the first step
        self._changed: set[Ref] = set()  # groups whose status may be out of date

    # Reads. None of them changes anything.

    @property
    def alarm(self) -> float:
        return 0.0 if self.world.news.changes else self.queue.alarm

    def verdict(self, root: Ref) -> Verdict | None:
        return self._states[root].verdict

    def view(self, tops: Iterable[Ref] | None = None) -> View:
        """Of everything; or only of the trees with these tops, and then with no verdicts but those in their status."""
        trees = filter(None, map(self.world.trees.of, self.world.forest.tops() if tops is None else tops))
        verdicts = self._states.verdicts() if tops is None else {}
        return View(group_pictures(trees, self.verdict, self.holds.by_root), MappingProxyType(verdicts))

    def pending_pods(self) -> dict[str, int]:
        """By kube-scheduler's names for its queues."""
        pending = self.world.pending.values()
        parked = sum(self.verdict(root_of(pod, self.world)) is not None for pod in pending)
        return {"active": len(pending) - parked, "unschedulable": parked}

    def still_needs(self, eviction: Evict) -> bool:
        """False once the root has been bound elsewhere, or has no use for the room any more."""
        hold = self.holds.by_root.get(eviction.root)
        return not eviction.nominations or (hold is not None and hold.placements is eviction.nominations)

    # Commands.

    def step(self, now: float) -> Decision | None:
        if self._inherited is None:
            self._inherited = deque(takeover.unfinished_evictions(self.world))
            for hold in takeover.nominations(self.world, self.policy, self.rules, now):
                self.holds.put(hold)
        if self._inherited:
            return self._assume(self._inherited.popleft())
        self._read_news(now)
        while (ref := self.queue.take()) is not None:
            root = root_at(ref, self.world)
            if root is None:
                self.queue.release(ref)
                self._forget(ref)
            elif decision := self._apply(root, self._attempt(root, now)):
                return self._assume(decision)
        return None

    def bind_finished(self, plan: Bind, unbound: Collection[str], refused: Mapping[str, str], now: float) -> None:
        """Reports the end of a plan: the UIDs that were not bound, and for those of them that were refused, why."""
        for uid in unbound:
            self.world.unassume(uid)
        self._release(plan.root)
        retries = self._states[plan.root].retries
        if refused:
            self._set_retries(plan.root, replace(retries, bind=retries.bind.refused(plan, refused, self.settings, now)))
        elif now >= retries.bind.after:
            self._set_retries(plan.root, NO_RETRIES)

    def eviction_refused(
        self, eviction: Evict, spared: Collection[str], protected: Collection[str], answer: str, now: float
    ) -> None:
        """Takes the UIDs of the victims that stay, and of those among them that the server would not let go."""
        for uid in spared:
            self.world.unassume(uid)
        if self.still_needs(eviction):
            self.holds.drop(eviction.root)
            retries = self._states[eviction.root].retries
            self._set_retries(
                eviction.root, replace(retries, eviction=retries.eviction.refused(protected, answer, now))
            )
        self.world.news.requeue(eviction.root)

    def advise(self, root: Ref, advice: Sequence[Advice]) -> None:
        self._states[root] = self._states[root]._replace(advice=advice)
        self._release(root)

    def take_changed(self) -> list[Ref]:
        """The tops of the trees in which something has happened since the last call. One with binds under way waits."""
        world = self.world
        trees = filter(None, map(world.trees.of, sorted(set(map(world.forest.top, self._changed)))))
        busy = {tree.top.group.ref: any(map(self.queue.busy, tree.subtrees)) for tree in trees}
        world.trees.advance_runs(busy)
        self._changed = {top for top in busy if busy[top]}
        return [top for top in busy if not busy[top]]

    def _read_news(self, now: float) -> None:
        world = self.world
        if world.news.nominations:
            self.holds.follow_other_schedulers()
        if world.news == NO_NEWS:
            self.queue.wake(Change.NONE, now)
            return
        news = world.take_news()
        self._changed |= news.touched | news.leaves | news.groups
        for ref in self._affected_roots(news):
            if self.queue.busy(ref):
                continue
            if root := root_at(ref, world):
                self.queue.add(self.policy.order(root))
            else:
                self.queue.discard(ref)
                self._forget(ref)
        for pod in filter(None, map(world.pending.get, news.pods)):
            if (state := self._states[ref := root_of(pod, world)]).parked_as is not None:
                self._states[ref] = state._replace(parked_as=None)  # so that a new pod is told why it waits
        for pod in news.gone:
            self._set_retries(pod.ref, NO_RETRIES)
        # Holds that were dropped just now have added to the next news.
        changes, world.news.changes = news.changes | world.news.changes, Change.NONE
        self.queue.wake(changes, now)

    def _affected_roots(self, news: News) -> set[Ref]:
        """All that was, or may now be, a root for which the news matters."""
        forest = self.world.forest
        changed = news.leaves | news.groups
        affected = news.pods | news.groups | {forest.root(ref) or ref for ref in changed}
        for ref in news.groups:
            if ref in forest.members:
                affected.update(pod.ref for pod in forest.members[ref].pending.values())
        regrouped = set(map(forest.top, news.groups))
        for top in regrouped.union(map(forest.top, news.leaves) if self._states.any_blocked else ()):
            tree = self.world.trees.of(top)
            verdict = tree_verdict(tree) if tree else None
            affected.update(self._states.blocked_in(top, unless=verdict))
            if tree and verdict and top in regrouped and tree.top.pending_pods and not self._states.told(top, verdict):
                affected.update(tree.subtrees, (pod.ref for pod in tree.top.pending()))
        return affected

    def _attempt(self, root: Root, now: float) -> Outcome:
        state, shared = self._states[root.ref], self._shared
        if root.blocked:
            return Outcome(Park(root.ref, root.blocked, Change.NODE | Change.OBJECT), None, state.retries, shared)
        try:
            held, rules = self.holds.arrange(root, now), self.rules[root.scheduler]
            attempt = Attempt(self._context, root, rules=rules, state=state, shared=shared, held_against=held, now=now)
            return attempt.decide()
        except Exception as error:  # one root must not stop the rest
            self.world.cluster.rollback(0)
            bind = state.retries.bind.failed(self.settings, now)
            park = Park(root.ref, Verdict(Reason.ERROR, PlanningFailed(root.ref, error)), Change.NONE, bind.after)
            return Outcome(park, None, replace(state.retries, bind=bind), shared)

    def _apply(self, root: Root, outcome: Outcome) -> Decision | None:
        """None if the root was parked again with nothing new to say."""
        action, before = outcome.action, self._states[root.ref]
        for other in outcome.revoked:
            self.holds.drop(other)
            self.world.news.requeue(other)
        if outcome.hold:
            self.holds.put(outcome.hold)
        else:
            self.holds.drop(root.ref)
        self._shared = outcome.shared
        if isinstance(action, Park | Join):
            return self._park(root, action, before, outcome.retries)
        verdict, parked_as = (None, None) if isinstance(action, Bind) else (before.verdict, before.parked_as)
        self._states[root.ref] = RootState(verdict, parked_as, retries=outcome.retries)
        return action

    def _park(self, root: Root, how: Park | Join, before: RootState, retries: RetryState) -> Wait | None:
        verdict = self.queue.park(root.ref, how)
        if isinstance(how, Join) and before.parked_as == how.key and before.verdict:
            return None
        top = root.tree.top.group.ref if root.tree else None
        self._states[root.ref] = RootState(verdict, how.key, top if root.blocked else None, retries=retries)
        if top:
            self._changed.add(top)
        return Wait(root.ref, root.pods, verdict, before.verdict is not None and before.verdict.gist == verdict.gist)

    def _assume(self, decision: Decision) -> Decision:
        """Lets the world show a decision as carried out, until we hear otherwise."""
        if isinstance(decision, Bind):
            for placement in decision.placements:
                self.world.assume_bound(placement)
        elif isinstance(decision, Evict):
            for victim in decision.victims:
                self.world.assume_evicted(victim.uid)
            # An inherited preemption is no root's turn: its `root` names the victims' own group.
            if decision.nominations or decision.cause is not Cause.PREEMPTION:
                self._release(decision.root)
        return decision

    def _set_retries(self, ref: Ref, retries: RetryState) -> None:
        if (state := self._states[ref]).retries is not retries:
            self._states[ref] = state._replace(retries=retries)

    def _release(self, ref: Ref) -> None:
        self.queue.release(ref)
        self.world.news.requeue(ref)

    def _forget(self, ref: Ref) -> None:
        self.holds.drop(ref)
        self._states[ref] = NO_STATE
