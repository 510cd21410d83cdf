"""Ends the process when the main loop is stuck, and so can't end it itself. It runs on the side loop."""

import asyncio
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

import structlog

from py_scheduler.controllers.side_loop import Relay
from py_scheduler.kube.lease import Lease, LeaseLost
from py_scheduler.model.meta import Ref

STUCK_SECONDS = 120
# How long the main loop has to notice a lost Lease by itself.
NOTICE_SECONDS = 3

log = structlog.get_logger()


class Watchdog:
    def __init__(self, problems: Relay[list[str]], root: Callable[[], Ref | None]) -> None:
        """Refreshing `problems` is what shows that the main loop runs. `root` is what it works on."""
        self.lease: Lease | None = None  # while this process should hold it
        self._problems = problems
        self._root = root

    async def run(self) -> None:
        silent_seconds = 0  # counted, and not read from a clock, so that a pause of the whole process adds nothing
        while True:
            if await self._problems.refresh(1):
                silent_seconds = 0
                await asyncio.sleep(1)
                continue
            silent_seconds += 1
            lease = self.lease
            if lease and silent_seconds >= NOTICE_SECONDS:
                try:
                    lease.check()
                except LeaseLost as error:
                    self._exit(str(error))
            if silent_seconds >= STUCK_SECONDS:
                if lease:
                    await lease.release()
                self._exit(f"the scheduling loop has been stuck for {silent_seconds} s")

    def _exit(self, why: str) -> NoReturn:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        root = self._root()
        log.error("exiting", message=why, root=root and str(root), exception="".join(traceback.format_stack(frame)))
        os._exit(1)
