"""Makes our writes to claims one at a time for each claim, and keeps the world ahead of the watch.

The API server accepts one device in two claims, so only we prevent that. Hence no write is ever left in doubt: it is
pursued until the server has answered, also if its caller is cancelled, and the world is given the answer at once.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api, ApiError, Json, Unreachable
from py_scheduler.kube.claims import CLAIMS, path_of
from py_scheduler.kube.pacing import ATTEMPTS, pause
from py_scheduler.model.devices.claims import CLAIM, Allocation, Claim, decode_claim
from py_scheduler.model.meta import Ref

T = TypeVar("T")

IN_FLIGHT = 32


class Write(NamedTuple):
    send: Callable[[], Awaitable[bytes]]
    allocation: Allocation | None = None  # if it allocates the claim


class ClaimWrites:
    """Its methods raise ApiError if the server refuses."""

    def __init__(self, api: Api, world: World) -> None:
        self._api = api
        self._world = world
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._locks: WeakValueDictionary[Ref, asyncio.Lock] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.allocating: dict[Ref, Allocation] = {}  # what is being written now

    async def change(self, ref: Ref, decide: Callable[[Claim], Write | None]) -> bool:
        """Makes the write that the claim calls for when its turn comes. Returns whether there was one.

        The write may have been too late for the version that it was for, so the caller looks again.
        """
        return await self._in_turn(ref, self._change(ref, decide))

    async def create(self, namespace: str, manifest: Json) -> None:
        ref = Ref(CLAIM, namespace, manifest["metadata"]["name"])

        async def create() -> None:
            try:
                raw = await answered(lambda: self._api.send("POST", CLAIMS.path(namespace), manifest))
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
                raw = await answered(lambda: self._api.send("GET", CLAIMS.path(namespace, ref.name)))
            if self._world.devices.claim(ref) is None:
                self._world.put(decode_claim(raw))

        await self._in_turn(ref, create())

    async def other(self, ref: Ref, send: Callable[[], Awaitable[object]]) -> None:
        """A write to another object, which must be safe to repeat."""
        await self._in_turn(ref, answered(send))

    async def _in_turn(self, ref: Ref, write: Coroutine[Any, Any, T]) -> T:
        lock = self._locks.setdefault(ref, asyncio.Lock())

        async def run() -> T:
            async with lock, self._slots:
                return await write

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    async def _change(self, ref: Ref, decide: Callable[[Claim], Write | None]) -> bool:
        claim = self._world.devices.claim(ref)
        if claim is None or (write := decide(claim)) is None:
            return False
        if write.allocation:
            self.allocating[ref] = write.allocation
        try:
            self._show(claim, await answered(write.send))
        except ApiError as error:
            await self._read_again(claim)
            if error.status not in (404, 409):
                raise
        finally:
            self.allocating.pop(ref, None)
        return True

    async def _read_again(self, claim: Claim) -> None:
        try:
            self._show(claim, await answered(lambda: self._api.send("GET", path_of(claim))))
        except ApiError as error:
            if error.status != 404:
                raise
            self._world.delete(CLAIM, claim.uid)

    def _show(self, before: Claim, raw: bytes) -> None:
        """Unless the watch has got further meanwhile."""
        answer, known = decode_claim(raw), self._world.devices.claim(before.ref)
        if known and int(answer.version) > int(known.version):
            self._world.devices.wrote(answer)
            self._world.put(answer)


async def answered(send: Callable[[], Awaitable[T]]) -> T:
    """A request that got no answer may yet land, so it is sent again until one is answered."""
    failures, attempts = 0, itertools.count(1)
    while True:
        try:
            return await send()
        except ApiError as error:
            failures += error.status != 504
            if not error.transient or failures >= ATTEMPTS:
                raise
        except Unreachable:
            pass
        await pause(next(attempts))
