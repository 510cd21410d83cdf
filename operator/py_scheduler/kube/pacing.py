"""Waiting between requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from py_scheduler.kube.errors import ApiError, Unreachable

T = TypeVar("T")

LONGEST_PAUSE = 2.0
ATTEMPTS = 5


async def pause(attempt: int) -> None:
    """After the given number of failed attempts."""
    await asyncio.sleep(min(LONGEST_PAUSE, 0.025 * 2 ** min(attempt, 10)))


async def retrying(request: Callable[[], Awaitable[T]]) -> T:
    """For a request that is safe to repeat. A failure that may pass gets a few more attempts, within a second."""
    for attempt in range(1, ATTEMPTS):
        try:
            return await request()
        except (ApiError, Unreachable) as error:
            if isinstance(error, ApiError) and (error.status == 401 or not error.transient):
                raise
        await pause(attempt)
    return await request()


class Pace:
    """A rate limit, which lets `burst` requests through at once after a quiet spell."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._slack = (burst - 1) / per_second
        self._next = float("-inf")

    async def turn(self) -> None:
        now = time.monotonic()
        at = max(self._next, now - self._slack)
        self._next = at + self._interval
        if at > now:
            await asyncio.sleep(at - now)
