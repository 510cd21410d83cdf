"""The life of the operator's process: check access, stand by until it has the Lease, lead, and let go.

The Lease, the HTTP endpoints and the watchdog are on the side loop, with their own client, so no step holds them up.
"""

import asyncio
import signal
from collections.abc import Coroutine
from functools import partial
from typing import Any

import structlog

from py_scheduler.controllers import endpoints, permissions
from py_scheduler.controllers.extenders import ExtenderClient
from py_scheduler.controllers.follower import Follower
from py_scheduler.controllers.leader import Leader
from py_scheduler.controllers.metrics import Metrics
from py_scheduler.controllers.side_loop import Relay, SideLoop
from py_scheduler.controllers.watchdog import Watchdog
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.connection import Connection
from py_scheduler.kube.lease import Lease

PROBE_SECONDS = 2.0
# A probe waits this long for the main loop, and then answers with what that said last.
MAIN_LOOP_SECONDS = 0.5

log = structlog.get_logger()


class Process:
    """Create it on the main loop."""

    def __init__(self, connection: Connection, scheduler: Scheduler) -> None:
        self._api = Api(connection)
        self._side_api = Api(connection)
        self._scheduler = scheduler
        self._metrics = Metrics()
        self._stop = asyncio.Event()
        self._follower: Follower | None = None
        self._standing_by = False
        self._own_problems = Relay(self._read_problems, ["starting"])
        self._watchdog = Watchdog(self._own_problems, lambda: scheduler.last_root)

    async def run(self, host: str, port: int) -> None:
        """Returns after SIGTERM or SIGINT. Raises Failure."""
        self._claim_signals()
        settings = self._scheduler.settings
        async with (
            self._api as api,
            ExtenderClient(api, settings.extenders) as extenders,
            SideLoop() as side,
            side.entered(self._side_api),
            side.entered(endpoints.serving(host, port, self._problems, self._metrics.scrape)),
        ):
            side.start(self._watchdog.run())
            granted = await _first(permissions.check(api, settings), self._stop.wait())
            if self._stop.is_set():
                return
            election = settings.leader_election
            lease = Lease(self._side_api, election) if election.enabled else None
            self._metrics.gauge(
                "leader_election_master_status",
                "1 if this process leads, else 0.",
                lambda: {election.name: float(lease is None or lease.held)},
                "name",
            )
            log.info("started", server=api.connection.server, http=f"{host}:{port}")
            self._follower = follower = Follower(api, self._scheduler, granted)
            try:
                await _first(self._lead(follower, lease, side, extenders), follower.run())
            finally:
                self._watchdog.lease = None
                if lease is not None:
                    await side.run(lease.release())
        log.info("stopped")

    async def _lead(self, follower: Follower, lease: Lease | None, side: SideLoop, extenders: ExtenderClient) -> None:
        """Waits for the Lease, if there is one, and then schedules until the process is stopped."""
        renewal = []
        if lease is not None:
            self._api.guard, self._standing_by = lease.check, True
            stand_by = partial(asyncio.get_running_loop().call_soon_threadsafe, follower.stand_by)
            await _first(side.run(lease.acquire(stand_by)), self._stop.wait())
            if self._stop.is_set():
                return
            self._standing_by, self._watchdog.lease = False, lease
            log.info("leading", identity=lease.identity)
            renewal = [side.run(lease.hold())]
        await _first(*renewal, self._schedule(follower, extenders))

    async def _schedule(self, follower: Follower, extenders: ExtenderClient) -> None:
        leader = Leader(self._api, self._scheduler, follower, extenders, self._metrics)
        await leader.run(self._stop, self._claim_signals)

    def _claim_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def _read_problems(self) -> list[str]:
        if self._stop.is_set():
            return ["shutting down"]
        return self._follower.problems(standing_by=self._standing_by) if self._follower else ["starting"]

    async def _problems(self) -> list[str]:
        """Runs on the side loop."""
        await self._own_problems.refresh(MAIN_LOOP_SECONDS)
        if self._own_problems.latest or not self._standing_by:
            return self._own_problems.latest
        try:
            await asyncio.wait_for(self._side_api.get("/version"), PROBE_SECONDS)
        except (ApiError, Unreachable, TimeoutError) as error:
            return [f"standing by: {str(error) or 'the API server is slow'}"]
        return []


async def _first(*jobs: Coroutine[Any, Any, Any]) -> Any:
    """The result of the job that ends first. The others are cancelled."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()
