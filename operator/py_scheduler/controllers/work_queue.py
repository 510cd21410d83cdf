"""A level-triggered work queue.

- A key that is added many times is worked on once, and never by two workers at a time.
- A key that is added while it is worked on is worked on again.
- A key whose work fails is tried again, with back-off.
- A key whose work took much of the event loop's time rests in proportion. See `compute`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar, cast

from py_scheduler.controllers.slices import SLICE_TICKS, rest_after
from py_scheduler.engine.work import Task
from py_scheduler.model.backoff import backoff

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 15.0


class WorkQueue(Generic[K]):
    """`work` returns in how many seconds it wants the key again, if at all. `failed` is told the failures in a row."""

    def __init__(
        self, work: Callable[[K], Awaitable[float | None]], failed: Callable[[K, Exception, int], None]
    ) -> None:
        self._work = work
        self._failed = failed
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._due: set[K] = set()
        self._busy: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._rests: dict[K, float] = {}

    def add(self, key: K) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    async def compute(self, key: K, job: Callable[[], T]) -> T:
        """For `work` to do its computing with. The job is paused where it spends ticks, as in `engine/work.py`."""
        task, seconds = Task(job), 0.0
        try:
            while True:
                began = time.thread_time()
                try:
                    if task.advance(SLICE_TICKS):
                        return cast(T, task.result)
                finally:
                    seconds += time.thread_time() - began
                await asyncio.sleep(0)
        finally:
            self._rests[key] = rest_after(seconds)

    async def run(self, workers: int) -> None:
        try:
            await asyncio.gather(*(self._serve() for _ in range(workers)))
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _serve(self) -> None:
        while True:
            key = await self._ready.get()
            self._due.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if (again := await self._attempt(key)) is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(again, self.add, key)
            # Work that writes nothing never yields by itself.
            await asyncio.sleep(0)
            if rest := self._rests.pop(key, 0):
                asyncio.get_running_loop().call_later(rest, self._release, key)
            else:
                self._release(key)

    def _release(self, key: K) -> None:
        self._busy.remove(key)
        if key in self._due:
            self._ready.put_nowait(key)

    async def _attempt(self, key: K) -> float | None:
        try:
            again = await self._work(key)
        except Exception as error:
            self._failures[key] = failures = self._failures.get(key, 0) + 1
            self._failed(key, error, failures)
            return backoff(failures, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
        self._failures.pop(key, None)
        return again
