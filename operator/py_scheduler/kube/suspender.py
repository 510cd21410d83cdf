"""Evicts the pods of a Job or JobSet by suspending it. `controllers/resumer.py` resumes it."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress

from py_scheduler.engine.survival import Suspension
from py_scheduler.engine.world import World
from py_scheduler.kube import suspensions
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.pacing import pause
from py_scheduler.model.evictions import Cause
from py_scheduler.model.pods import Pod, State

IN_FLIGHT = 8
POLL_SECONDS = 0.1
# We give up when no victim has gone for this long. It outlasts a failover of kube-controller-manager several times.
PATIENCE_SECONDS = 60.0


class SuspensionFailed(Exception):
    """The server refused the suspension, or the owner's controller did not act on it."""


class Suspender:
    def __init__(self, api: Api, world: World) -> None:
        self._api = api
        self._world = world
        self._slots = asyncio.Semaphore(IN_FLIGHT)

    async def rehearse(self, suspension: Suspension, cause: Cause) -> None:
        """Raises SuspensionFailed."""
        await self._suspend(suspension, cause, dry_run=True)

    async def evict(self, suspension: Suspension, cause: Cause) -> None:
        """Returns once the controller has deleted every victim. Raises SuspensionFailed."""
        await self._suspend(suspension, cause, dry_run=False)
        left, out_of_patience = suspension.pods, _timer()
        while still := self.running(left):
            if len(still) < len(left):
                left, out_of_patience = still, _timer()
            elif out_of_patience():
                await self._withdraw(suspension)
                raise SuspensionFailed(f"its controller deleted no pod for {PATIENCE_SECONDS:g} s")
            await asyncio.sleep(POLL_SECONDS)

    def running(self, victims: list[Pod]) -> list[Pod]:
        """Those that the API server does not show as going."""
        return [pod for pod in victims if (shown := self._world.shown(pod.uid)) and shown.state is State.BOUND]

    async def _suspend(self, suspension: Suspension, cause: Cause, *, dry_run: bool) -> None:
        out_of_patience = _timer()
        for attempt in itertools.count(1):
            # A write whose answer was lost may have done its work, and the owner may have been resumed since.
            if not self.running(suspension.pods):
                return
            try:
                async with self._slots:
                    await suspensions.suspend(self._api, suspension.owner, cause, dry_run=dry_run)
                return
            except ApiError as error:
                if dry_run and error.refuses_dry_run:
                    return
                # A JobSet's webhook that is down causes a 500, and may stay down.
                if out_of_patience() or not (error.transient or error.status in (404, 409)):
                    raise SuspensionFailed(str(error)) from error
            except Unreachable:
                pass
            await pause(attempt)

    async def _withdraw(self, suspension: Suspension) -> None:
        """Keeps a late controller from stopping the owner's next pods. If this fails, it is resumed after that."""
        with suppress(ApiError, Unreachable):
            if found := await suspensions.read(self._api, suspension.owner):
                await suspensions.release(self._api, suspension.owner, found)


def _timer() -> Callable[[], bool]:
    clock = asyncio.get_running_loop().time
    end = clock() + PATIENCE_SECONDS
    return lambda: clock() >= end
