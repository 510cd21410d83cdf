"""Attempts that are too long for one step. Each runs a slice at a time on a replica of the cluster.

Other roots wait for a short head start, and after that take turns with it. So what it proposes is only a draft, if the
cluster has changed meanwhile. A second attempt then checks the draft against the cluster as it is, and plans anew where
it must. No other root is planned during that one, so it is as sound as an attempt that is made in one step.

A namespace has one attempt running at a time. Roots that have failed here before, and namespaces that have just had
such a failure, share a small ration of the time.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.attempt import Draft, Outcome
from py_scheduler.engine.attempter import Attempter, Site
from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.replica import Replica
from py_scheduler.engine.pace import Pace, Ration
from py_scheduler.engine.room.stand_ins import StandIns
from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref

MOST_RUNNING = 4
# While other roots are ready too, they get so many ticks for each that the slow lane gets.
OTHERS_TICKS = 4
# After a failure, a namespace is rationed for so many times as long as the attempt took. Head starts are as far apart.
PENALTY = 20
SPARE_SECONDS = 300.0  # for how long an unused replica is kept


class Finished(NamedTuple):
    ref: Ref
    result: tuple[Root, Outcome] | None
    ticks: float
    missed: Change  # what has happened since the attempt began
    changed: bool  # whether the root itself has changed since


@dataclass(eq=False)
class _Run:
    root: Root
    rationed: bool
    head_start: float = 0
    replica: Replica | None = None
    site: Site | None = None
    task: work.Task[tuple[Root, Outcome] | None] = field(init=False)
    checking: bool = False  # it is on its second attempt
    catching_up: float = 0  # the ticks that the replica took, which are not the root's doing
    missed: Change = Change.NONE
    changed: bool = False
    overtaken: bool = False  # another root has had an outcome

    @property
    def alone(self) -> bool:
        return self.checking or self.task.spent < self.head_start


class SlowLane:
    def __init__(self, world: World, pace: Pace, attempter: Attempter) -> None:
        self._world = world
        self._pace = pace
        self._attempter = attempter
        self._waiting: dict[str, dict[Ref, _Run]] = {}  # by namespace, in the order of their turns
        self._running: dict[str, _Run] = {}  # likewise
        self._spare: tuple[Replica, Site, float] | None = None  # and until when it is kept
        self._ration = Ration(pace.slow_share, pace.slow_burst)
        self._rationed_until: dict[str, float] = {}  # by namespace
        self._next_head_start = -math.inf
        self._owed = 0.0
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
        return self._owed >= self._pace.step and self.alarm <= now

    def allowance(self, namespace: str, now: float) -> float:
        """For an attempt outside the slow lane. A namespace with many costly roots must not waste that much on each."""
        suspect = namespace in self._waiting or now < self._rationed_until.get(namespace, -math.inf)
        return self._pace.attempt / 10 if suspect else self._pace.attempt

    def add(self, root: Root, *, failed_before: bool) -> None:
        self._waiting.setdefault(root.ref.namespace, {})[root.ref] = _Run(root, rationed=failed_before)

    def hear(self, changes: Change) -> None:
        for run in self._running.values():
            run.missed |= changes

    def root_changed(self, ref: Ref) -> None:
        run = self._running.get(ref.namespace)
        if run is not None and run.root.ref == ref:
            run.changed = True
            if not any(pod.ref in self._world.pending for pod in (run.root.pods[0], run.root.pods[-1])):
                run.task.cancel()

    def overtaken(self, ticks: float) -> None:
        """Another root has had its turn."""
        if self._running:
            self._owed = min(self._pace.step, self._owed + ticks / OTHERS_TICKS)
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
        namespace, before, alone = run.root.ref.namespace, run.task.spent, run.alone
        self._owed = 0.0
        self._running[namespace] = self._running.pop(namespace)
        done = run.task.advance(self._pace.step)
        if run.rationed and not alone:
            self._ration.charge(run.task.spent - before, now)
        return run.root.ref, self._finish(run, now) if done else None

    def _startable(self) -> str | None:
        """A namespace whose next root can begin. One place is kept for roots that are not rationed."""
        if len(self._running) >= MOST_RUNNING:
            return None
        last = len(self._running) == MOST_RUNNING - 1 and all(run.rationed for run in self._running.values())
        for namespace, runs in self._waiting.items():
            if namespace not in self._running and not (last and next(iter(runs.values())).rationed):
                return namespace
        return None

    def _next_run(self, now: float) -> _Run | None:
        if (namespace := self._startable()) is not None:
            return self._start(namespace, now)
        return next((run for run in self._running.values() if not run.rationed or self._ration.clear_at <= now), None)

    def _start(self, namespace: str, now: float) -> _Run:
        waiting = self._waiting.pop(namespace)
        run = self._running[namespace] = waiting.pop(next(iter(waiting)))
        if waiting:
            self._waiting[namespace] = waiting
        self._rationed_until = {name: until for name, until in self._rationed_until.items() if now < until}
        run.rationed |= namespace in self._rationed_until
        if now >= self._next_head_start and len(self._running) == 1:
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
        run.missed, run.changed, run.overtaken = Change.NONE, False, False
        result = self._attempter.attempt_slowly(run.root.ref, run.site, self._now)
        outdated = run.missed or run.changed or run.overtaken
        if result is None or not outdated or not self._attempter.affects_others(*result):
            return result
        run.checking = True
        draft = Draft(result[1], run.replica.catch_up())
        run.missed, run.changed = Change.NONE, False
        return self._attempter.attempt_slowly(run.root.ref, run.site, self._now, draft)

    def _finish(self, run: _Run, now: float) -> Finished:
        ref, result = run.root.ref, run.task.result
        del self._running[ref.namespace]
        if run.replica and run.site:
            if self._spare:
                self._spare[0].close()
            self._spare = run.replica, run.site, now + SPARE_SECONDS
        ticks = run.task.spent - run.catching_up
        if result is None or not isinstance(result[1].action, Bind | Evict):
            self._rationed_until[ref.namespace] = now + PENALTY * ticks / work.TICKS_PER_SECOND
            if run.head_start:
                self._next_head_start = now + PENALTY * min(run.head_start, run.task.spent) / work.TICKS_PER_SECOND
        return Finished(ref, result, ticks, run.missed, run.changed)
