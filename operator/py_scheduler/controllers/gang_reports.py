"""Says what happens to running gangs: a line in the log, an event on the owner, and a count."""

from collections import Counter
from itertools import islice

import structlog

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.slices import SLICE, sliced
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.vacancies.incidents import Happening, Incident
from py_scheduler.kube.events import Recorder, subject_of
from py_scheduler.model.meta import Ref
from py_scheduler.model.text import plain

_LINES = {
    Happening.LOST: "member lost",
    Happening.UNREACHABLE: "member unreachable",
    Happening.MENDED: "gang mended",
    Happening.RESTARTED: "gang restarted",
    Happening.STUCK: "gang stuck",
}

log = structlog.get_logger()


class GangReports:
    def __init__(self, scheduler: Scheduler, recorder: Recorder) -> None:
        self._scheduler = scheduler
        self._recorder = recorder
        self._failures = Failures()
        self.counts = Counter(dict.fromkeys(map(str, Happening), 0))

    def report_some(self) -> bool:
        """Call it after each step. Returns whether more may be due."""
        chronicle = self._scheduler.chronicle
        if not chronicle:
            return False
        while chronicle.failures:
            group, error = chronicle.failures.popleft()
            self._failures.log(error, root=str(group))
        incidents = list(islice(chronicle.take(), SLICE))
        for incident in incidents:
            self._report(incident)
        return len(incidents) == SLICE

    async def vacancies(self) -> dict[str, int]:
        counts = {"held": 0, "unplaced": 0}
        async for homes in sliced(list(self._scheduler.world.homes.by_ref.values())):
            for vacancy in (vacancy for home in homes for vacancy in home.held):
                counts["held" if vacancy.node else "unplaced"] += 1
        return counts

    async def held_resources(self) -> dict[str, float]:
        """In cores for CPU, as Prometheus users expect."""
        held: Counter[str] = Counter()
        async for homes in sliced(list(self._scheduler.world.homes.by_ref.values())):
            for vacancy in (vacancy for home in homes for vacancy in home.held if vacancy.node):
                held.update(vacancy.pod.shape.requests)
        return {name: amount / 1000 if name == "cpu" else amount for name, amount in held.items()}

    def _report(self, incident: Incident) -> None:
        what, group, owner, message = incident
        self.counts[what] += 1
        named = Ref(owner.kind, group.namespace, owner.name)
        log.warning(_LINES[what], owner=str(named), root=str(group), message=message)
        subject = subject_of(owner, group.namespace)
        warning = what is not Happening.MENDED
        self._recorder.record(subject, reason=what.value, note=plain(message), action="Recovering", warning=warning)
