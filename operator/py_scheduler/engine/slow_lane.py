"""Attempts that are too long for one step. Each runs a slice at a time on a replica of the cluster.

Other roots wait for a short head start, and after that take turns with it. So what it proposes is only a draft, if the
cluster has changed meanwhile. A second attempt then checks the draft against the cluster as it is, and plans anew where
it must. No other root is planned during that one, so it is as sound as an attempt that is made in one step. A check
that takes too long lets the others go on, and then makes only the next draft. The last check is never cut short.
A plan that needs only its room is checked on the nodes that have changed, with no second attempt if it passes there.
A reservation is checked only if the other reservations have changed. It takes nothing, and any change has it reviewed.

Roots of one namespace and priority have one first attempt and one repeated attempt running at a time. Repeated attempts
share a small ration of the time. So do first attempts for a while after one of their namespace and priority has failed.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.attempt import Draft, Outcome
from py_scheduler.engine.attempter import Attempter, Site
from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.replica import Replica
from py_scheduler.engine.pace import Pace, Ration, Turns
from py_scheduler.engine.room.stand_ins import StandIns
from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref

MOST_RUNNING = 4
MOST_CHECKS = 3  # of one plan, if pods keep arriving or nodes changing during the check
# For how long a check keeps other roots waiting: so many ticks, and so many more for each of the root's pods. The
# second part is left out for a plan that needs only its room, since the check after it is likely to be quick.
CHECK_TICKS, CHECK_TICKS_PER_POD = 250_000, 300
FLOOD = 4  # first attempts that wait in one track
# After a failure, a track is rationed for so many times as long as the attempt took. Head starts are as far apart.
PENALTY = 20
SPARE_SECONDS = 300.0  # for how long an unused replica is kept


class _Track(NamedTuple):
    """Its attempts are made one after another."""

    repeated: bool
    priority: int
    namespace: str


class Finished(NamedTuple):
    ref: Ref
    result: tuple[Root, Outcome] | None
    ticks: float
    missed: Change  # what has happened since the attempt began
    changed: bool  # whether the root itself has changed since
    needs_only_room: bool
    world_moved: bool  # whether anything at all has changed since


@dataclass(eq=False)
class _Run:
    root: Root
    track: _Track
    rationed: bool = False
    head_start: float = 0
    replica: Replica | None = None
    site: Site | None = None
    task: work.Task[tuple[Root, Outcome] | None] = field(init=False)
    check_ends: float = 0  # the ticks that it will have spent when its check stops keeping others waiting
    catching_up: float = 0  # the ticks that the replica took, which are not the root's doing
    missed: Change = Change.NONE
    changed: bool = False
    needs_only_room: bool = False  # said of its latest result; see `Attempter.needs_only_room`
    revision: int = 0  # of the world, when its latest attempt began
    overtaken: bool = False  # another root has had an outcome

    @property
    def checking(self) -> bool:
        return self.task.spent < self.check_ends

    @property
    def alone(self) -> bool:
        return self.checking or self.task.spent < self.head_start


class SlowLane:
    def __init__(self, world: World, pace: Pace, attempter: Attempter) -> None:
        self._world = world
        self._pace = pace
        self._attempter = attempter
        self._waiting: dict[_Track, dict[Ref, _Run]] = {}  # in the order of their turns
        self._running: dict[_Track, _Run] = {}  # likewise
        self._spare: tuple[Replica, Site, float] | None = None  # and until when it is kept
        self._ration = Ration(pace.slow_share, pace.slow_burst)
        self._rationed_until: dict[_Track, float] = {}
        self._next_head_start = -math.inf
        self._turns = Turns(pace)
        self._now = 0.0

    def __bool__(self) -> bool:
        return bool(self._running or self._waiting or self._spare)

    @property
    def alarm(self) -> float:
        """When it can next go on."""
        if self._startable():
            return 0.0
        due = (self._ration.clear_at if run.rationed and not run.alone else 0.0 for run in self._running.values())
        return max(0.0, min(due, default=math.inf))

    def comes_first(self, now: float) -> bool:
        """Whether the next slice is due before any root that is ready."""
        if any(run.alone for run in self._running.values()) or self._startable():
            return True
        return self._turns.due and self.alarm <= now

    def allowance(self, root: Root) -> float:
        """For an attempt outside the slow lane. A flood of costly roots must not waste that much on each."""
        flood = self._waiting and len(self._waiting.get(_Track(False, root.priority, root.ref.namespace), ())) >= FLOOD
        return self._pace.attempt / 10 if flood else self._pace.attempt

    def add(self, root: Root, *, failed_before: bool) -> None:
        track = _Track(failed_before, root.priority, root.ref.namespace)
        self._waiting.setdefault(track, {})[root.ref] = _Run(root, track)

    def hear(self, changes: Change, changed_roots: Collection[Ref]) -> None:
        for run in self._running.values():
            run.missed |= changes
            if run.root.ref in changed_roots:
                run.changed = True
                if not any(pod.ref in self._world.pending for pod in (run.root.pods[0], run.root.pods[-1])):
                    run.task.cancel()

    def overtaken(self, ticks: float) -> None:
        """Another root has had its turn."""
        if self._running:
            self._turns.others_spent(ticks)
        for run in self._running.values():
            run.overtaken = True

    def advance(self, now: float) -> tuple[Ref | None, Finished | None]:
        """Works for one slice, if any run may. Returns the root that it worked on."""
        self._now = now
        if self._spare and self._spare[2] <= now:
            self._spare[0].close()
            self._spare = None
        run = next((run for run in self._running.values() if run.alone), None) or self._next_run(now)
        if run is None:
            return None, None
        before, alone = run.task.spent, run.alone
        self._turns.taken()
        self._running[run.track] = self._running.pop(run.track)
        done = run.task.advance(self._pace.step)
        if run.rationed and not alone:
            self._ration.charge(run.task.spent - before, now)
        return run.root.ref, self._finish(run, now) if done else None

    def _startable(self) -> _Track | None:
        """The track whose next root can begin: first attempts first, and then the one that has waited longest."""
        if not self._waiting or len(self._running) >= MOST_RUNNING:
            return None
        tracks = [track for track in self._waiting if track not in self._running]
        if sum(run.rationed for run in self._running.values()) >= MOST_RUNNING - 1:  # the last place is not for them
            tracks = [track for track in tracks if not self._is_rationed(track)]
        return min(tracks, key=self._is_rationed, default=None)

    def _is_rationed(self, track: _Track) -> bool:
        return track.repeated or self._now < self._rationed_until.get(track, -math.inf)

    def _next_run(self, now: float) -> _Run | None:
        if (track := self._startable()) is not None:
            return self._start(track, now)
        return next((run for run in self._running.values() if not run.rationed or self._ration.clear_at <= now), None)

    def _start(self, track: _Track, now: float) -> _Run:
        waiting = self._waiting.pop(track)
        run = self._running[track] = waiting.pop(next(iter(waiting)))
        if waiting:
            self._waiting[track] = waiting
        self._rationed_until = {each: until for each, until in self._rationed_until.items() if now < until}
        run.rationed = self._is_rationed(track)
        if now >= self._next_head_start:
            run.head_start = self._pace.head_start
        if self._spare:
            (run.replica, run.site, _), self._spare = self._spare, None
        run.task = work.Task(lambda: self._job(run))
        return run

    def _job(self, run: _Run) -> tuple[Root, Outcome] | None:
        if run.replica is None or run.site is None:
            run.replica = Replica(self._world.cluster)
            run.site = Site(run.replica.cluster, StandIns(run.replica.cluster, "replica"))
        run.replica.cluster.rollback(0)  # what an attempt that was cancelled may have left
        run.replica.catch_up()
        run.catching_up = work.spent()
        result, outdated = self._attempt(run, run.site, None)
        cut_short = False
        for checks_left in reversed(range(MOST_CHECKS)):
            if result is None or not outdated or not self._attempter.affects_others(*result):
                break
            root, outcome = result
            run.check_ends = math.inf
            drift = run.replica.catch_up()
            if checks_left:
                pods = 0 if run.needs_only_room else len(root.pods)
                run.check_ends = work.spent() + CHECK_TICKS + CHECK_TICKS_PER_POD * pods
            # Other victims may have become cheaper, or none be needed. So they are chosen anew if there is time.
            if outcome.hold and not outcome.hold.reservation and not cut_short:
                outcome = outcome._replace(hold=None)
            result, outdated = self._attempt(run, run.site, None if run.changed else Draft(outcome, drift))
            cut_short = not run.checking
        return result

    def _attempt(self, run: _Run, site: Site, draft: Draft | None) -> tuple[tuple[Root, Outcome] | None, bool]:
        """The result, and whether what has happened meanwhile may have outdated it."""
        run.missed, run.changed, run.overtaken = Change.NONE, False, False
        attempter, ref, run.revision = self._attempter, run.root.ref, self._world.revision
        reservations = attempter.reservations()
        result = attempter.confirm(ref, site, self._now, draft) if draft and run.needs_only_room else None
        if result is None:
            result = attempter.attempt_slowly(ref, site, self._now, draft)
            run.needs_only_room = result is not None and attempter.needs_only_room(*result)
        if result and attempter.only_reserves(result[1]) and attempter.reservations() == reservations:
            return result, run.changed
        if not run.checking:
            return result, run.overtaken or bool(run.missed) or run.changed or run.revision != self._world.revision
        is_plan = result is not None and isinstance(result[1].action, Bind)
        return result, run.changed or (is_plan and bool(run.missed & (Change.POD_ARRIVED | Change.NODE)))

    def _finish(self, run: _Run, now: float) -> Finished:
        ref, result = run.root.ref, run.task.result
        del self._running[run.track]
        if run.replica and run.site:
            if self._spare:
                self._spare[0].close()
            self._spare = run.replica, run.site, now + SPARE_SECONDS
        ticks = run.task.spent - run.catching_up
        if result is None or not isinstance(result[1].action, Bind | Evict):
            self._rationed_until[run.track] = now + PENALTY * ticks / work.TICKS_PER_SECOND
            if run.head_start:
                self._next_head_start = now + PENALTY * min(run.head_start, run.task.spent) / work.TICKS_PER_SECOND
        moved = run.revision != self._world.revision
        return Finished(ref, result, ticks, run.missed, run.changed, run.needs_only_room, moved)
