"""How much work one step may do, and what share of the time goes to roots that keep failing. Amounts are in ticks."""

import math
from dataclasses import dataclass

from py_scheduler.engine.work import TICKS_PER_SECOND

# While other roots are ready too, they get so many ticks for each that a piece of long work gets.
OTHERS_TICKS = 4


@dataclass(frozen=True)
class Pace:
    step: float = 15_000  # for news, for attempts that decide nothing new, and for a slice of a long attempt
    attempt: float = 50_000  # an attempt that needs more starts again in the slow lane
    head_start: float = 250_000  # how long other roots wait for an attempt in the slow lane

    # Shares of the time for attempts that fail again. Each may be saved up to a burst.
    retry_share: float = 0.03  # once for the roots that are likely to fit now, and once for the others
    retry_burst: float = 150_000
    refresh_share: float = 0.001  # for attempts that only bring a message up to date
    refresh_burst: float = 20_000
    slow_share: float = 0.04
    slow_burst: float = 1_000_000

    # A root that has failed rests for so many times as long as its attempt took, apart from the first `free` ticks.
    rest_factor: float = 4.0
    free: float = 20_000
    longest_rest: float = 300.0  # seconds

    def rest(self, ticks: float) -> float:
        return min(self.longest_rest, max(0.0, ticks - self.free) * self.rest_factor / TICKS_PER_SECOND)


LIVE = Pace()
# With no cluster behind the engine nobody is held up, so each root is planned to the end, strictly in its turn.
OFFLINE = Pace(step=math.inf, attempt=math.inf, retry_burst=math.inf, refresh_burst=math.inf, longest_rest=2.0)


class Turns:
    """Says when long work, which is done a slice at a time, goes before the roots that are ready."""

    def __init__(self, pace: Pace) -> None:
        self._slice = pace.step
        self._owed = 0.0

    @property
    def due(self) -> bool:
        return self._owed >= self._slice

    def others_spent(self, ticks: float) -> None:
        self._owed += ticks / OTHERS_TICKS

    def taken(self) -> None:
        self._owed = 0.0


class Ration:
    """Ticks that accrue at a share of the passing time. Work may begin while it is not in debt."""

    def __init__(self, share: float, burst: float) -> None:
        self._rate = share * TICKS_PER_SECOND
        self._burst = burst
        self.clear_at = -math.inf  # when the debt is paid off

    def charge(self, ticks: float, now: float) -> None:
        self.clear_at = max(self.clear_at, now - self._burst / self._rate) + ticks / self._rate

    def refund(self, ticks: float) -> None:
        self.clear_at -= ticks / self._rate
