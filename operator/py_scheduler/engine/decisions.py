"""What the engine decides. Whoever drives it carries a decision out, and reports back where the decision says so."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search.shortfall import Shortfall
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

_WORD = re.compile(r"[^\W\d]+")
_ABOUT_NODES = re.compile(r"0/\d+ nodes")


class Reason(StrEnum):
    """Why a root waits. These appear in the `Scheduled` condition of groups."""

    UNSCHEDULABLE = "Unschedulable"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    MISSING_OBJECT = "MissingObject"
    INVALID = "Invalid"
    UNSUPPORTED = "Unsupported"
    SEARCH_GAVE_UP = "SearchGaveUp"
    PREEMPTING = "Preempting"
    BIND_REFUSED = "BindRefused"
    ERROR = "SchedulerError"


class Cause(StrEnum):
    """Why a pod is evicted: the reason of its `DisruptionTarget` condition."""

    PREEMPTION = "PreemptionByScheduler"
    ROLLBACK = "RollbackByScheduler"


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    message: str
    shortfall: Shortfall | None = field(default=None, compare=False)
    error: Exception | None = field(default=None, compare=False)


def gist(message: str) -> frozenset[str] | str:
    """A pod is told again only when this changes. Counts of nodes change all the time, so they are left out."""
    return frozenset(_WORD.findall(message)) if _ABOUT_NODES.search(message) else message


@dataclass(frozen=True)
class Wait:
    root: Ref
    pods: list[Pod]
    verdict: Verdict
    repeated: bool = False  # the root was already waiting for much the same reason


@dataclass(frozen=True)
class Bind:
    """The pods already count as bound. The root is not planned again until `Scheduler.bind_finished` is called.

    Each stage satisfies a group, and is of use only whole and after the stages before it. Surplus comes last.
    """

    root: Ref
    stages: list[list[Placement]]
    surplus: list[Placement]
    since: float  # when the oldest of the pods was created

    @property
    def placements(self) -> list[Placement]:
        return [placement for stage in (*self.stages, self.surplus) for placement in stage]


@dataclass(frozen=True)
class Question:
    pod: Pod
    possible: list[str]  # the nodes that the pod could use, if need be after evictions
    feasible: frozenset[str]  # those of them that it could use now


@dataclass(frozen=True)
class Consult:
    """Extenders must be asked first. The root is not planned again until `Scheduler.advise` is called."""

    root: Ref
    questions: list[Question]


@dataclass(frozen=True)
class Evict:
    """Nominate first, then evict. The victims count as terminating, unless `Scheduler.eviction_refused` is called."""

    root: Ref
    nominations: list[Placement]
    victims: list[Pod]
    cause: Cause
    message: str  # for the victims


Decision = Wait | Bind | Consult | Evict
