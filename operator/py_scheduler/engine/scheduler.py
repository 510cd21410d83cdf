"""Takes roots from the queue and decides about them, one a step. It is told the time, and does no I/O."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from types import MappingProxyType

from py_scheduler.engine import work
from py_scheduler.engine.advice import Advice
from py_scheduler.engine.attempt import Outcome
from py_scheduler.engine.attempter import Attempter, Site
from py_scheduler.engine.decisions import Bind, Cause, Decision, Evict
from py_scheduler.engine.groups.trees import GROUPS_AT_ONCE
from py_scheduler.engine.inbox import Inbox
from py_scheduler.engine.index_wait import IndexWait
from py_scheduler.engine.keeper import Keeper
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.outcomes import Outcomes
from py_scheduler.engine.pace import LIVE, Pace, Turns
from py_scheduler.engine.planning import Context
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Join, Park, Queue, Urgency
from py_scheduler.engine.recording import POD_TICKS, Recording
from py_scheduler.engine.remedies.order import REMEDIES
from py_scheduler.engine.retries import NO_RETRIES, RetryState
from py_scheduler.engine.root_states import NO_STATE, RootStates
from py_scheduler.engine.roots import Root, root_at, root_of
from py_scheduler.engine.sharing.fair_share import FairShare
from py_scheduler.engine.slow_lane import Finished, SlowLane
from py_scheduler.engine.takeover import Takeover
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.view import View, group_pictures
from py_scheduler.engine.waking.watch import Watch
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import Settings

NO_NEWS = News()
MOST_OVERRUNS = 4  # after so many a root gets its turn anyway, since the news may never let up
GOAL_TICKS = 3  # for each pod, before an attempt can first be interrupted


class Scheduler:
    """Fill `world`, then call `step` until it returns None; and again after any change, or at `alarm`.

    A step does a bounded amount of work. One that returns None with work left over sets `alarm` to the past.
    """

    def __init__(self, settings: Settings, rules: Mapping[str, Rules], pace: Pace = LIVE) -> None:
        self.settings = settings
        self.rules = rules
        self.world = world = World(frozenset(rules), settings.names_without_devices, settings.accelerators)
        self.policy = policy = FairShare(world, settings, rules)
        self.holds = holds = policy.holds
        self._keeper = Keeper(world, holds, policy, settings.gang.hold_seconds)
        self.chronicle = self._keeper.chronicle
        self._watch = Watch(world, holds)
        self.queue = Queue(policy, pace, self._set_ended)
        self.last_root: Ref | None = None  # the root that the latest step worked on last
        self._pace = pace
        remedies = [remedy(world, holds, policy, settings.gang) for remedy in REMEDIES]
        self._states = RootStates()
        context = Context(settings, world, policy, self.queue, holds, remedies)
        self._attempter = Attempter(context, rules, self._states)
        self._outcomes = Outcomes(context, self._states, self._keeper, self._watch, pace)
        self._slow_lane = SlowLane(world, pace, self._attempter)
        self._index_wait = IndexWait(world.cluster, pace)
        self._takeover: Takeover | None = None  # None until the first step
        self._taken_over = False
        self._inbox = Inbox(world, self._states)
        self._recording: Recording | None = None  # a decision that the world shows only in part
        self._long_recording: Recording | None = None  # one that takes turns with other roots, while it is theirs
        self._recording_turns = Turns(pace)
        self._unfinished = False
        self._overruns = 0  # how often in a row the upkeep has run out of time

    # Reads. None of them changes anything.

    @property
    def alarm(self) -> float:
        if self._unfinished or self.world.news.changes:
            return 0.0
        refresh = max(self._watch.refresh_at, self.queue.refresh_possible_at())
        return min(self.queue.alarm, self._slow_lane.alarm, self._keeper.alarm, self.policy.alarm, refresh)

    def verdict(self, root: Ref) -> Verdict | None:
        return self._states[root].verdict

    def view(self, tops: Iterable[Ref] | None = None) -> View:
        """Of everything; or only of the trees with these tops, and then with no verdicts but those in their status."""
        trees = filter(None, map(self.world.trees.of, self.world.forest.tops() if tops is None else sorted(tops)))
        verdicts = self._states.verdicts() if tops is None else {}
        return View(
            group_pictures(trees, self.verdict, self.holds.by_root, self.world.homes), MappingProxyType(verdicts)
        )

    def pending_pods(self, among: Collection[Pod] | None = None) -> dict[str, int]:
        """By kube-scheduler's names for its queues."""
        pending = self.world.pending.values() if among is None else among
        parked = sum(self.verdict(root_of(pod, self.world)) is not None for pod in pending)
        return {"active": len(pending) - parked, "unschedulable": parked}

    def still_needs(self, eviction: Evict) -> bool:
        """False once the root has been bound elsewhere, or has no use for the room any more."""
        hold = self.holds.by_root.get(eviction.root)
        return not eviction.nominations or (hold is not None and hold.placements is eviction.nominations)

    # Commands.

    def step(self, now: float) -> Decision | None:
        self.last_root, self._unfinished = None, True
        with work.allowance() as meter:
            if not self._take_over(now):
                return None
            while self._recording is None:
                if meter.spent >= self._pace.step or not self._keep_up(now):
                    return None
                if not self._work_on_a_root(now) and not self._inbox and not self._overruns:
                    self._unfinished = False
                    return None
            decision = self._recording.decision
            self.last_root = decision.root
            if not self._recording.advance(self._pace.step):
                if self._recording.lets_others_plan:
                    self._long_recording, self._recording = self._recording, None
                return None
        self._recording, self._unfinished = None, False
        # An inherited preemption is no root's turn: its `root` names the victims' own group.
        if isinstance(decision, Evict) and (decision.nominations or decision.cause is not Cause.PREEMPTION):
            self._release(decision.root)
        return decision

    def bind_finished(self, plan: Bind, unbound: Collection[str], refused: Mapping[str, str], now: float) -> None:
        """Reports the end of a plan: the UIDs that were not bound, and for those of them that were refused, why."""
        for uid in unbound:
            self.world.unassume(uid)
        if plan.root.kind == "Pod" and plan.root not in self.world.pending:
            self.queue.release(plan.root)
            self._states[plan.root] = NO_STATE
            return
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
        self._keeper.places.call_off(eviction)
        if self.still_needs(eviction):
            self.holds.drop(eviction.root)
            retries = self._states[eviction.root].retries
            namespaces = frozenset(victim.namespace for victim in eviction.victims)
            refused = retries.eviction.refused(protected, answer, namespaces, now)
            self._set_retries(eviction.root, replace(retries, eviction=refused))
        self.world.news.requeue(eviction.root)

    def advise(self, root: Ref, advice: Sequence[Advice]) -> None:
        self._states[root] = self._states[root]._replace(advice=advice)
        self._release(root)

    def take_changed(self) -> Iterator[Ref]:
        """The tops of the trees in which something has happened since the last call. One with binds under way waits.

        Take them all. Steps may be made in between.
        """
        trees, seen = self.world.trees, set()
        changed, self._outcomes.changed = self._outcomes.changed, set()
        for ref in changed:
            if (tree := trees.of(ref)) is not None and tree not in seen:
                seen.add(tree)
                trees.advance_runs([top := tree.top.group.ref])
                if any(map(self.queue.busy, tree.subtrees)):
                    self._outcomes.changed.add(top)
                else:
                    yield top

    def _take_over(self, now: float) -> bool:
        """False while what an earlier leader left is still being read. Its evictions are then the first decisions."""
        if self._takeover is None:
            self.policy.follow_objects(now)
            self._takeover = Takeover(self.world, self.holds, self.policy, self.rules, self.chronicle, now)
        if not self._taken_over:
            if not self._takeover.advance(self._pace.step):
                return False
            self._keeper.places.restore(now)
            self._taken_over = True
        if self._takeover.evictions and self._recording is None:
            self._announce(self._takeover.evictions.popleft())
        return True

    def _keep_up(self, now: float) -> bool:
        """Does what must be done before the next root is taken. False if the step has no time for all of it."""
        self._read_news(now)
        while self.world.news.leaves or self.world.news.groups:
            if work.spent() >= self._pace.step:
                return False
            self._read_news(now)
        for changed in chain(self.policy.keep_up(now), self._keeper.keep_up(now)):
            if changed:
                self._slow_lane.hear(Change.NONE, [changed])
                self._requeue(changed, now)
            if work.spent() >= self._pace.step:
                return False
        for ref, is_changed_pod in self._inbox.take():
            if is_changed_pod and self.queue.any_parked:
                self._tell_again(ref)
            self._requeue(ref, now)
            if work.spent() >= self._pace.step:
                return False
        self._overruns = 0 if self._keep_house(now) else self._overruns + 1
        if self._overruns % MOST_OVERRUNS:
            return False
        for ref in self._index_wait.take_ended():
            self._release(ref)
        return self.world.news == NO_NEWS or self._keep_up(now)  # a root that was forgotten may have had a hold

    def _keep_house(self, now: float) -> bool:
        """Finishes what was interrupted, and wakes the roots that are due. False if it runs out of time."""
        if not (self.queue.any_parked or self.holds.untidy):
            return True
        for key in self.policy.take_helped():
            self.queue.call(key, Urgency.USUAL, now)
        try:
            with work.allowance(self._pace.step):
                self.holds.tidy()
                self.queue.call_due(now)
                self._watch.call(self.queue, now)
        except work.Overrun:
            return False
        finally:
            self.queue.wake(now)
        return True

    def _read_news(self, now: float) -> None:
        world = self.world
        if world.news.nominations:
            self.holds.follow_other_schedulers()
        if world.news == NO_NEWS:
            return
        news = world.take_news(GROUPS_AT_ONCE)
        self._outcomes.changed.update(news.touched, news.leaves, news.groups)
        self._slow_lane.hear(news.changes, self._inbox.add(news))
        self._keeper.hear(news, now)
        self.policy.hear(news)
        for pod in news.gone:
            self._set_retries(pod.ref, NO_RETRIES)
        for pod in news.ended:
            world.run_times.ended(pod, now)
        self._watch.admit(news.admitted)
        if news.changes:
            if self.queue.any_parked:
                self.queue.hear(news.changes, reservation_ended=news.reservation_ended)
            self._watch.hear(news, now)

    def _tell_again(self, pod: Ref) -> None:
        """Has a pod's root report why it waits, even if that is as before: the pod may be new."""
        if pod in self.world.pending:
            root = root_of(self.world.pending[pod], self.world)
            if (state := self._states[root]).parked_as is not None:
                self._states[root] = state._replace(parked_as=None)

    def _requeue(self, ref: Ref, now: float) -> None:
        """For a root that has changed, or come, or gone."""
        work.count(3)
        if self.queue.busy(ref):
            return
        if ref not in self.holds.by_root and self.queue.postpone(ref, now):
            return
        if root := root_at(ref, self.world):
            try:
                order = self.policy.order(root)
            except Exception:  # its turn meets it again, and reports it
                order = Policy.order(self.policy, root)
            self.queue.add(order)
        else:
            self.queue.discard(ref)
            self._forget(ref)

    def _work_on_a_root(self, now: float) -> bool:
        """False if there is none to work on."""
        lane = self._slow_lane
        if self._long_recording and (not self.queue.ready or self._recording_turns.due):
            self._recording, self._long_recording = self._long_recording, None
            self._recording_turns.taken()
            return True
        if self._index_wait.build(others_wait=self.queue.ready > 0):
            return True
        # A replica has no stand-ins but its own, so it would miss the part of a plan that is yet to be recorded.
        if lane and not self._long_recording and (not self.queue.ready or lane.comes_first(now)):
            self.last_root, finished = lane.advance(now)
            if finished:
                self._finish(finished, now)
            if self.last_root is not None:
                return True
        if (ref := self.queue.take()) is None:
            return False
        self.last_root = ref
        if (root := root_at(ref, self.world)) is None:
            self.queue.release(ref)
            self._forget(ref)
        elif self._states[ref].costly and not root.blocked:
            lane.add(root, failed_before=True)
        elif len(root.pods) * GOAL_TICKS > self._pace.attempt and not root.blocked:
            lane.add(root, failed_before=False)
        else:
            self._take_turn(root, now)
        return True

    def _take_turn(self, root: Root, now: float) -> None:
        cluster, held = self.world.cluster, None
        try:
            with work.allowance(self._slow_lane.allowance(root)) as meter, self._index_wait.attempt(now):
                held = [] if root.blocked else self.holds.arrange(root, now)
                outcome = self._attempter.attempt(root, Site(cluster), held, now)
        except work.Overrun:
            cluster.rollback(0)
            # Work on stand-ins or an index is kept, and all roots gain by it.
            if held is None or self._index_wait.was_at_fault(meter.spent):
                if self._index_wait.sets_aside(root.ref, meter.spent, now):
                    self.queue.hold_followers(root.ref)
                else:  # not by way of the news, on which the policy may take the stand-ins out again
                    self.queue.release(root.ref)
                    self._requeue(root.ref, now)
            else:
                self._slow_lane.add(root, failed_before=False)
        except Exception as error:
            self._announce(self._fail(root, error, now))
        else:
            self._slow_lane.overtaken(meter.spent)
            self._recording_turns.others_spent(meter.spent if self._long_recording else 0)
            self._announce(self._apply(root, outcome, meter.spent, now, Change.NONE))

    def _finish(self, finished: Finished, now: float) -> None:
        """Applies what an attempt in the slow lane came to."""
        ref = finished.ref
        if finished.result is None:
            return self._release(ref)
        root, outcome = finished.result
        action = outcome.action
        if isinstance(action, Join) and self.queue.first_asleep(action.key) is None:
            return self._release(ref)
        self._slow_lane.overtaken(0)
        in_turns = finished.needs_only_room and len(root.pods) * POD_TICKS > self._pace.head_start
        if decision := self._apply(root, outcome, finished.ticks, now, finished.missed):
            self._recording = Recording(decision, self.world, behind_stand_ins=in_turns)
        if finished.world_moved:
            self.policy.judge_again()
        if finished.changed and isinstance(action, Park | Join):
            self.world.news.requeue(ref)
            self._states[ref] = self._states[ref]._replace(parked_as=None)
        return None

    def _apply(self, root: Root, outcome: Outcome, ticks: float, now: float, missed: Change) -> Decision | None:
        try:
            return self._outcomes.apply(root, outcome, ticks, now, missed)
        except Exception as error:
            return self._fail(root, error, now)

    def _fail(self, root: Root, error: Exception, now: float) -> Decision | None:
        """An error before or after a root's attempt is that root's problem too."""
        self.world.cluster.rollback(0)
        return self._outcomes.fail(root, self._attempter.failure(root.ref, error, now), now)

    def _announce(self, decision: Decision | None) -> None:
        if decision is not None:
            self._recording = Recording(decision, self.world)

    def _set_ended(self, key: Hashable) -> None:
        self._watch.remove(key)
        self.policy.unparked(key)

    def _set_retries(self, ref: Ref, retries: RetryState) -> None:
        if (state := self._states[ref]).retries is not retries:
            self._states[ref] = state._replace(retries=retries)

    def _release(self, ref: Ref) -> None:
        self.queue.release(ref)
        self.world.news.requeue(ref)

    def _forget(self, ref: Ref) -> None:
        self.holds.drop(ref)
        self._states[ref] = NO_STATE
