"""What happens to a running gang, for the log and for an event on its owner."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.vacancies.owners import owner_of
from py_scheduler.model.groups import Group
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Owner, Ref
from py_scheduler.model.pods import Pod

NAMED_PODS = 3


class Happening(StrEnum):
    """The reason of the event."""

    LOST = "MemberLost"
    UNREACHABLE = "MemberUnreachable"
    MENDED = "GangMended"
    RESTARTED = "GangRestarted"
    STUCK = "GangStuck"


class Incident(NamedTuple):
    what: Happening
    group: Ref
    about: Owner  # in the group's namespace
    message: str


def about(group: Group, member: Pod | None, lookup: Lookup) -> Owner:
    """The object that a user would look at: the pods' owner, and for bare pods the group."""
    owner = owner_of(member, lookup) if member else None
    if owner is None and (direct := (member and member.owner) or (group.owner if group.derived else None)):
        return direct
    found = owner or group
    kind = KINDS[found.ref.kind]
    return Owner(f"{kind.group}/{kind.versions[0]}", kind.kind, found.ref.name, found.uid)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED_PODS} more" if names[NAMED_PODS:] else ""
    return ", ".join(names[:NAMED_PODS]) + more
