"""The scheduling loop: asks the engine for decisions and starts carrying them out, while it plans the next."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from typing import Any

import structlog

from py_scheduler.controllers.devices.preparer import DevicePreparer
from py_scheduler.controllers.extenders import ExtenderClient
from py_scheduler.controllers.gang_reports import GangReports
from py_scheduler.controllers.group_reports import GroupReports
from py_scheduler.controllers.journal import Journal
from py_scheduler.controllers.owner_reports import OwnerReports
from py_scheduler.controllers.pod_reports import PodReports
from py_scheduler.controllers.preparation import Preparation, Preparer
from py_scheduler.controllers.rollouts import Rollouts
from py_scheduler.controllers.slices import SLICE, in_slices, sliced
from py_scheduler.controllers.volumes import VolumePreparer
from py_scheduler.controllers.waits import Waits
from py_scheduler.engine.decisions import Bind, Consult, Decision, Evict, Wait
from py_scheduler.engine.roots import root_of
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.survival import Suspension, suspensions
from py_scheduler.engine.verdicts.facts import AwaitsBinds
from py_scheduler.engine.verdicts.wording import named_in
from py_scheduler.kube.admission import Admission
from py_scheduler.kube.api import Api
from py_scheduler.kube.binder import Binder, Outcome
from py_scheduler.kube.events import Recorder
from py_scheduler.kube.evictor import EvictionRefused, Evictor, Progress
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.window import AT_THE_SERVER
from py_scheduler.kube.writer import Writer
from py_scheduler.model.kinds import Kind
from py_scheduler.model.meta import Object, Ref

# Planning pauses while this many plans are being sent, so that an urgent root never queues behind thousands of binds.
# Those on their way to a distant server come on top.
PLANS_AHEAD = 96
# It resumes at this many. Plans made in a row cost less than plans made between requests, since the caches stay warm.
PLANS_LOW = 56
SLICE_SECONDS = 0.003
STALE_VIEW_SECONDS = 0.05
SLOW_STEP_SECONDS = 0.5

log = structlog.get_logger()


class Loop:
    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        feed: Feed,
        admission: Admission,
        extenders: ExtenderClient,
        journal: Journal,
    ) -> None:
        self.binder = Binder(api, scheduler.settings, admission, scheduler.world.shown)
        self.writer = Writer(busy=self.binding)
        self.groups = GroupReports(api, scheduler, self.writer)
        self.waits = Waits(scheduler, self._report, self.binding)
        self.rollouts = Rollouts(api, scheduler, feed, Recorder(api, self.writer))
        self.pods = PodReports(api, scheduler, self.writer)
        self._owners = OwnerReports(scheduler.world, Recorder(api, self.writer))
        self.gangs = GangReports(scheduler, Recorder(api, self.writer))
        self._evictor = Evictor(api, self.binder, scheduler.world, scheduler.still_needs)
        self.devices = DevicePreparer(api, scheduler, feed)
        self._preparers: list[Preparer] = [VolumePreparer(api, scheduler), self.devices]
        self._preparations: dict[Ref, Preparation] = {}  # by root
        self._scheduler = scheduler
        self._feed = feed
        self._extenders = extenders
        self._journal = journal
        self._nudged = asyncio.Event()
        self._ahead = False
        self._spent_on: defaultdict[Ref, float] = defaultdict(float)  # seconds, in steps that have decided nothing yet
        self._tasks: dict[asyncio.Task[None], Outcome | None] = {}
        self._failure: BaseException | None = None
        feed.listeners.append(self._changed)

    def binding(self) -> bool:
        """Whether other writes should give way."""
        return self.binder.sending > 0 or (self._scheduler.queue.ready > 0 and self._feed.current)

    @property
    def _plans_queued(self) -> int:
        return self.binder.sending - max(0, self.binder.window.limit - AT_THE_SERVER)

    def nudge(self) -> None:
        if not self._ahead or self._plans_queued <= PLANS_LOW:
            self._nudged.set()

    async def run(self) -> None:
        while True:
            self._nudged.clear()
            if self._failure is not None:
                raise self._failure
            pause = await self._decide() if self._feed.current else STALE_VIEW_SECONDS
            alarm = asyncio.get_running_loop().call_later(pause, self._nudged.set) if pause < math.inf else None
            await self._nudged.wait()
            if alarm is not None:
                alarm.cancel()

    async def finish(self, seconds: float) -> None:
        """After `run` was cancelled: drops the plans that have bound nothing, and lets the other writes end."""
        for task, outcome in self._tasks.items():
            if outcome is not None and not outcome.committed:
                task.cancel()
        if self._tasks:
            await asyncio.wait(list(self._tasks), timeout=seconds)
        for task in self._tasks:
            task.cancel()

    async def _decide(self) -> float:
        """Works for a slice of time. Returns how long nothing will be due, unless something changes."""
        scheduler = self._scheduler
        began = last = time.perf_counter()
        started, self._ahead = 0, False
        while self._plans_queued + started < PLANS_AHEAD:
            decision = self._step()
            self.groups.due.set()
            more = self.gangs.report_some()
            seconds = time.perf_counter() - last
            if seconds > SLOW_STEP_SECONDS:
                self._journal.slow(scheduler.last_root, seconds)
            if decision is None:
                pause = 0 if more else scheduler.alarm - time.time()
                if pause > 0:
                    self._spent_on.clear()
                elif scheduler.last_root:
                    self._spent_on[scheduler.last_root] += seconds
                return max(_pause_after(seconds), 0.001, pause)
            in_all = seconds + self._spent_on.pop(decision.root, 0)
            self._journal.planned(in_all)
            self._carry_out(decision, round(in_all * 1000, 1))
            started += isinstance(decision, Bind)
            last = time.perf_counter()
            if last - began > SLICE_SECONDS:
                await asyncio.sleep(_pause_after(seconds))
                return 0
        self._ahead = True
        return STALE_VIEW_SECONDS

    def _step(self) -> Decision | None:
        """The engine deals with a root's exceptions. After any other its state is in doubt, so the process ends."""
        try:
            return self._scheduler.step(time.time())
        except Exception:
            root = self._scheduler.last_root
            log.error("a step failed", root=root and str(root))
            raise

    def _carry_out(self, decision: Decision, ms: float) -> None:
        match decision:
            case Wait():
                self._journal.failed(decision)
                self.waits.add(decision, ms)
                self.rollouts.waits(decision)
                if isinstance(awaited := decision.verdict.finding, AwaitsBinds):
                    self._call_off(awaited)
            case Bind():
                outcome = Outcome()
                self._start(self._bind(decision, outcome, ms), outcome)
            case Consult():
                self._start(self._consult(decision), Outcome())
            case Evict():
                self._journal.evicting(decision, ms)
                self._start(self._evict(decision, suspensions(decision, self._scheduler.world)), None)

    def _call_off(self, awaited: AwaitsBinds) -> None:
        """Ends the plans that only wait for volumes, and stand in the way of a root that may evict their pods."""
        world = self._scheduler.world
        pods = set(awaited.pods)
        for root in {root_of(pod, world) for pod in world.unconfirmed() if pod.ref in pods}:
            if preparation := self._preparations.get(root):
                preparation.call_off(
                    f"it was called off for {named_in(root.namespace, awaited.root)}, which may evict it"
                )

    def _report(self, wait: Wait, ms: float) -> None:
        self._journal.waits(wait, ms)
        self.pods.waiting(wait)
        self._owners.waiting(wait)

    async def _bind(self, plan: Bind, outcome: Outcome, ms: float) -> None:
        preparation = self._preparations[plan.root] = Preparation(self._preparers)
        try:
            await self.binder.carry_out(plan, outcome, preparation.prepare)
        finally:
            del self._preparations[plan.root]
        unbound: list[str] = []
        if len(outcome.bound) < len(planned := plan.placements):
            bound = {placement.pod.uid async for some in sliced(outcome.bound) for placement in some}
            unbound = [each.pod.uid async for some in sliced(planned) for each in some if each.pod.uid not in bound]
            await preparation.undo(bound)
        last = await self._unassume_most(unbound)
        self._scheduler.bind_finished(plan, last, outcome.refused, time.time())
        await in_slices(self.pods.bound, outcome.bound)
        self._owners.bound(plan, outcome.bound)
        self._journal.settled(plan, outcome, ms)

    async def _consult(self, consult: Consult) -> None:
        self._scheduler.advise(consult.root, await self._extenders.consult(consult.questions))

    async def _evict(self, eviction: Evict, suspending: list[Suspension]) -> None:
        progress = Progress()
        try:
            await self._evictor.carry_out(eviction, suspending, progress)
        except EvictionRefused as refusal:
            if self._scheduler.still_needs(eviction):
                log.warning("cannot evict", root=str(eviction.root), message=str(refusal))
            elif eviction.victims:
                log.info("eviction called off", root=str(eviction.root))
            gone = {pod.uid for pod in progress.going}
            spared = await self._unassume_most([pod.uid for pod in eviction.victims if pod.uid not in gone])
            self._scheduler.eviction_refused(eviction, spared, refusal.uids, str(refusal), time.time())
        async for pods in sliced(progress.going):
            self.pods.evicted(eviction, pods)
            self._owners.evicted(eviction, pods)
        async for losses in sliced(progress.losses):
            self.pods.lost(eviction, losses)

    async def _unassume_most(self, uids: list[str]) -> list[str]:
        """Takes back writes that did not happen, a slice at a time. Returns one slice, for the report to the engine."""
        await in_slices(self._unassume, uids[SLICE:])
        return uids[:SLICE]

    def _unassume(self, uids: Sequence[str]) -> None:
        for uid in uids:
            self._scheduler.world.unassume(uid)

    def _start(self, work: Coroutine[Any, Any, None], outcome: Outcome | None) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = outcome
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled():
            self._failure = self._failure or task.exception()
        self.nudge()

    def _changed(self, kind: Kind, uid: str, record: Object | None) -> None:
        if record is None and kind.name == "Pod":
            self.pods.forget(uid)
        self.nudge()


def _pause_after(seconds: float) -> float:
    """After a long step, requests that are under way need several turns of the event loop to move on."""
    return 0.005 if seconds > 0.05 else 0
