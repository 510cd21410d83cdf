"""What a verdict is made of: one reason, one finding, and the notes that remedies add. `wording` puts them in words."""

from dataclasses import dataclass
from enum import StrEnum

from py_scheduler.engine.search.shortfall import Shortfall
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.meta import Ref


class Reason(StrEnum):
    """Why a root waits. These appear in the `Scheduled` condition of groups."""

    UNSCHEDULABLE = "Unschedulable"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    MISSING_OBJECT = "MissingObject"
    INVALID = "Invalid"
    UNSUPPORTED = "Unsupported"
    QUOTA_EXCEEDED = "QuotaExceeded"
    SEARCH_GAVE_UP = "SearchGaveUp"
    PREEMPTING = "Preempting"
    BIND_REFUSED = "BindRefused"
    ERROR = "SchedulerError"


@dataclass(frozen=True)
class Queued:
    """The root has not had its turn yet."""


@dataclass(frozen=True)
class BadObject:
    """An object is missing, invalid or unsupported. The check that found it says which, and what to write instead."""

    text: str


@dataclass(frozen=True)
class LacksMembers:
    shortfall: Shortfall


@dataclass(frozen=True)
class DoesNotFit:
    shortfall: Shortfall


@dataclass(frozen=True)
class SearchGaveUp:
    root: Ref
    shortfall: Shortfall  # of a quick pass, which may itself have placed everything


@dataclass(frozen=True)
class SurplusWaits:
    root: Ref
    shortfalls: tuple[Shortfall, ...]


@dataclass(frozen=True)
class OverHeadroom:
    root: Ref
    resource: str
    wanted: int
    headroom: int
    queue: str = ""
    model: str = ""


@dataclass(frozen=True)
class AwaitsVictims:
    root: Ref
    victims: int
    moving: bool = False  # they are being moved, and not preempted


@dataclass(frozen=True)
class AwaitsBinds:
    """Pods are in the way that the root may evict, but only once they are bound."""

    root: Ref
    pods: tuple[Ref, ...]


@dataclass(frozen=True)
class BindRefused:
    pod: str
    node: str
    answer: str  # the server's


@dataclass(frozen=True)
class PlanningFailed:
    root: Ref
    error: Exception


Finding = (
    Queued
    | BadObject
    | LacksMembers
    | DoesNotFit
    | SearchGaveUp
    | SurplusWaits
    | OverHeadroom
    | AwaitsVictims
    | AwaitsBinds
    | BindRefused
    | PlanningFailed
)


@dataclass(frozen=True)
class PreemptionPaused:
    refusal: str  # the server's answer; empty if others took the room that earlier evictions freed
    namespaces: frozenset[str] = frozenset()  # whose objects the answer may name


@dataclass(frozen=True)
class ForeignPodsInTheWay:
    """Preemption would make room if it could evict other schedulers' pods."""


@dataclass(frozen=True)
class PreemptionIsNoUse:
    """There are pods of lower priority, but the root would not fit without them either."""


@dataclass(frozen=True)
class RemedyGaveUp:
    sought: str


@dataclass(frozen=True)
class BeyondShare:
    """With the root, its queue would use more than it is entitled to."""

    queue: str
    key: Key
    used: int
    entitled: int
    wanted: int


@dataclass(frozen=True)
class BorrowersTooYoung:
    queue: str
    settling: bool = False  # some are old enough, but the queues have only just changed


@dataclass(frozen=True)
class NothingToReclaim:
    queue: str
    overcommitted: bool


AboutShare = BeyondShare | BorrowersTooYoung | NothingToReclaim


@dataclass(frozen=True)
class MoveRefused:
    answer: str  # the server's
    namespaces: frozenset[str] = frozenset()  # whose objects the answer may name


@dataclass(frozen=True)
class Reserving:
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class ReservingQuota:
    """The root collects what comes free under its limits."""


@dataclass(frozen=True)
class QuotaReservedFor:
    other: Ref


@dataclass(frozen=True)
class ReservationTooCostly:
    """The root has not waited long enough for the time that its room would be idle."""


@dataclass(frozen=True)
class ReservationLapsed:
    """The root had a reservation, and pauses before the next."""


@dataclass(frozen=True)
class RoomHeldFor:
    other: Ref


@dataclass(frozen=True)
class PlanLeftShort:
    bound: int
    obstacle: str | None  # why it can't be rolled back


@dataclass(frozen=True)
class LaterMembers:
    """The plan had to place these too."""

    pods: int
    guessed: bool  # they stand for `minResources`


@dataclass(frozen=True)
class RecoveryIsOff:
    owner: str  # what to annotate


@dataclass(frozen=True)
class RecoveryIsDue:
    seconds: int  # after the loss


@dataclass(frozen=True)
class NoRecovery:
    obstacle: str


Recovery = RecoveryIsOff | RecoveryIsDue | NoRecovery

Note = (
    PreemptionPaused
    | ForeignPodsInTheWay
    | PreemptionIsNoUse
    | RemedyGaveUp
    | AboutShare
    | MoveRefused
    | Reserving
    | ReservingQuota
    | QuotaReservedFor
    | ReservationTooCostly
    | ReservationLapsed
    | RoomHeldFor
    | PlanLeftShort
    | LaterMembers
    | Recovery
)
