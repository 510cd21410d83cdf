"""How many binds may be in flight.

Enough to cover the way to the server and back `HEADROOM` times, and `AT_THE_SERVER` more to keep it busy. Any more
would only queue there, ahead of other clients and of our own urgent plans. The quickest recent answer tells how long
the way is.

A 429 halves a ceiling on that number, which then recovers over some seconds.
"""

import asyncio
import math
from collections import deque
from statistics import median

AT_THE_SERVER = 32
# The factor on those that cover the way. Answers from afar come in bursts, and the server would idle between two.
HEADROOM = 1.5
LEAST, MOST = 2, 512
RECOVERY = 1.25  # the factor by which the ceiling rises in a second
# After so long with nothing in flight, the way is measured anew. Under load every answer includes time in a queue.
IDLE_SECONDS = 10.0


class Window:
    """`enter` before each request, and `leave` after it. Requests go in the order in which they entered."""

    def __init__(self) -> None:
        self.limit = AT_THE_SERVER
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._latencies: list[float] = []  # of this round, which ends after `limit` answers
        self._fullest = 0  # the most that were in flight in this round
        self._quickest = math.inf
        self._left_at = -math.inf
        self._cut_at, self._cut_to = -math.inf, float(MOST)

    async def enter(self) -> float:
        """Returns the time, for `leave` and `throttled`."""
        loop = asyncio.get_running_loop()
        if not self._in_flight and loop.time() > self._left_at + IDLE_SECONDS:
            self._quickest, self._latencies = math.inf, []
        if self._in_flight < self.limit and not self._waiting:
            self._in_flight += 1
            return loop.time()
        self._waiting.append(turn := loop.create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its place had just been given
                self.leave(None)
            raise
        return loop.time()

    def leave(self, entered: float | None) -> None:
        """`entered` is None if the request failed, since a refusal's latency says little about a bind's."""
        self._left_at = now = asyncio.get_running_loop().time()
        self._fullest = max(self._fullest, self._in_flight)
        self._in_flight -= 1
        if entered is not None and entered > self._cut_at:
            self._latencies.append(max(now - entered, 1e-6))
            if len(self._latencies) >= self.limit:
                self._end_round(now)
        while self._waiting and self._in_flight < self.limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)

    def throttled(self, entered: float) -> None:
        """Takes a 429. All the requests that were in flight at one cut count as that one."""
        if entered > self._cut_at:
            self.limit = max(LEAST, self.limit // 2)
            self._cut_at, self._cut_to = asyncio.get_running_loop().time(), self.limit
            self._latencies = []

    def _end_round(self, now: float) -> None:
        self._quickest = min(self._quickest, *self._latencies)
        on_the_way = self.limit * self._quickest / median(self._latencies)
        ceiling = self._cut_to * RECOVERY ** min(now - self._cut_at, 60)
        if 2 * self._fullest < self.limit:  # quick answers to a few don't show that there is room for more
            ceiling = min(ceiling, max(self.limit, AT_THE_SERVER))
        self.limit = int(min(HEADROOM * on_the_way + AT_THE_SERVER, ceiling, MOST))
        self._latencies, self._fullest = [], 0
