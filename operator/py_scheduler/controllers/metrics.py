"""Prometheus metrics. Those that mean what kube-scheduler's do have its names."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.side_loop import Relay

SECONDS = tuple(0.001 * 2**power for power in range(15))
WAITS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600)
RESULTS = ("scheduled", "unschedulable", "error")

# A scrape waits this long for the main loop, and then gives the values that were read last.
READ_SECONDS = 3.0

Value = float | Mapping[str, float] | Mapping[tuple[str, ...], float]
Labels = tuple[str, ...]
Reading = Callable[[], Value | Awaitable[Value]]


class Metrics(Collector):
    """Create it on the main loop, where the readings are then taken. Scrape it on the side loop."""

    def __init__(self) -> None:
        self._families: Relay[list[Metric]] = Relay(self._read, [])
        self._failures = Failures()
        self.registry = registry = CollectorRegistry()
        self._readings: list[tuple[type[GaugeMetricFamily | CounterMetricFamily], str, str, Labels, Reading]] = []
        ProcessCollector(registry=registry)
        registry.register(self)
        self.attempts = Counter(
            "scheduler_schedule_attempts_total",
            "Attempts to schedule pods, by result.",
            ["result", "profile"],
            registry=registry,
        )
        self.planning = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time taken to decide about one root.",
            buckets=SECONDS,
            registry=registry,
        )
        self.preemptions = Counter("scheduler_preemption_attempts_total", "Preemptions begun.", registry=registry)
        self.victims = Histogram(
            "scheduler_preemption_victims",
            "Pods evicted by one preemption.",
            buckets=[2**power for power in range(11)],
            registry=registry,
        )
        self.gang_wait = Histogram(
            "py_scheduler_gang_wait_seconds",
            "Time from the creation of a gang's oldest pending pod until the gang was bound.",
            buckets=WAITS,
            registry=registry,
        )
        self.rollbacks = Counter("py_scheduler_rollbacks_total", "Short plans rolled back.", registry=registry)
        self.moves = Counter("py_scheduler_moves_total", "Pods that were to move for another root.", registry=registry)
        self.reclaimed = Counter(
            "py_scheduler_queue_reclaimed_pods_total",
            "Pods evicted for another FairQueue, by the queue that lost them.",
            ["queue"],
            registry=registry,
        )
        self.gave_up = Counter(
            "py_scheduler_search_gave_up_total", "Searches that ran out of steps.", registry=registry
        )

    def gauge(self, name: str, text: str, reading: Reading, *labels: str) -> None:
        """A value that is read at each scrape. With `labels`, the reading maps their values to numbers."""
        self._readings.append((GaugeMetricFamily, name, text, labels, reading))

    def counter(self, name: str, text: str, reading: Reading, *labels: str) -> None:
        self._readings.append((CounterMetricFamily, name, text, labels, reading))

    async def scrape(self) -> bytes:
        await self._families.refresh(READ_SECONDS)
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        return iter(self._families.latest)

    async def _read(self) -> list[Metric]:
        """A reading that fails is left out."""
        families: list[Metric] = []
        for family_of, name, text, labels, reading in self._readings:
            try:
                found = reading()
                value = await found if inspect.isawaitable(found) else found
            except Exception as error:
                self._failures.log(error, metric=name)
                continue
            families.append(family := family_of(name, text, labels=labels))
            if isinstance(value, Mapping):
                for key, number in value.items():
                    family.add_metric([key] if isinstance(key, str) else key, number)
            else:
                family.add_metric([], value)
        return families
