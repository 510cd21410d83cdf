"""Resumes each Job and JobSet that we suspended for an eviction, once its controller has stopped its pods.

It goes by our mark on the owner alone, so it also finishes what an earlier leader began.
"""

import structlog

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.work_queue import WorkQueue
from py_scheduler.engine.world import World
from py_scheduler.kube import suspensions
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.lease import LeaseLost
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.kinds import Kind
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import State

# The watch of pods may lag behind that of their owner, whose change is what usually wakes us.
LOOK_AGAIN_SECONDS = 1.0
WORKERS = 4
# So many failures in a row take about 3 s. Fewer are usually conflicts with the owner's controller.
FAILURES_BEFORE_WARNING = 5

log = structlog.get_logger()


class Resumer:
    """Create it before the feed runs or replays, and run `run()` as a task."""

    def __init__(self, api: Api, world: World, feed: Feed) -> None:
        self._api = api
        self._world = world
        self._queue = WorkQueue(self._reconcile, self._failed)
        self._failures = Failures()
        feed.listeners.append(self._changed)

    async def run(self) -> None:
        await self._queue.run(WORKERS)

    def _changed(self, kind: Kind, uid: str, record: Object | None) -> None:
        if isinstance(record, Job | JobSet) and record.marked:
            self._queue.add(record.ref)

    async def _reconcile(self, ref: Ref) -> float | None:
        owner = self._world.cluster.objects.find(ref)
        if not (isinstance(owner, Job | JobSet) and owner.marked):
            return None
        if (found := await suspensions.read(self._api, owner)) is None:
            return None
        ours = suspensions.is_ours(found)
        if ours and not suspensions.has_ended(found) and (not suspensions.took_effect(found) or self._runs(ref)):
            return LOOK_AGAIN_SECONDS
        await suspensions.release(self._api, owner, found)
        if ours:
            log.info("resumed", owner=str(ref))
        return None

    def _runs(self, owner: Ref) -> bool:
        """Whether any of its pods is still running. Its status alone may speak of an earlier suspension."""
        pods = self._world.job_pods
        shown = (self._world.shown(uid) for uid in pods.terminating(owner))
        return bool(pods.running(owner)) or any(pod and pod.state is State.BOUND for pod in shown)

    def _failed(self, owner: Ref, error: Exception, failures: int) -> None:
        if not isinstance(error, ApiError | Unreachable | LeaseLost):
            self._failures.log(error, owner=str(owner))
        elif failures == FAILURES_BEFORE_WARNING:
            log.warning("cannot resume; will keep trying", owner=str(owner), message=str(error))
