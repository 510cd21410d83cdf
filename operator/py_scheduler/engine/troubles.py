"""What went wrong for a root before, which shapes its next attempts."""

from dataclasses import dataclass, field

from py_scheduler.engine.decisions import Verdict
from py_scheduler.model.settings import Settings


@dataclass
class Trouble:
    gave_up: int = 0  # searches that ran out of steps
    gave_up_verdict: Verdict | None = None

    failures: int = 0  # refused binds and errors
    retry_at: float = 0.0
    message: str = ""
    refused_pods: set[str] = field(default_factory=set)
    refused_nodes: set[str] = field(default_factory=set)

    vain_evictions: int = 0  # rounds that evicted foreign pods, or that the server refused
    evict_after: float = 0.0
    unevictable: set[str] = field(default_factory=set)
    eviction_refused: str = ""

    lapses: int = 0
    reserve_after: float = 0.0

    def failed(self, settings: Settings, now: float) -> float:
        """Returns when to try again."""
        self.retry_at = now + doubled(settings.initial_backoff_seconds, self.failures, settings.max_backoff_seconds)
        self.failures += 1
        return self.retry_at


def doubled(first: float, times: int, most: float) -> float:
    return min(most, first * 2.0 ** min(times, 40))
