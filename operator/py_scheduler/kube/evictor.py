"""Carries out an eviction: rehearse, nominate, mark every victim, and only then delete or suspend.

The marks come first so that a successor can finish a unit which we began. A victim is deleted by UID, with its own
grace period, unless its whole Job or JobSet goes: see `engine/survival.py`. Until then, an eviction that is no longer
wanted is called off. A pod that is moved goes through the Eviction API, which marks it and keeps to its budget.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog

from py_scheduler.engine import survival
from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.survival import Loss, Suspension
from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api, ApiError, Json, Unreachable
from py_scheduler.kube.binder import Binder
from py_scheduler.kube.pacing import pause
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.suspender import Suspender, SuspensionFailed
from py_scheduler.kube.times import timestamp
from py_scheduler.model import keys
from py_scheduler.model.moves import Move, MovesMark, identity
from py_scheduler.model.pods import Pod

IN_FLIGHT = 16

log = structlog.get_logger()


class EvictionRefused(Exception):
    """The server won't let an eviction go on, or there is no point in it any more."""

    def __init__(self, message: str, uids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.uids = uids  # of the victims that the next plan should avoid


class _Protected(Exception):
    """A budget or a webhook refuses an eviction. That has the status of an error that passes, but may last for days."""


@dataclass
class Progress:
    """What an eviction has done so far."""

    going: list[Pod] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)


class Evictor:
    def __init__(self, api: Api, binder: Binder, world: World, wanted: Callable[[Evict], bool]) -> None:
        self._api = api
        self._binder = binder
        self._world = world
        self._wanted = wanted
        self._suspender = Suspender(api, world)
        self._slots = asyncio.Semaphore(IN_FLIGHT)

    async def carry_out(self, eviction: Evict, suspensions: list[Suspension], progress: Progress) -> None:
        """Raises EvictionRefused."""
        by_suspension = {pod.uid for suspension in suspensions for pod in suspension.pods}
        # Only a preemption may lose work, if a suspension fails. This is judged now: a suspended Job spares no failure.
        at_risk = {each.owner.uid: survival.losses_by_deletion(each.pods, self._world) for each in suspensions}
        nominations = [placement for placement in eviction.nominations if not placement.pod.vacant]
        nodes = {placement.pod.uid: placement.node for placement in nominations}
        if eviction.victims and (refused := await self._binder.rehearse(nominations)):
            uid, why = next(iter(refused.items()))
            there = [pod.uid for pod in eviction.victims if pod.node == nodes[uid]]
            raise EvictionRefused(f"a bind to {nodes[uid]} would fail: {why}", there)

        async def prepare(request: Callable[[Pod], Awaitable[None]], pods: Sequence[Pod]) -> list[bool]:
            async def if_wanted(pod: Pod) -> None:
                self._check(eviction)
                await request(pod)

            return await self._each(if_wanted, pods)

        if not all(await prepare(partial(self._nominate, nodes), [p.pod for p in nominations])):
            raise EvictionRefused("a pod that the room was for is gone")
        if eviction.moves:
            await prepare(partial(self._evict, None), eviction.victims)
            await prepare(partial(self._record_moves, eviction), [nominations[0].pod])
            await prepare(partial(self._evict, progress), eviction.victims)
            return
        await prepare(partial(self._delete, dry_run=True), eviction.victims)
        for suspension in suspensions:
            if eviction.cause is not Cause.PREEMPTION and at_risk[suspension.owner.uid]:
                try:
                    await self._suspender.rehearse(suspension, eviction.cause)
                except SuspensionFailed as failure:
                    raise _cannot_suspend(suspension, failure) from failure
        await prepare(partial(self._mark, eviction, by_suspension), eviction.victims)
        self._check(eviction)

        others = [pod for pod in eviction.victims if pod.uid not in by_suspension]
        answers = await asyncio.gather(
            self._delete_all(others, survival.losses_by_deletion(others, self._world), progress),
            *(self._suspend(each, eviction.cause, at_risk[each.owner.uid], progress) for each in suspensions),
            return_exceptions=True,
        )
        for error in filter(None, answers):
            raise error

    async def _suspend(self, suspension: Suspension, cause: Cause, at_risk: list[Loss], progress: Progress) -> None:
        """`at_risk` is what would be lost if the pods had to be deleted after all."""
        try:
            await self._suspender.evict(suspension, cause)
        except SuspensionFailed as failure:
            left = self._suspender.running(suspension.pods)
            staying = {pod.uid for pod in left}
            progress.going += [pod for pod in suspension.pods if pod.uid not in staying]
            if at_risk and cause is not Cause.PREEMPTION:
                raise _cannot_suspend(suspension, failure) from failure
            log.warning("cannot suspend; deleting its pods", owner=str(suspension.owner.ref), message=str(failure))
            await self._delete_all(left, at_risk, progress)
        else:
            progress.going += suspension.pods

    async def _delete_all(self, pods: list[Pod], losses: list[Loss], progress: Progress) -> None:
        deleted: set[str] = set()

        async def delete(pod: Pod) -> None:
            await self._delete(pod)
            deleted.add(pod.uid)
            progress.going.append(pod)

        try:
            await self._each(delete, pods)
        finally:
            for loss in losses:
                if lost := [pod for pod in loss.pods if pod.uid in deleted]:
                    progress.losses.append(loss._replace(pods=lost))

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
            raise EvictionRefused(str(error), list(failed)) if isinstance(error, ApiError | _Protected) else error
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

    async def _mark(self, eviction: Evict, by_suspension: Collection[str], pod: Pod) -> None:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": eviction.cause.value}
        condition |= {"message": eviction.message, "lastTransitionTime": (now := timestamp())}
        annotations = eviction.annotations(now, suspends=pod.uid in by_suspension)
        await self._patch_status(pod, {"conditions": [condition]}, annotations=annotations)

    async def _delete(self, pod: Pod, *, dry_run: bool = False) -> None:
        options = {"dryRun": ["All"]} if dry_run else None
        try:
            await self._api.delete(PODS.path(pod.namespace, pod.name), uid=pod.uid, options=options)
        except ApiError as error:
            if not (dry_run and error.refuses_dry_run):
                raise

    async def _record_moves(self, eviction: Evict, pod: Pod) -> None:
        moves = [Move(each.pod.uid, identity(each.pod), each.node) for each in eviction.moves]
        await self._patch_status(pod, {}, annotations={keys.MOVES: str(MovesMark(int(time.time()), moves))})

    async def _evict(self, progress: Progress | None, pod: Pod) -> None:
        """Without `progress` it is a dry run."""
        options = {"preconditions": {"uid": pod.uid}, "dryRun": [] if progress else ["All"]}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
        try:
            await self._api.send("POST", PODS.path(pod.namespace, pod.name, "eviction"), msgspec.json.encode(body))
        except ApiError as error:
            if error.status in (429, 500) and not error.message.startswith("Too many requests"):
                raise _Protected(error.message.rstrip(".")) from error
            if progress or not error.refuses_dry_run:
                raise
        if progress:
            progress.going.append(pod)

    async def _patch_status(self, pod: Pod, status: Json, **metadata: object) -> None:
        path = PODS.path(pod.namespace, pod.name, "status")
        await self._api.patch(path, {"metadata": {"uid": pod.uid, **metadata}, "status": status}, strategic=True)


def _cannot_suspend(suspension: Suspension, failure: SuspensionFailed) -> EvictionRefused:
    return EvictionRefused(f"{suspension.owner.ref} can't be suspended: {failure}")
