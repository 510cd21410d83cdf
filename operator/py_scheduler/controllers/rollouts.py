"""Has the outdated, unbound pods of a waiting gang replaced. `engine/outdated.py` says which, and why.

Each write is conditional on what we saw, so a pod that was bound meanwhile is never deleted.
"""

from functools import partial

import msgspec
import structlog

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.work_queue import WorkQueue
from py_scheduler.engine.decisions import Reason, Wait
from py_scheduler.engine.outdated import (
    DeletePod,
    RelabelPod,
    Replacement,
    ScaleDown,
    due_replacements,
    in_a_rollout,
)
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.events import Recorder, Subject
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.lease import LeaseLost
from py_scheduler.kube.resources import PODS, resource_of
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import REVISION_HASH
from py_scheduler.model.text import counted

# A controller's status can change with no news for the gang, so a gang of mixed revisions is looked at this often.
LOOK_AGAIN_SECONDS = 1.0
WORKERS = 4
JSON_PATCH = "application/json-patch+json"
OUTDATED_REVISION = "outdated"

log = structlog.get_logger()


class Rollouts:
    """Run `run()` as a task."""

    def __init__(self, api: Api, scheduler: Scheduler, feed: Feed, recorder: Recorder) -> None:
        self._api = api
        self._scheduler = scheduler
        self._feed = feed
        self._recorder = recorder
        self._queue = WorkQueue(self._reconcile, self._failed)
        self._failures = Failures()

    async def run(self) -> None:
        await self._queue.run(WORKERS)

    def waits(self, wait: Wait) -> None:
        if wait.root.kind != "Pod" and in_a_rollout(wait.root, self._scheduler.world):
            self._queue.add(wait.root)

    async def _reconcile(self, ref: Ref) -> float | None:
        if not self._feed.current:
            return LOOK_AGAIN_SECONDS
        world, verdict = self._scheduler.world, self._scheduler.verdict(ref)
        if verdict is None or verdict.reason is Reason.PREEMPTING:
            return None
        due = await self._queue.compute(ref, partial(due_replacements, ref, world, self._scheduler.rules))
        for owner, steps in due:
            done = [step for step in steps if await self._carry_out(step)]
            if pods := sum(map(_pods_given_up, done)):
                log.info("replacing outdated pods", root=str(ref), owner=str(owner.ref), pods=pods)
                note = f"Gave up {counted(pods, 'unbound pod')} of an outdated revision, which held up the gang."
                self._recorder.record(_subject(owner), reason="OutdatedPodsReplaced", note=note)
        return LOOK_AGAIN_SECONDS if due else None

    async def _carry_out(self, step: Replacement) -> bool:
        """False if the object has changed since we saw it."""
        try:
            await self._send(step)
        except ApiError as error:
            if error.status in (404, 409, 422):
                return False
            if not error.transient:
                note = f"Outdated, unbound pods hold up the gang, and py-scheduler can't replace them: {error}"
                raise _Refused(step.owner, note) from error
            raise
        return True

    async def _send(self, step: Replacement) -> None:
        if isinstance(step, ScaleDown):
            ref = step.replica_set.ref
            expected = {"/metadata/uid": step.replica_set.uid, "/spec/replicas": step.replica_set.size}
            patch = [{"op": "test", "path": path, "value": value} for path, value in expected.items()]
            patch.append({"op": "replace", "path": "/spec/replicas", "value": step.replicas})
            path = resource_of(KINDS[ref.kind]).path(ref.namespace, ref.name, "scale")
            await self._api.send("PATCH", path, msgspec.json.encode(patch), content_type=JSON_PATCH)
            return
        path = PODS.path(step.pod.namespace, step.pod.name)
        seen = {"uid": step.pod.uid, "resourceVersion": step.pod.version}
        if isinstance(step, RelabelPod):
            await self._api.patch(path, {"metadata": {**seen, "labels": {REVISION_HASH: OUTDATED_REVISION}}})
        else:
            await self._api.delete(path, options={"preconditions": seen})

    def _failed(self, root: Ref, error: Exception, failures: int) -> None:
        if isinstance(error, _Refused):
            if failures == 1:
                log.warning("cannot replace outdated pods", root=str(root), message=str(error))
                self._recorder.record(_subject(error.owner), reason="RolloutBlocked", note=str(error), warning=True)
        elif not isinstance(error, ApiError | Unreachable | LeaseLost):
            self._failures.log(error, root=str(root))


class _Refused(Exception):
    def __init__(self, owner: Controller, message: str) -> None:
        super().__init__(message)
        self.owner = owner


def _pods_given_up(step: Replacement) -> int:
    return step.replica_set.size - step.replicas if isinstance(step, ScaleDown) else int(isinstance(step, DeletePod))


def _subject(owner: Controller) -> Subject:
    return Subject(resource_of(KINDS[owner.ref.kind]), owner.ref.namespace, owner.ref.name, owner.uid)
