"""Carries out an eviction: rehearse, nominate, mark every victim, and only then delete.

The marks come first so that a successor can finish a unit which we began. A victim is deleted by UID, with its own
grace period. Until the deletes begin, an eviction that is no longer wanted is called off.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from py_scheduler.engine.decisions import Evict
from py_scheduler.kube.api import Api, ApiError, Json, Unreachable
from py_scheduler.kube.binder import Binder
from py_scheduler.kube.pacing import pause
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.times import timestamp
from py_scheduler.model.pods import Pod

IN_FLIGHT = 16


class EvictionRefused(Exception):
    """The server won't let an eviction go on, or there is no point in it any more."""

    def __init__(self, message: str, uids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.uids = uids  # of the victims that the next plan should avoid


class Evictor:
    def __init__(self, api: Api, binder: Binder, wanted: Callable[[Evict], bool]) -> None:
        self._api = api
        self._binder = binder
        self._wanted = wanted
        self._slots = asyncio.Semaphore(IN_FLIGHT)

    async def carry_out(self, eviction: Evict, deleted: list[Pod]) -> None:
        """Adds each victim that is now going to `deleted`. Raises EvictionRefused."""
        nodes = {placement.pod.uid: placement.node for placement in eviction.nominations}
        if eviction.victims and (refused := await self._binder.rehearse(eviction.nominations)):
            uid, why = next(iter(refused.items()))
            there = [pod.uid for pod in eviction.victims if pod.node == nodes[uid]]
            raise EvictionRefused(f"a bind to {nodes[uid]} would fail: {why}", there)

        async def prepare(request: Callable[[Pod], Awaitable[None]], pods: Sequence[Pod]) -> list[bool]:
            async def if_wanted(pod: Pod) -> None:
                self._check(eviction)
                await request(pod)

            return await self._each(if_wanted, pods)

        if not all(await prepare(partial(self._nominate, nodes), [p.pod for p in eviction.nominations])):
            raise EvictionRefused("a pod that the room was for is gone")
        await prepare(partial(self._delete, dry_run=True), eviction.victims)
        await prepare(partial(self._mark, eviction), eviction.victims)
        self._check(eviction)

        async def delete(pod: Pod) -> None:
            await self._delete(pod)
            deleted.append(pod)

        await self._each(delete, eviction.victims)

    def _check(self, eviction: Evict) -> None:
        if not self._wanted(eviction):
            raise EvictionRefused("the room is no longer needed")

    async def _each(self, request: Callable[[Pod], Awaitable[None]], pods: Sequence[Pod]) -> list[bool]:
        """Whether each pod still existed. Every request runs to its end before a refusal is raised."""
        answers = await asyncio.gather(*(self._insist(partial(request, pod)) for pod in pods), return_exceptions=True)
        failed = {
            pod.uid: answer for pod, answer in zip(pods, answers, strict=True) if isinstance(answer, BaseException)
        }
        for error in failed.values():
            raise EvictionRefused(str(error), list(failed)) if isinstance(error, ApiError) else error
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
        condition |= {"message": eviction.message, "lastTransitionTime": (now := timestamp())}
        await self._patch_status(pod, {"conditions": [condition]}, annotations=eviction.annotations(now))

    async def _delete(self, pod: Pod, *, dry_run: bool = False) -> None:
        options = {"dryRun": ["All"]} if dry_run else None
        try:
            await self._api.delete(PODS.path(pod.namespace, pod.name), uid=pod.uid, options=options)
        except ApiError as error:
            if not (dry_run and error.refuses_dry_run):
                raise

    async def _patch_status(self, pod: Pod, status: Json, **metadata: object) -> None:
        path = PODS.path(pod.namespace, pod.name, "status")
        await self._api.patch(path, {"metadata": {"uid": pod.uid, **metadata}, "status": status}, strategic=True)
