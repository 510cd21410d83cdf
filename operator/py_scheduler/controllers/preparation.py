"""Writes a plan's grants before its pods are bound, and takes back those of the pods that end up unbound."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from py_scheduler.engine.decisions import Bind
from py_scheduler.kube.api import ApiError, Unreachable


class Undo(NamedTuple):
    pods: Collection[str]  # the UIDs of the pods that the write was for
    send: Callable[[], Awaitable[object]]


class Preparer(Protocol):
    """Makes one kind of `Grant` real. Each is listed in `Loop`."""

    async def prepare(self, plan: Bind, undos: list[Undo]) -> Mapping[str, str]:
        """Returns, by UID, why each pod that must not be bound mustn't. For each write it adds to `undos`."""


class Preparation:
    """Of one plan."""

    def __init__(self, preparers: Sequence[Preparer]) -> None:
        self._preparers = preparers
        self._undos: list[Undo] = []
        self._called_off: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def call_off(self, why: str) -> None:
        """The part of the plan that is being prepared, or is next, then fails for that reason."""
        if not self._called_off.done():
            self._called_off.set_result(why)

    async def prepare(self, part: Bind) -> Mapping[str, str]:
        placements = part.placements
        if not any(each.grants for each in placements):
            return await self._prepare(part)
        task = asyncio.create_task(self._prepare(part))
        try:
            either: list[asyncio.Future[Any]] = [task, self._called_off]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return task.result() if task.done() else {placements[0].pod.uid: self._called_off.result()}
        finally:
            task.cancel()

    async def _prepare(self, part: Bind) -> Mapping[str, str]:
        """Stops at the first preparer that fails for any pod, since none of these pods will be bound then."""
        for preparer in self._preparers:
            if failures := await preparer.prepare(part, self._undos):
                return failures
        return {}

    async def undo(self, bound: set[str]) -> None:
        """Each is tried once. A write that stays is no fault: the next plan sees it, and works with it."""
        for undo in reversed(self._undos):
            if bound.isdisjoint(undo.pods):
                with suppress(ApiError, Unreachable):
                    await undo.send()
