"""Keeps the status of the FairQueues current, and a finalizer on those in which pods run."""

import asyncio
from functools import partial

import msgspec
import structlog
from msgspec.structs import replace

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.metrics import Metrics
from py_scheduler.controllers.slices import sliced
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.sharing.picture import READY, QueuePicture
from py_scheduler.kube.api import Api, ApiError, Json
from py_scheduler.kube.resources import FAIR_QUEUES
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.model import keys
from py_scheduler.model.fair_queues import FairQueue, QueueStatus

PERIOD_SECONDS = 0.5
QUEUES_PER_SECOND = 50  # whose status may be written; with more, the period grows

log = structlog.get_logger()


class QueueReports:
    """Run `run()` as a task."""

    def __init__(self, api: Api, scheduler: Scheduler, writer: Writer, metrics: Metrics) -> None:
        self._metrics = metrics
        self._api = api
        self._scheduler = scheduler
        self._writer = writer
        self._failures = Failures()
        self._troubles: dict[str, str] = {}  # the reason that was logged last, by UID
        self._scraped: list[QueuePicture] | None = None

    async def run(self) -> None:
        while True:
            pictures = [each for each in self._scheduler.policy.pictures() if each.queue.uid]
            async for some in sliced(pictures):
                for picture in some:
                    try:
                        self._report(picture)
                    except Exception as error:  # one queue must not stop the rest
                        self._failures.log(error, queue=picture.queue.ref.name)
            self._troubles = {each.queue.uid: each.ready.reason for each in pictures}
            await asyncio.sleep(max(PERIOD_SECONDS, len(pictures) / QUEUES_PER_SECOND))

    def amounts(self, name: str) -> dict[tuple[str, ...], float]:
        """One field of every `Share`, by queue, resource and model. CPU is in cores."""
        if self._scraped is None:  # a scrape reads all fields within one turn of the event loop
            self._scraped = self._scheduler.policy.pictures()
            asyncio.get_running_loop().call_soon(setattr, self, "_scraped", None)
        return {
            (each.queue.ref.name, key.resource, key.model): amount / (1000 if key.resource == "cpu" else 1)
            for each in self._scraped
            for key, share in each.shares.items()
            if (amount := getattr(share, name)) is not None
        }

    def _report(self, picture: QueuePicture) -> None:
        queue, ready = picture.queue, picture.ready
        self._metrics.reclaimed.labels(queue.ref.name)  # from 0, so that its first rise shows
        if ready.status != "True" and self._troubles.get(queue.uid) != ready.reason:
            log.warning("queue is not ready", queue=queue.ref.name, reason=ready.reason, message=ready.message)
        old = next((each for each in queue.status.conditions if each.type == READY), None)
        since = old.last_transition_time if old and old.status == ready.status else timestamp()
        status = replace(picture.status, conditions=(replace(ready, last_transition_time=since),))
        # One write a round, since a status write would outdate the version that the finalizer's write needs.
        marked = keys.QUEUE_IN_USE in queue.finalizers
        if marked != bool(picture.pods) and (marked or queue.deleted is None):
            self._writer.submit(("queue", queue.uid), partial(self._switch_finalizer, queue))
        elif status != queue.status:
            self._writer.submit(("queue", queue.uid), partial(self._write_status, queue, status))
        else:
            self._writer.cancel(("queue", queue.uid))

    async def _write_status(self, queue: FairQueue, status: QueueStatus) -> None:
        body: Json = {"metadata": {"uid": queue.uid}, "status": msgspec.to_builtins(status)}
        await self._api.patch(FAIR_QUEUES.path(name=queue.ref.name, subresource="status"), body)

    async def _switch_finalizer(self, queue: FairQueue) -> None:
        finalizers = sorted({*queue.finalizers} ^ {keys.QUEUE_IN_USE})
        metadata = {"uid": queue.uid, "resourceVersion": queue.version, "finalizers": finalizers}
        try:
            await self._api.patch(FAIR_QUEUES.path(name=queue.ref.name), {"metadata": metadata})
        except ApiError as error:
            if error.status != 409:  # otherwise the next round sees the newer version
                raise
