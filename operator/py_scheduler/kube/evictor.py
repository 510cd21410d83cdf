"""Carries out an eviction: nominate, mark every victim, and only then delete.

The marks come first so that a successor can finish a unit which we began. A victim is deleted by UID, with its own
grace period.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from py_scheduler.engine.decisions import Evict
from py_scheduler.kube.api import Api, ApiError, Json, Unreachable
from py_scheduler.kube.pacing import pause
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.times import timestamp
from py_scheduler.model.pods import Pod

IN_FLIGHT = 16


class Refused(Exception):
    """The server won't let an eviction go on."""

    def __init__(self, message: str, uids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.uids = uids  # of the pods that it refused to touch


class Evictor:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(IN_FLIGHT)

    async def carry_out(self, eviction: Evict, deleted: list[Pod]) -> None:
        """Adds each victim that is now going to `deleted`. Raises Refused."""
        nodes = {placement.pod.uid: placement.node for placement in eviction.nominations}
        if not all(await self._each(partial(self._nominate, nodes), [p.pod for p in eviction.nominations])):
            raise Refused("a pod that the room was for is gone")
        if len(eviction.victims) > 1:
            await self._each(partial(self._delete, dry_run=True), eviction.victims)
        await self._each(partial(self._mark, eviction), eviction.victims)

        async def delete(pod: Pod) -> None:
            await self._delete(pod)
            deleted.append(pod)

        await self._each(delete, eviction.victims)

    async def _each(self, request: Callable[[Pod], Awaitable[None]], pods: Sequence[Pod]) -> list[bool]:
        """Whether each pod still existed. Every request runs to its end before a refusal is raised."""
        answers = await asyncio.gather(*(self._insist(partial(request, pod)) for pod in pods), return_exceptions=True)
        failed = {
            pod.uid: answer for pod, answer in zip(pods, answers, strict=True) if isinstance(answer, BaseException)
        }
        for error in failed.values():
            raise Refused(str(error), list(failed)) if isinstance(error, ApiError) else error
        return [bool(answer) for answer in answers]

    async def _insist(self, request: Callable[[], Awaitable[None]]) -> bool:
        for attempt in itertools.count(1):
            try:
                async with self._slots:
                    await request()
                break
            except ApiError as error:
                if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in error.message):
                    return False
                if not error.transient:
                    raise
            except Unreachable:
                pass
            await pause(attempt)
        return True

    async def _nominate(self, nodes: dict[str, str], pod: Pod) -> None:
        await self._patch_status(pod, {"nominatedNodeName": nodes[pod.uid]})

    async def _mark(self, eviction: Evict, pod: Pod) -> None:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": eviction.cause.value}
        condition |= {"message": eviction.message, "lastTransitionTime": timestamp()}
        await self._patch_status(pod, {"conditions": [condition]})

    async def _delete(self, pod: Pod, *, dry_run: bool = False) -> None:
        options = {"dryRun": ["All"]} if dry_run else None
        try:
            await self._api.delete(PODS.path(pod.namespace, pod.name), uid=pod.uid, options=options)
        except ApiError as error:
            if not (dry_run and error.refuses_dry_run):
                raise

    async def _patch_status(self, pod: Pod, status: Json) -> None:
        path = PODS.path(pod.namespace, pod.name, "status")
        await self._api.patch(path, {"metadata": {"uid": pod.uid}, "status": status}, strategic=True)
