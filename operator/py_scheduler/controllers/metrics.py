"""Prometheus metrics. Those that mean what kube-scheduler's do have its names."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

SECONDS = tuple(0.001 * 2**power for power in range(15))
WAITS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600)
RESULTS = ("scheduled", "unschedulable", "error")

Reading = Callable[[], float | Mapping[str, float]]


class Metrics(Collector):
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._readings: list[tuple[type[GaugeMetricFamily | CounterMetricFamily], str, str, str | None, Reading]] = []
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
        self.gave_up = Counter(
            "py_scheduler_search_gave_up_total", "Searches that ran out of steps.", registry=registry
        )

    def gauge(self, name: str, text: str, reading: Reading, label: str | None = None) -> None:
        """A value that is read at each scrape. With `label`, the reading maps its values to numbers."""
        self._readings.append((GaugeMetricFamily, name, text, label, reading))

    def counter(self, name: str, text: str, reading: Reading, label: str | None = None) -> None:
        self._readings.append((CounterMetricFamily, name, text, label, reading))

    def collect(self) -> Iterator[Metric]:
        for family_of, name, text, label, reading in self._readings:
            family, value = family_of(name, text, labels=[label] if label else []), reading()
            if isinstance(value, Mapping):
                for key, number in value.items():
                    family.add_metric([key], number)
            else:
                family.add_metric([], value)
            yield family
