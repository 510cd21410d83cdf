"""Waiting between requests."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from py_scheduler.kube.errors import ApiError, Unreachable
from py_scheduler.model.backoff import backoff

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
ATTEMPTS = 5


async def pause(failures: int) -> None:
    """Between the attempts at one request."""
    await asyncio.sleep(backoff(failures, FIRST_PAUSE, LONGEST_PAUSE))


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
    """A rate limit whose rate may change from one request to the next.

    After a quiet spell it lets `burst_seconds` worth of further requests through at once. It never sleeps for less than
    `least_sleep`, and makes up for that with such a burst.
    """

    def __init__(self, burst_seconds: float, least_sleep: float = 0) -> None:
        self._burst_seconds = burst_seconds
        self._least_sleep = least_sleep
        self._next = float("-inf")

    async def turn(self, per_second: float) -> None:
        now = asyncio.get_running_loop().time()
        at = max(self._next, now - self._burst_seconds)
        self._next = at + 1 / per_second
        if at > now:
            await asyncio.sleep(max(at - now, self._least_sleep))
