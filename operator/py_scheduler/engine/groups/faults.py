"""What is wrong with one group of a tree, and what it waits for. The first of these speaks for the whole tree."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from enum import IntEnum, auto
from heapq import nsmallest

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.model.context import PriorityClass
from py_scheduler.model.groups import MOST_LEVELS, Group
from py_scheduler.model.meta import Ref

MOST_CHILDREN = 10_000


class Rank(IntEnum):
    """The order in which faults, and then things that are missing, are reported."""

    STRUCTURE = auto()
    MEMBERS = auto()
    PRIORITY = auto()
    STALE_LEAF = auto()
    FORMER_LEADER = auto()
    PARENT = auto()
    PRIORITY_CLASS = auto()


Fault = tuple[Rank, str]


class Faults:
    """At most one for each group. They are kept in order of rank, then of level, then of age."""

    def __init__(self) -> None:
        self._of: dict[Subtree, tuple[Rank, int, object, str]] = {}
        self._sorted: list[tuple[Rank, int, object, str]] = []

    @property
    def first(self) -> str | None:
        return self._sorted[0][-1] if self._sorted else None

    def set(self, subtree: Subtree, fault: Fault | None) -> None:
        if old := self._of.pop(subtree, None):
            del self._sorted[bisect_left(self._sorted, old)]
        if fault:
            self._of[subtree] = new = (fault[0], subtree.level, subtree.order, fault[1])
            insort(self._sorted, new)


def faults(subtree: Subtree, scheduler_names: frozenset[str], lookup: Lookup) -> Iterator[Fault]:
    group, name = subtree.group, subtree.group.ref.name
    if subtree.level > MOST_LEVELS:
        yield Rank.STRUCTURE, f"{name} is at level {subtree.level}; a tree has at most {MOST_LEVELS} levels."
    if len(subtree.children) > MOST_CHILDREN:
        yield Rank.STRUCTURE, f"{name} has more than {MOST_CHILDREN} children."
    if group.problem:
        yield Rank.STRUCTURE, f"{name} can't be read: {group.problem}."
    unbound = sorted(subtree.members.unbound)
    for scheduler, _ in unbound:
        if scheduler not in scheduler_names:
            ours = min(scheduler_names)
            yield Rank.MEMBERS, f"{name} has an unbound pod with schedulerName {scheduler}; recreate it with {ours}."
    if len(subtree.domains) > 1:
        first, second = nsmallest(2, subtree.domains)
        yield Rank.MEMBERS, f"{name} requires one {group.topology}, but its pods run in {first} and {second}."
    for above in (*subtree.ancestors, subtree) if unbound else ():
        named = priority_class(above.group, lookup)
        for wanted in (above.group.priority, named.value if named else None):
            for _, priority in unbound:
                if wanted not in (None, priority):
                    text = f"{above.group.ref.name} has priority {wanted}, but an unbound pod of {name} has priority"
                    yield Rank.PRIORITY, f"{text} {priority}; give them the same priorityClassName."
        if above.group.gang:  # the priorities of the groups within a gang have no effect
            break


def missing_priority_class(subtree: Subtree, lookup: Lookup) -> Fault | None:
    group = subtree.group
    if group.priority_class and subtree.gang in (None, subtree) and priority_class(group, lookup) is None:
        text = f"PriorityClass {group.priority_class}, which {group.ref.name} names, doesn't exist."
        return Rank.PRIORITY_CLASS, text
    return None


def priority_class(group: Group, lookup: Lookup) -> PriorityClass | None:
    found = lookup(Ref("PriorityClass", "", group.priority_class)) if group.priority_class else None
    return found if isinstance(found, PriorityClass) else None
