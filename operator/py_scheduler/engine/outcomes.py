"""Applies what an attempt came to: the root's hold, its state, and its place among those that wait."""

import math
from dataclasses import replace

from py_scheduler.engine import work
from py_scheduler.engine.attempt import Outcome
from py_scheduler.engine.decisions import Bind, Decision, Evict, Wait
from py_scheduler.engine.keeper import Keeper
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.pace import Pace
from py_scheduler.engine.planning import Context
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Join, Order, Park
from py_scheduler.engine.room.backfill import traits_of
from py_scheduler.engine.room.stays import longest_stay
from py_scheduler.engine.root_states import RootState, RootStates
from py_scheduler.engine.roots import Root
from py_scheduler.engine.verdicts.facts import Reason, Recovery
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.waking.awaited import Awaited
from py_scheduler.engine.waking.watch import Access, Watch
from py_scheduler.model.meta import Ref

FAILURE_TICKS = 500  # for the verdict on a root that waits, and for filing it
_HELPED_BY_SHARES = (Reason.UNSCHEDULABLE, Reason.SEARCH_GAVE_UP, Reason.QUOTA_EXCEEDED)


class Outcomes:
    """Each method takes a root that is busy in the queue, and returns the decision to announce, if there is one."""

    def __init__(self, context: Context, states: RootStates, keeper: Keeper, watch: Watch, pace: Pace) -> None:
        self.changed: set[Ref] = set()  # groups whose status may be out of date; whoever reads it empties it
        self._world = context.world
        self._policy = context.policy
        self._queue = context.queue
        self._holds = context.holds
        self._states = states
        self._keeper = keeper
        self._watch = watch
        self._pace = pace

    def apply(self, root: Root, outcome: Outcome, ticks: float, now: float, missed: Change) -> Decision | None:
        """`missed` is what has happened since the attempt began."""
        action, before = outcome.action, self._states[root.ref]
        if root.vacancies:
            self._settle(root, outcome, ticks, now, missed)
            return None
        self._change_holds(root, outcome, missed)
        self._states.shared = outcome.shared
        if isinstance(action, Park | Join):
            return self._park(root, action, outcome, ticks, now, missed)
        verdict, parked_as = (None, None) if isinstance(action, Bind) else (before.verdict, before.parked_as)
        self._states[root.ref] = RootState(verdict, parked_as, retries=outcome.retries)
        if isinstance(action, Evict):
            self._policy.evicting(action, now)
        return self._keeper.decided(root, action, outcome.later, now)

    def fail(self, root: Root, outcome: Outcome, now: float) -> Decision | None:
        """For an error around the attempt. It asks the policy and the watch nothing, since they may be what failed."""
        park, order = outcome.action, Policy.order(self._policy, root)
        assert isinstance(park, Park) and park.verdict.error is not None
        self._holds.drop(root.ref)
        self._queue.take_back(order)
        self._queue.park(order, park, FAILURE_TICKS, now)
        if root.vacancies:
            self._keeper.chronicle.failed(root.ref, park.verdict.error)
            return None
        return self._tell(root, park.verdict, park, outcome, costly=False)

    def _change_holds(self, root: Root, outcome: Outcome, missed: Change) -> None:
        holds, hold, old = self._holds, outcome.hold, self._holds.by_root.get(root.ref)
        for other in outcome.revoked:
            holds.drop(other)
            self._world.news.requeue(other)
        if hold is None:
            holds.drop(root.ref)
            return
        holds.put(replace(hold, home=root.home.ref) if root.home else hold)
        if not missed & (Change.NODE | Change.POD_ARRIVED):
            holds.in_doubt.discard(root.ref)
        elif hold.reservation and (old is None or old.placements is not hold.placements):
            holds.disturbed.add(root.ref)  # that may have been on its nodes

    def _settle(self, root: Root, outcome: Outcome, ticks: float, now: float, missed: Change) -> None:
        """After the turn of a home. It stays in the queue only if it still lacks room."""
        park = outcome.action
        assert isinstance(park, Park)
        self._keeper.reviewed(root, outcome.hold, park.verdict.error)
        if not park.wakes:
            self._queue.release(root.ref)
            return
        self._queue.park(self._policy.order(root), park, ticks, now)
        if missed & park.wakes:
            self._queue.call(park.key, park.urgency, now)

    def _park(
        self, root: Root, action: Park | Join, outcome: Outcome, ticks: float, now: float, missed: Change
    ) -> Wait | None:
        before = self._states[root.ref]
        if isinstance(action, Park):
            work.count(FAILURE_TICKS)
            ticks += FAILURE_TICKS
        order = self._policy.order(root)
        verdict = self._queue.park(order, action, ticks, now)
        stay = longest_stay(root.pods, self._world, math.inf)  # the least that it can become, so no chance is missed
        if isinstance(action, Join):
            self._watch.join(action.key, order, stay)
            if before.parked_as == action.key and before.verdict:
                return None
        elif self._watch_for(root, order, stay, action, outcome, missed):
            self._queue.call(action.key, action.urgency, now)
        return self._tell(root, verdict, action, outcome, costly=ticks > self._pace.attempt)

    def _watch_for(self, root: Root, order: Order, stay: float, park: Park, outcome: Outcome, missed: Change) -> bool:
        """Files what would help the root. Returns whether that may have happened already."""
        awaited = outcome.awaited or Awaited(changes=Change.NONE)
        stale = bool(missed & (Change.POD_LEFT | Change.NODE))
        access = Access(traits_of(root), outcome.behind_a_reservation, outcome.admitted_by)
        self._watch.add(park.key, order, stay, awaited, access, stale=stale)
        if (reason := park.verdict.reason) in _HELPED_BY_SHARES:
            self._policy.parked(park.key, root, order, at_limit=reason is Reason.QUOTA_EXCEEDED)
        admitted_since = outcome.awaited and self._holds.admitting(access.traits) - access.admitted_by
        return bool(admitted_since or missed & (park.wakes | awaited.selected))

    def _tell(self, root: Root, verdict: Verdict, action: Park | Join, outcome: Outcome, *, costly: bool) -> Wait:
        before, top = self._states[root.ref].verdict, root.tree.top.group.ref if root.tree else None
        blocked_in = top if root.blocked else None
        self._states[root.ref] = RootState(verdict, action.key, blocked_in, None, outcome.retries, costly)
        if top:
            self.changed.add(top)
        if root.home and any(isinstance(note, Recovery) for note in verdict.notes):
            self._keeper.chronicle.stuck(root.home, verdict.message)
        return Wait(root.ref, root.pods, verdict, bool(before and before.gist == verdict.gist))
