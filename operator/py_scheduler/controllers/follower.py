"""Keeps the engine's world current, first in a standby and then in the leader that it becomes.

A watch can lag without a sign. So a standby that has won the Lease first has each of its watches prove that it has
passed that moment. Lists that begin after the Lease need no proof.
"""

import asyncio
from contextlib import suppress

import structlog

from py_scheduler import memory
from py_scheduler.controllers.permissions import Granted
from py_scheduler.controllers.scale_in import with_scores
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.standby import forget_the_past
from py_scheduler.kube.admission import Admission
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.times import timestamp

TIDY_SECONDS = 10.0
PROBE_SECONDS = 0.3

log = structlog.get_logger()


class Follower:
    """Run `run()` as a task. It reads nothing until `stand_by` or `take_over`, and writes nothing before the latter."""

    def __init__(self, api: Api, scheduler: Scheduler, granted: Granted) -> None:
        self._api = api
        self._world = world = scheduler.world
        self._granted = granted
        world.suspendable_kinds = granted.suspendable_kinds
        world.bar_devices(granted.no_devices)
        kinds = [with_scores(kind, scheduler.settings) for kind in granted.kinds]
        self.feed = Feed(api, world, kinds, may_watch_crds=granted.may_watch_crds)
        self.admission = Admission(api)
        self._begun = asyncio.Event()
        self._listed = asyncio.Event()
        self._stood_by = False
        self._leading = asyncio.Event()
        self._caught_up = False

    def stand_by(self) -> None:
        if not self._begun.is_set():
            self._stood_by = True
            self._begun.set()

    async def take_over(self) -> None:
        """Call it with the Lease held. Returns once the world shows all that happened before."""
        self._leading.set()
        self._begun.set()
        await self._listed.wait()
        if self._stood_by:
            probing = asyncio.create_task(self._probe())
            try:
                await self.feed.prove_current()
            finally:
                probing.cancel()
            forget_the_past(self._world)
        self._caught_up = True

    def problems(self, *, standing_by: bool) -> list[str]:
        """A standby is ready once it has listed, so that a rolling update ends the leader only then."""
        if standing_by:
            return [] if self._listed.is_set() else ["starting"]
        found = []
        for informer in self.feed.informers:
            if informer.error:
                found.append(f"{informer.resource}: {informer.error}")
            elif not informer.synced.is_set():
                found.append(f"{informer.resource}: not listed yet")
            elif not informer.healthy:
                found.append(f"{informer.resource}: nothing heard for {informer.age:.0f} s")
        if not self._caught_up:
            return found or ["catching up"]
        return found + [f"{kind}: not known to be current" for kind in self.feed.unproven]

    async def run(self) -> None:
        await self._begun.wait()
        memory.collect_rarely()
        memory.map_large_blocks(node_count=0)  # before the lists, whose pages would leave large holes in the heap
        jobs = (*self.feed.jobs(), self._follow_admission(), self._settle(), self._tidy())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=2)

    async def _follow_admission(self) -> None:
        """Only with the Lease, so that these short lists need no proof. Until they are read, binds get dry runs."""
        if self._granted.may_watch_admission:
            await self._leading.wait()
            await self.admission.run()

    async def _settle(self) -> None:
        await self.feed.listed()
        memory.settle()
        self._listed.set()
        if not self._leading.is_set():
            log.info("warm", nodes=len(self._world.cluster.nodes), pods=len(self._world.pods))
        await memory.keep_level(lambda: len(self._world.cluster.nodes))

    async def _tidy(self) -> None:
        await self._listed.wait()
        while not self._leading.is_set():
            forget_the_past(self._world)
            await asyncio.sleep(TIDY_SECONDS)

    async def _probe(self) -> None:
        """Causes an event on the watch of pods. On a still cluster, the only other proof is a list of all pods.

        It sets the `lastProbeTime` of a waiting pod's PodScheduled condition, which we are about to write anyway.
        """
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            if "Pod" in self.feed.unproven and (pod := next(iter(self._world.pending.values()), None)):
                status = "False" if pod.unscheduled else "Unknown"
                condition = {"type": "PodScheduled", "status": status, "lastProbeTime": timestamp()}
                patch = {"metadata": {"resourceVersion": pod.version}, "status": {"conditions": [condition]}}
                with suppress(ApiError, Unreachable):
                    await self._api.patch(PODS.path(pod.namespace, pod.name, "status"), patch, strategic=True)
