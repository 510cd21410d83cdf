"""All that runs once this process may write."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from py_scheduler.controllers import group_events
from py_scheduler.controllers.derived_groups import SWEEP_SECONDS, DerivedGroups
from py_scheduler.controllers.extenders import ExtenderClient
from py_scheduler.controllers.follower import Follower
from py_scheduler.controllers.journal import Journal
from py_scheduler.controllers.loop import Loop
from py_scheduler.controllers.metrics import Metrics
from py_scheduler.controllers.queue_reports import QueueReports
from py_scheduler.controllers.resumer import Resumer
from py_scheduler.controllers.scale_in import ScaleIn
from py_scheduler.controllers.slices import sliced
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.sharing.picture import Share
from py_scheduler.kube.api import Api
from py_scheduler.kube.crds import install_crds
from py_scheduler.kube.events import Recorder
from py_scheduler.kube.resources import POD_GROUPS
from py_scheduler.model.groups import COMPOSITE, LEAF, Group

# Together these stay within the default grace period of 30 s.
FINISH_BINDS_SECONDS = 20.0
FINISH_REPORTS_SECONDS = 1.0


log = structlog.get_logger()


class Leader:
    def __init__(
        self, api: Api, scheduler: Scheduler, follower: Follower, extenders: ExtenderClient, metrics: Metrics
    ) -> None:
        self._api = api
        self._scheduler = scheduler
        self._follower = follower
        self._feed = follower.feed
        self._loop = Loop(api, scheduler, self._feed, follower.admission, extenders, Journal(metrics, scheduler))
        self._derived = DerivedGroups(api, scheduler.world, self._feed, Recorder(api, self._loop.writer))
        self._scale_in = ScaleIn(api, scheduler.world, self._feed, scheduler.settings, self._loop.binding)
        self._resumer = Resumer(api, scheduler.world, self._feed)
        self._queues = QueueReports(api, scheduler, self._loop.writer, metrics)
        self._measure(metrics)
        self._feed.replay()

    async def run(self, stop: asyncio.Event, reclaim_signals: Callable[[], None]) -> None:
        """Returns after `stop` is set and the binds in flight are done. If it is cancelled, everything ends at once."""
        tasks: list[asyncio.Task[Any]] = []

        def start(*jobs: Coroutine[Any, Any, Any]) -> None:
            tasks.extend(map(asyncio.create_task, jobs))

        async def work() -> None:
            await install_crds(self._api)
            start(self._loop.writer.run())
            await self._follower.take_over()
            self._announce()
            start(self._loop.rollouts.run(), self._loop.pods.run(), self._resumer.run())
            start(self._loop.groups.run(), self._loop.waits.run(), self._derived.run(), self._scale_in.run())
            start(self._queues.run(), self._loop.devices.releaser.run(), self._loop.groups.positions.run())
            start(self._run_kopf(reclaim_signals))
            await self._loop.run()

        start(work(), stop.wait())
        try:
            while not stop.is_set():
                for ended in (await asyncio.wait(tasks, timeout=1, return_when=asyncio.FIRST_COMPLETED))[0]:
                    ended.result()
            tasks[0].cancel()
            await self._loop.finish(FINISH_BINDS_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._loop.writer.drain(), FINISH_REPORTS_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await self._loop.finish(0)
            await asyncio.wait(tasks, timeout=2)

    async def _run_kopf(self, reclaim_signals: Callable[[], None]) -> None:
        """kopf begins by handling every group, which would slow the first binds. The first sweep has covered those."""
        latest = time.monotonic() + SWEEP_SECONDS
        while (self._loop.binding() or self._scheduler.alarm <= time.time()) and time.monotonic() < latest:
            await asyncio.sleep(0.05)
        await group_events.watch(self._api, self._derived.handle, reclaim_signals)

    def _announce(self) -> None:
        world = self._scheduler.world
        for kind in sorted(world.forest.unlisted):
            log.warning("cannot list; pods that depend on these will wait", kind=kind)
        served = (each.resource for each in self._feed.informers if each.synced.is_set() and not each.absent)
        for resource in served:
            if resource.plural == POD_GROUPS.plural and resource.group > POD_GROUPS.group:
                log.warning("kubectl get podgroups now shows ours", hidden=str(resource), fix=f"kubectl get {resource}")
        names = ",".join(sorted(self._scheduler.rules))
        log.info("ready", names=names, nodes=len(world.cluster.nodes), pods=len(world.pods), pending=len(world.pending))

    def _measure(self, metrics: Metrics) -> None:
        scheduler, loop = self._scheduler, self._loop
        metrics.gauge("scheduler_pending_pods", "Pods that wait, by queue.", self._pending, "queue")
        metrics.gauge("py_scheduler_short_gangs", "Gangs that have bound pods but are not satisfied.", self._short)
        metrics.gauge(
            "py_scheduler_reservations", "Roots that are reserving room.", lambda: len(scheduler.holds.reservations)
        )
        gangs = loop.gangs
        metrics.gauge("py_scheduler_vacancies", "Missing members, by whether room is held.", gangs.vacancies, "state")
        metrics.gauge("py_scheduler_held_resources", "Room held for missing members.", gangs.held_resources, "resource")
        metrics.counter(
            "py_scheduler_gang_incidents_total", "What befell running gangs.", lambda: gangs.counts, "reason"
        )
        metrics.gauge(
            "py_scheduler_watch_age_seconds",
            "Time since a watch was last known to be current.",
            lambda: {str(informer.resource): informer.age for informer in self._feed.informers},
            "resource",
        )
        metrics.counter(
            "py_scheduler_binds_total",
            "Binds by outcome. An unknown one is counted again once it is settled.",
            lambda: {outcome: loop.binder.counts[outcome] for outcome in ("done", "refused", "unknown")},
            "outcome",
        )
        metrics.gauge(
            "py_scheduler_binds_in_flight_limit", "How many binds may be in flight.", lambda: loop.binder.window.limit
        )
        metrics.gauge(
            "py_scheduler_dry_runs", "1 while a gang's binds get dry runs, else 0.", lambda: int(loop.binder.rehearses)
        )
        for name in Share._fields:
            text, labels = f"The amount of a FairQueue that its status calls {name}.", ("queue", "resource", "model")
            metrics.gauge(f"py_scheduler_queue_{name}", text, partial(self._queues.amounts, name), *labels)
        metrics.gauge("py_scheduler_queued_writes", "Status writes and events not yet sent.", lambda: len(loop.writer))
        metrics.counter(
            "py_scheduler_dropped_writes_total", "Status writes and events given up.", lambda: loop.writer.dropped
        )

    async def _pending(self) -> Counter[str]:
        counts = Counter(self._scheduler.pending_pods([]))
        async for pods in sliced(list(self._scheduler.world.pending.values())):
            counts.update(self._scheduler.pending_pods(pods))
        return counts

    async def _short(self) -> int:
        """A short gang that is part of another is not counted again."""

        def short(group: Group) -> bool:
            return group.gang and group.status.phase == "Degraded"

        world = self._scheduler.world
        every = [group for kind in (LEAF, COMPOSITE) for group in world.cluster.objects.all(kind, Group)]
        count = 0
        async for groups in sliced(every):
            count += sum(sum(map(short, world.forest.lineage(group.ref))) == 1 for group in filter(short, groups))
        return count
