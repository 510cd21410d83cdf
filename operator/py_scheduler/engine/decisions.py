"""What the engine decides. Whoever drives it carries a decision out, and reports back where the decision says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model import keys
from py_scheduler.model.evictions import Cause, EvictionMark
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

__all__ = ["Bind", "Cause", "Consult", "Decision", "Evict", "Question", "Reason", "Verdict", "Wait"]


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
        return [*chain(*self.stages), *self.surplus]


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
    room_for: str = ""  # see `EvictionMark`
    moves: Sequence[Placement] = ()  # with `Cause.MOVE`: each victim on the node that is held for its replacement

    def annotations(self, time: str, *, suspends: bool = False) -> dict[str, str]:
        """For a victim whose `DisruptionTarget` condition gets this time."""
        return {keys.EVICTED: str(EvictionMark(self.cause, time, self.room_for, suspends))}


Decision = Wait | Bind | Consult | Evict
