"""Leader election on a coordination.k8s.io Lease.

- The leader may write until `renew_deadline_seconds` after it *sent* its last successful renewal. Once past that, it
  has lost for good, whatever a late answer says.
- A standby only reads. It takes over when the Lease is free, or when it has itself seen it unchanged for the Lease's
  duration. No two machines' clocks are ever compared.
"""

import asyncio
import math
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from py_scheduler.kube.api import Api, ApiError, Json, Unreachable
from py_scheduler.kube.resources import LEASES
from py_scheduler.kube.times import micro_timestamp
from py_scheduler.model.errors import Failure
from py_scheduler.model.settings import LeaderElection

RELEASE_SECONDS = 2.0
_PAUSED = "this process was paused or stalled"
# On Linux only CLOCK_BOOTTIME runs on through a suspend; on macOS CLOCK_MONOTONIC does.
_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

log = structlog.get_logger()


class LeaseLost(Failure):
    """This process is not the leader, and must not write."""


def _now() -> float:
    return time.clock_gettime(_CLOCK)


def _holder(lease: Json | None) -> str:
    return str((lease or {}).get("spec", {}).get("holderIdentity") or "")


class Lease:
    """Await `acquire()`, set `api.guard = lease.check`, run `hold()` as a task, and end with `release()`.

    Other threads may use `held` and `check`.
    """

    def __init__(self, api: Api, settings: LeaderElection, *, identity: str | None = None) -> None:
        self.identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self.namespace = settings.namespace or api.connection.namespace
        self.leader = ""  # the holder when we last looked
        self._api = api
        self._settings = settings
        self._title = f"Lease {self.namespace}/{settings.name}"
        self._path = LEASES.path(self.namespace, settings.name)
        self._written: Json | None = None  # the Lease as we last wrote it
        self._deadline = -math.inf
        self._trouble = _PAUSED
        self._loss = f"the {self._title} is not held"
        self._released = False
        self._writing = asyncio.Lock()

    @property
    def held(self) -> bool:
        return _now() < self._deadline

    def check(self) -> None:
        """Raise `LeaseLost` unless a write may start now."""
        if _now() >= self._deadline:
            if self._deadline == -math.inf:
                raise LeaseLost(self._loss)
            seconds = self._settings.renew_deadline_seconds
            raise LeaseLost(f"lost the {self._title}: not renewed for {seconds:g} s: {self._trouble}")

    async def acquire(self, standing_by: Callable[[], object] = lambda: None) -> None:
        """Wait until we lead. `standing_by` is called whenever another holder is seen."""
        seen, free_at, failures = None, -math.inf, 0
        while True:
            try:
                async with asyncio.timeout(self._settings.renew_deadline_seconds / 2):
                    lease = await self._read()
                    # The holder of a Lease that someone deleted still leads, so its time is waited out too.
                    if lease is not None and lease.get("spec") != seen:
                        seen = lease.get("spec") or {}
                        duration = seen.get("leaseDurationSeconds") or self._settings.lease_seconds
                        free_at = -math.inf if _holder(lease) in ("", self.identity) else _now() + duration
                        if _holder(lease) not in ("", self.identity, self.leader):
                            log.info("standing by", leader=_holder(lease))
                            standing_by()
                        self.leader = _holder(lease)
                    if _now() >= free_at:
                        self._deadline = await self._claim(lease)
                        if self.held:
                            return
                failures = 0
            except (ApiError, Unreachable, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status in (400, 404, 422):
                    raise Failure(f"cannot create the {self._title}: {error}") from error
                failures += 1
                if failures % 30 == 3:
                    log.warning("cannot take the Lease; retrying", error=str(error) or "timed out")
            pause = self._settings.retry_seconds / 2
            await asyncio.sleep(min(pause, left) if (left := free_at - _now()) > 0 else pause)

    async def hold(self) -> None:
        """Keep renewing. Raises `LeaseLost`, or returns after `release()`."""
        pause = self._settings.retry_seconds
        while True:
            await asyncio.sleep(max(0.0, min(pause, self._deadline - _now())))
            async with self._writing:
                if self._released:
                    return
                self.check()
                # One stuck connection must leave time for another attempt.
                patience = min(self._settings.renew_deadline_seconds / 3, self._deadline - _now())
                try:
                    async with asyncio.timeout(patience):
                        await self._renew()
                    pause, self._trouble = self._settings.retry_seconds, _PAUSED
                except (ApiError, Unreachable, TimeoutError) as error:
                    pause = self._settings.retry_seconds / 8
                    # The deadline cuts the last attempt short, and that must not hide why the others failed.
                    if str(error) or self._trouble == _PAUSED:
                        self._trouble = str(error) or "the API server is slow"

    async def release(self) -> None:
        """Stop leading, and free the Lease if it is still ours. Finish the writes in flight first."""
        was_held, self._released = self.held, True
        self._give_up(f"the {self._title} has been released")
        if not was_held:
            return
        with suppress(TimeoutError):  # Then the Lease runs out by itself.
            async with asyncio.timeout(RELEASE_SECONDS), self._writing:
                while True:
                    try:
                        lease = await self._read()
                        if lease is not None and _holder(lease) == self.identity:
                            spec = {**lease["spec"], "holderIdentity": "", "renewTime": micro_timestamp()}
                            await self._send("PUT", self._path, {**lease, "spec": spec})
                        return
                    except (ApiError, Unreachable):
                        await asyncio.sleep(0.1)

    async def _renew(self) -> None:
        try:
            deadline = await self._claim(self._written)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Either a renewal landed although its answer was lost, or someone else changed the Lease.
            lease = await self._read()
            if lease is not None and _holder(lease) != self.identity:
                self.leader = _holder(lease)
                self._give_up(f"lost the {self._title} to {self.leader or 'whoever cleared it'}")
            if self._released:
                return
            self.check()
            deadline = await self._claim(lease)
        if not self._released:
            self.check()
            self._deadline = deadline

    async def _claim(self, lease: Json | None) -> float:
        """Write ourselves in as the holder, unless the Lease has changed since; return the deadline that this earns."""
        deadline = _now() + self._settings.renew_deadline_seconds
        spec = dict((lease or {}).get("spec") or {})
        if _holder(lease) != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if lease else 0
            spec.update(holderIdentity=self.identity, acquireTime=micro_timestamp(), leaseTransitions=transitions)
        spec.update(renewTime=micro_timestamp(), leaseDurationSeconds=math.ceil(self._settings.lease_seconds))
        if lease is None:
            body = {"metadata": {"name": self._settings.name}, "spec": spec}
            self._written = await self._send("POST", LEASES.path(self.namespace), body)
        else:
            self._written = await self._send("PUT", self._path, {**lease, "spec": spec})
        self.leader = self.identity
        return deadline

    def _give_up(self, why: str) -> None:
        self._deadline, self._loss = -math.inf, why

    async def _read(self) -> Json | None:
        try:
            return await self._api.get(self._path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def _send(self, method: str, path: str, body: Json) -> Json:
        return msgspec.json.decode(await self._api.send(method, path, body, guarded=False), type=dict)
