"""What is remembered of one gang's missing members.

A home outlasts the gang's groups, since a JobSet that restarts, or a LeaderWorkerSet that is updated, gets new ones.
It stands for a JobSet, for one group of a LeaderWorkerSet, for any other owner that groups are derived from, or else
for the highest gang above a leaf.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine.derived.leaderworkersets import group_index
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.vacancies.stages import Part
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.model import leaderworkersets
from py_scheduler.model.groups import RestartStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

SUFFIX = ".vacancies"


@dataclass(eq=False)
class Home:
    ref: Ref  # it queues under this name, to find room
    group: Ref  # the highest of its groups, in the tree that had pods bound last
    leaves: set[Ref] = field(default_factory=set)  # of any of its trees
    vacancies: dict[Ref, list[Vacancy]] = field(default_factory=dict)  # by leaf; also those whose time is over
    held: list[Vacancy] = field(default_factory=list)  # those that room should be held for
    open: list[Vacancy] = field(default_factory=list)  # of those, the ones that no pending pod holds room for
    counted_at: float = 0.0
    since: float = math.inf  # when it began to have vacancies
    evicted: bool = False  # by us, and not to recover it
    recovering: bool = False  # we have evicted it to restart it, and it is not whole again yet
    restarts: RestartStatus | None = None
    started: float = math.inf  # when its first pod was bound, for `minResources`
    parts: dict[Ref, Part] = field(default_factory=dict)  # a cache
    parts_key: object = None
    outlook: object = None  # all of it that the plans for its pods read
    told: set[str] = field(default_factory=set)  # the incidents that were reported since it was last whole
    untold: str = ""  # the first pods that it lost, in words

    def lost(self) -> Iterator[Vacancy]:
        return (vacancy for some in self.vacancies.values() for vacancy in some if vacancy.lost)

    @property
    def bereft(self) -> bool:
        """Whether it has lost members other than by our doing, which have not been replaced."""
        return not self.evicted and any(self.lost())

    @property
    def age(self) -> float:
        """A gang that we restarted queues as if it had been created then."""
        return self.restarts.age.timestamp() if self.restarts and self.restarts.age else math.inf


def whole_of(subtree: Subtree) -> Subtree | None:
    """The highest group of the home that a group is in. None if it is in no gang, and derived from no owner."""
    top = subtree.ancestors[0] if subtree.ancestors else subtree
    return top if top.group.made_for else subtree.gang


def home_ref(whole: Subtree) -> Ref:
    group = whole.group
    if (owner := group.made_for) is None:
        return group.ref._replace(kind=group.ref.kind + SUFFIX)
    name = owner.name
    if owner.kind == leaderworkersets.KIND:
        name += f"-{group_index(group)}"
    return Ref(owner.kind + SUFFIX, group.ref.namespace, name)


class Move(NamedTuple):
    """A pod has begun or ceased to be a bound member of its leaf."""

    pod: Pod
    arrived: bool
    evicted: bool = False


class Homes:
    """Only gangs that have vacancies, or may come to have them without a loss, have a home."""

    def __init__(self) -> None:
        self.by_ref: dict[Ref, Home] = {}
        self.following = False  # somebody takes what the next two collect
        self.moves: dict[Ref, list[Move]] = {}  # by leaf
        self.objects: set[Ref] = set()  # that have changed
        self.reheld: set[Ref] = set()  # homes with a root whose own hold has changed
        self.silent_nodes: set[str] = set()  # whose kubelet doesn't answer

    def of(self, subtree: Subtree | None) -> Home | None:
        whole = whole_of(subtree) if subtree and self.by_ref else None
        return self.by_ref.get(home_ref(whole)) if whole else None

    def note(self, leaf: Ref, move: Move) -> None:
        if self.following and (self.by_ref or self.moves or not move.arrived):
            self.moves.setdefault(leaf, []).append(move)
