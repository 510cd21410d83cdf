"""What went wrong for a root before, which shapes its next attempts. Nothing here is changed in place."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.verdicts.facts import BindRefused
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.backoff import backoff
from py_scheduler.model.settings import Settings

T = TypeVar("T")

LONGEST_EVICTION_PAUSE = 1800.0
PAUSE_AFTER_REFUSED_EVICTION = 1.0


@dataclass(frozen=True)
class Records:
    """At most one record of each type. A record is a frozen dataclass whose defaults mean "nothing has happened"."""

    _records: tuple[object, ...] = ()

    def get(self, kind: type[T]) -> T:
        return next((record for record in self._records if isinstance(record, kind)), None) or kind()

    def having(self, record: object) -> "Records":
        others = tuple(other for other in self._records if type(other) is not type(record))
        return Records(others if record == type(record)() else (*others, record))


@dataclass(frozen=True)
class SearchRetry:
    gave_up: int = 0  # searches that ran out of steps
    verdict: Verdict | None = None  # on the last search, if that one did


@dataclass(frozen=True)
class BindRetry:
    failures: int = 0  # refused binds and errors
    after: float = 0.0
    refusal: BindRefused | None = None
    pods: frozenset[str] = frozenset()  # the UIDs of those that were refused; plans leave them out until `after`
    nodes: frozenset[str] = frozenset()  # where binds were refused

    def backing_off(self, now: float) -> bool:
        return bool(self.pods) and now < self.after

    def failed(self, settings: Settings, now: float) -> "BindRetry":
        pause = backoff(self.failures + 1, settings.initial_backoff_seconds, settings.max_backoff_seconds)
        return replace(self, failures=self.failures + 1, after=now + pause)

    def refused(self, plan: Bind, answers: Mapping[str, str], settings: Settings, now: float) -> "BindRetry":
        """`answers` is the server's, by the UID of each pod that it refused."""
        refused = [placement for placement in plan.placements if placement.pod.uid in answers]
        pod, node, _ = refused[0]
        return replace(
            self.failed(settings, now),
            refusal=BindRefused(pod.name, node, answers[pod.uid]),
            pods=frozenset(answers).union(self.pods if now < self.after else ()),
            nodes=self.nodes.union(placement.node for placement in refused),
        )


@dataclass(frozen=True)
class EvictionRetry:
    """Every remedy that evicts waits for it."""

    pauses: int = 0
    after: float = 0.0
    refusal: str = ""  # the server's answer to the last eviction
    namespaces: frozenset[str] = frozenset()  # of that eviction's victims, whom the answer may name
    protected: frozenset[str] = frozenset()  # the UIDs of the pods that the server would not let go

    def paused(self, first_pause: float, now: float) -> "EvictionRetry":
        after = now + backoff(self.pauses + 1, first_pause, LONGEST_EVICTION_PAUSE)
        return replace(self, pauses=self.pauses + 1, after=after)

    def refused(
        self, protected: Collection[str], answer: str, namespaces: frozenset[str], now: float
    ) -> "EvictionRetry":
        paused = self.paused(PAUSE_AFTER_REFUSED_EVICTION, now)
        return replace(paused, refusal=answer, namespaces=namespaces, protected=self.protected.union(protected))


@dataclass(frozen=True)
class RetryState:
    """It is forgotten once the root is bound."""

    search: SearchRetry = SearchRetry()
    bind: BindRetry = BindRetry()
    eviction: EvictionRetry = EvictionRetry()
    remedies: Records = Records()  # what each remedy keeps for itself


NO_RETRIES = RetryState()
