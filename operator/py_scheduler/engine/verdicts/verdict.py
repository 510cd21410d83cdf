"""Why a root waits."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from string import digits
from typing import TypeVar

from py_scheduler.engine.search.shortfall import Shortfall
from py_scheduler.engine.verdicts import facts, wording
from py_scheduler.engine.verdicts.facts import Finding, Note, Reason

NoteT = TypeVar("NoteT", bound=Note)

_NO_DIGITS = str.maketrans("", "", digits)


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    finding: Finding
    notes: tuple[Note, ...] = ()

    @cached_property
    def message(self) -> str:
        return " ".join([wording.finding(self.finding), *map(wording.note, self.notes)])

    def message_in(self, namespace: str) -> str:
        """For those who may read only this namespace: it names nothing in any other."""
        finding = self.finding
        if isinstance(finding, facts.AwaitsBinds):
            finding = replace(finding, pods=tuple(pod for pod in finding.pods if pod.namespace == namespace))
        elif not self.notes:
            return self.message
        return " ".join([wording.finding(finding), *(wording.note(note, namespace) for note in self.notes)])

    @property
    def shortfalls(self) -> tuple[Shortfall, ...]:
        match self.finding:
            case facts.LacksMembers(short) | facts.DoesNotFit(short) | facts.SearchGaveUp(_, short):
                return (short,)
            case facts.SurplusWaits(_, shortfalls):
                return shortfalls
        return ()

    @property
    def error(self) -> Exception | None:
        return self.finding.error if isinstance(self.finding, facts.PlanningFailed) else None

    def note(self, kind: type[NoteT]) -> NoteT | None:
        return next((note for note in self.notes if isinstance(note, kind)), None)

    @cached_property
    def gist(self) -> Hashable:
        """Equal for verdicts that say much the same. A pod is told again only when this changes.

        On a busy cluster the counts of nodes change all the time, and so does which of several numbered siblings is
        named. Both are left out.
        """
        if isinstance(over := self.finding, facts.OverHeadroom):
            return over.queue, over.resource, over.model, tuple(map(_gist_of_note, self.notes))
        levels = [level for short in self.shortfalls for level in short.walk()]
        if not any(level.refused for level in levels):
            return self.message
        return self.reason, frozenset(map(_gist_of_level, levels)), tuple(map(_gist_of_note, self.notes))


def _gist_of_level(level: Shortfall) -> Hashable:
    group = "" if level.ref.kind == "Pod" else level.ref.name.translate(_NO_DIGITS)
    domain = level.domain and level.domain.translate(_NO_DIGITS)
    return group, level.topology, domain, level.pinned, frozenset(level.refused.reasons if level.refused else ())


def _gist_of_note(note: Note) -> Hashable:
    match note:
        case facts.BeyondShare(queue, key):
            return facts.BeyondShare, queue, key
        case facts.Reserving():
            return facts.Reserving
        case facts.QuotaReservedFor(other):
            return facts.QuotaReservedFor, other.path.translate(_NO_DIGITS)
        case facts.RoomHeldFor(other):
            return facts.RoomHeldFor, other.path.translate(_NO_DIGITS)
    return note
