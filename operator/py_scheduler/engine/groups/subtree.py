"""A group in its tree. It keeps sums over all that is below it, so a change to a leaf touches only its ancestors."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from py_scheduler.engine.groups.finished import NO_CREDIT
from py_scheduler.engine.groups.members import Members, tally
from py_scheduler.engine.groups.successes import Successes
from py_scheduler.model.groups import MOST_LEVELS, Group
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod

_NUMBER = re.compile(r"\d+")


class Share(NamedTuple):
    """What one leaf adds to the sums of itself and its ancestors."""

    pending: int = 0
    bound: int = 0
    active: bool = False
    nodes: frozenset[str] = frozenset()
    labels: frozenset[tuple[str, str]] = frozenset()  # of those nodes, for the keys that any of the groups requires


NO_SHARE = Share()


class Subtree:
    """A group with all that is below it. The sums are those of the latest `Tree.count`."""

    def __init__(self, group: Group, members: Members, parent: "Subtree | None") -> None:
        self.group = group
        self.members = members
        self.parent = parent
        self.ancestors: tuple[Subtree, ...] = (*parent.ancestors, parent) if parent else ()  # from the top down
        self.level = len(self.ancestors) + 1
        self.order = group.created, natural(group.ref.name), group.ref  # among its siblings
        self.children: list[Subtree] = []
        self.successes: Successes | None = None  # a leaf's, brought up to date with its pods and Jobs
        self.credit = NO_CREDIT  # the finished work that counts toward a leaf's minimum
        self.elsewhere = 0  # pods that count for a leaf without being in it; see `RolloutIndex`
        self.needless = False  # see `Blueprint.needless`
        self.counted = 0  # toward the minimum: a leaf's pods, or a composite's satisfied children
        self.pending_pods = 0
        self.bound_pods = 0
        self.active_leaves = 0  # those with a pending, gated or bound pod
        self._leaves_by_node: Counter[str] | None = None if group.leaf else Counter()
        self._leaves_by_domain: Counter[str] | None = Counter() if group.topology else None
        self._share = NO_SHARE
        self._counts_for_parent = False

    def walk(self) -> Iterator["Subtree"]:
        stack = [self]
        while stack:
            subtree = stack.pop()
            yield subtree
            stack += reversed(subtree.children)

    @property
    def gang(self) -> "Subtree | None":
        """The highest gang that it is, or is in."""
        for above in self.ancestors:
            if above.group.gang:
                return above
        return self if self.group.gang else None

    @property
    def minimum(self) -> int:
        return 0 if self.needless else self.group.minimum

    @property
    def satisfied(self) -> bool:
        return self.counted >= self.minimum

    @property
    def nodes(self) -> Collection[str]:
        """Where the live members of the whole subtree are."""
        return (self.members.nodes if self._leaves_by_node is None else self._leaves_by_node).keys()

    @property
    def domains(self) -> Collection[str]:
        """The values of the group's required label on those nodes."""
        return self._leaves_by_domain or ()

    def pending(self) -> Iterator[Pod]:
        return (pod for subtree in self.walk() for pod in subtree.members.pending.values())

    def bound(self) -> Iterator[Pod]:
        return (pod for subtree in self.walk() for pod in subtree.members.bound.values())

    # Only `Tree` calls the rest.

    def add_members(self, nodes: Mapping[str, Node]) -> None:
        """Brings a leaf's share of the sums up to date."""
        members = self.members
        keys = {part.group.topology for part in (*self.ancestors, self) if part.group.topology}
        labels = frozenset(
            (key, node.labels[key])
            for key in keys
            for node in map(nodes.get, members.nodes)
            if node and key in node.labels
        )
        used = frozenset(members.nodes) if self.parent else NO_SHARE.nodes
        self._set_share(Share(len(members.pending), len(members.bound), members.active, used, labels))

    def count_members(self) -> None:
        """Brings a leaf's `counted` up to date, and that of each ancestor that this changes."""
        self.counted = len(self.members.bound) + self.elsewhere + self.credit.counted
        self._count_for_parent(self.satisfied)

    def withdraw(self) -> None:
        """Takes the whole subtree out of its ancestors' sums."""
        for part in self.walk():
            part._set_share(NO_SHARE)
        self._count_for_parent(False)

    def _count_for_parent(self, counts: bool) -> None:
        part = self
        while (parent := part.parent) and parent.level < MOST_LEVELS and counts != part._counts_for_parent:
            part._counts_for_parent = counts
            parent.counted += 1 if counts else -1
            part, counts = parent, parent.satisfied

    def _set_share(self, new: Share) -> None:
        old, self._share = self._share, new
        if old == new:
            return
        nodes, labels = old.nodes ^ new.nodes, old.labels ^ new.labels
        for part in (*self.ancestors, self):
            part.pending_pods += new.pending - old.pending
            part.bound_pods += new.bound - old.bound
            part.active_leaves += new.active - old.active
            if part._leaves_by_node is not None:
                for node in nodes:
                    tally(part._leaves_by_node, node, 1 if node in new.nodes else -1)
            if part._leaves_by_domain is not None:
                for key, value in labels:
                    if key == part.group.topology:
                        tally(part._leaves_by_domain, value, 1 if (key, value) in new.labels else -1)


def natural(name: str) -> str:
    """Sorts worker-2 before worker-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name)
