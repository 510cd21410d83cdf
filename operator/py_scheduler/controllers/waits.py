"""Decides when to say that a root waits: at once, unless it is too early to be news or a long queue comes first."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from py_scheduler.engine.decisions import Reason, Wait
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model.meta import Ref

# A job's pods and groups take a moment to be created. Until then, what it lacks is not news.
SETTLING_SECONDS = 1.0
SETTLING = (Reason.WAITING_FOR_MEMBERS, Reason.MISSING_OBJECT)
LONG_QUEUE = 200
YIELDING_SECONDS = 2.0  # how long a report gives way to binds
POLL_SECONDS = 0.05
SLICE = 50


class _Held(NamedTuple):
    wait: Wait
    ms: float
    since: float


class Waits:
    """Run `run()` as a task. A report that was held back is dropped if the root no longer waits for that reason."""

    def __init__(self, scheduler: Scheduler, report: Callable[[Wait, float], None], busy: Callable[[], bool]) -> None:
        self._scheduler = scheduler
        self._report = report
        self._busy = busy
        self._held: OrderedDict[Ref, _Held] = OrderedDict()
        self._any = asyncio.Event()

    def add(self, wait: Wait, ms: float) -> None:
        earlier = self._held.get(wait.root)
        if earlier is not None and not earlier.wait.repeated:
            wait = replace(wait, repeated=False)  # nobody has been told yet
        reason = wait.verdict.reason
        if reason in SETTLING or (reason is Reason.UNSCHEDULABLE and self._scheduler.queue.ready > LONG_QUEUE):
            self._held[wait.root] = _Held(wait, ms, earlier.since if earlier else time.monotonic())
            self._any.set()
        else:
            self._held.pop(wait.root, None)
            self._report(wait, ms)

    async def run(self) -> None:
        while True:
            await self._any.wait()
            await asyncio.sleep(0 if self.report_some() else POLL_SECONDS)

    def report_some(self) -> bool:
        """Returns whether more may be due."""
        due = time.monotonic() - (YIELDING_SECONDS if self._busy() else SETTLING_SECONDS)
        for _ in range(SLICE):
            held = next(iter(self._held.values()), None)
            if held is None:
                self._any.clear()
            if held is None or held.since > due:
                return False
            del self._held[held.wait.root]
            if self._scheduler.verdict(held.wait.root) is held.wait.verdict:
                self._report(held.wait, held.ms)
        return True
