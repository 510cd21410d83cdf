"""Warns of a `recover-after` that has no effect, which would otherwise show only once the gang is stuck."""

from collections.abc import Iterator

from py_scheduler.engine.derived.wanted import Note, Source
from py_scheduler.engine.verdicts.wording import not_seconds
from py_scheduler.model import keys
from py_scheduler.model.foreign.groups import ForeignGroup
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Object
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import number
from py_scheduler.model.workloads import Workload

IGNORED = "RecoverAfterIgnored"


def recovery_notes(source: Source, found: Object | None, member: Pod | None) -> Iterator[Note]:
    """Takes the source's own object, and any of its pods."""
    if not isinstance(found, Job | JobSet | LeaderWorkerSet | Controller | Workload | ForeignGroup):
        return
    if found.recover_after is not None:
        if number(found.recover_after) is None:
            yield Note(IGNORED, f"{not_seconds(found.recover_after)}. The gang will not be restarted.", warning=True)
    elif member is not None and member.value(keys.RECOVER_AFTER):
        yield Note(IGNORED, f"{keys.RECOVER_AFTER} has no effect on a pod template. Put it on {source}.", warning=True)
