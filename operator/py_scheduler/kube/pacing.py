"""Waiting between requests."""

import asyncio
import time

LONGEST_PAUSE = 2.0


async def pause(attempt: int) -> None:
    """After the given number of failed attempts."""
    await asyncio.sleep(min(LONGEST_PAUSE, 0.025 * 2 ** min(attempt, 10)))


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
