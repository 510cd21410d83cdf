"""What the eviction of a member costs its group, for all groups with running pods, as arrays by the group's number.

A pod's group here is the one that must go with it, or else its leaf. No figure may overstate the cost.
"""

from array import array
from collections import Counter
from collections.abc import Iterator

from py_scheduler.engine import work
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.nodes.arrays import PLENTY
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref


def eviction_unit(leaf: Subtree) -> Subtree | None:
    """The group whose pods must all go if one of the leaf's does."""
    return next((subtree for subtree in (*leaf.ancestors, leaf) if subtree.group.disrupt_all), None)


def surplus(leaf: Subtree) -> int | None:
    """How many pods a leaf can lose before a gang breaks. None if no gang can break through it."""
    if leaf.satisfied and any(subtree.group.gang for subtree in (*leaf.ancestors, leaf)):
        return leaf.counted - leaf.minimum
    return None


def subtree_of(ref: Ref, world: World) -> Subtree | None:
    tree = world.trees.of(ref)
    return tree.subtrees.get(ref) if tree else None


class GroupStakes:
    """Number 0 stands for no group."""

    def __init__(self) -> None:
        self.numbers: dict[Ref, int] = {}
        self.left = array("d", [PLENTY])  # the units that it can lose before a gang breaks
        self.size = array("d", [0])  # its pods, if they can only go together
        self.budget = array("q", [0])  # the number of the budget that covers most of its pods
        self.covered = array("d", [0])  # how many those are
        self._refs: dict[int, Ref] = {}
        self._of_leaf: dict[Ref, int] = {}
        self._budgets: dict[int, Counter[int]] = {}
        self._stale: dict[int, None] = {}
        self._with_finished_work: dict[int, None] = {}  # these are read again each time

    @property
    def backlog(self) -> int:
        return len(self._stale)

    def number(self, leaf: Ref, world: World) -> int:
        """Of the group of a leaf's pods."""
        if leaf not in self._of_leaf:
            self._of_leaf[leaf] = self._look_up(leaf, world)
        return self._of_leaf[leaf]

    def known_number(self, leaf: Ref | None) -> int | None:
        return self._of_leaf.get(leaf) if leaf else 0

    def count(self, number: int, budget: int, change: int) -> None:
        """A member came or left, which is under the budget of that number."""
        self._stale[number] = None
        if budget:
            self._budgets.setdefault(number, Counter())[budget] += change

    def doubt(self, leaf: Ref) -> None:
        """Something else changed that the leaf's count may depend on."""
        if leaf in self._of_leaf:
            self._stale[self._of_leaf[leaf]] = None

    def regroup(self, ref: Ref, world: World) -> Iterator[str]:
        """A group came, went or has another spec. Yields the nodes of the pods whose group may now be another."""
        forest, seen, stack = world.forest, {ref}, [ref]
        while stack:
            work.spend(3)
            ref = stack.pop()
            below = forest.children.get(ref, set()) - seen
            seen |= below
            stack += below
            self.doubt(ref)
            self._of_leaf.pop(ref, None)
            if ref in self.numbers:
                self._stale[self.numbers[ref]] = None
            if ref in forest.members:
                yield from list(forest.members[ref].nodes)

    def catch_up(self, world: World) -> None:
        for number in list(self._stale):
            work.spend(10)
            self._read(number, subtree_of(self._refs[number], world))
            del self._stale[number]
        self._stale |= self._with_finished_work

    def _look_up(self, leaf: Ref, world: World) -> int:
        work.spend(10)
        subtree = subtree_of(leaf, world)
        whole = eviction_unit(subtree) if subtree else None
        ref = whole.group.ref if whole else leaf
        if ref not in self.numbers:
            self.numbers[ref] = len(self.left)
            self._refs[len(self.left)] = ref
            self.left.append(PLENTY)
            for column in (self.size, self.budget, self.covered):
                column.append(0)
        self._stale[self.numbers[ref]] = None
        return self.numbers[ref]

    def _read(self, number: int, subtree: Subtree | None) -> None:
        left, size = None, 0
        self._with_finished_work.pop(number, None)
        if subtree is not None:
            parts = list(work.each(subtree.walk(), 2))
            if subtree.group.disrupt_all:
                size = sum(len(part.members.bound) for part in parts)
                left = 0 if subtree.group.gang and subtree.satisfied else None
            else:
                left = surplus(subtree)
            # Pending pods can change what finished work counts for, and nothing tells us when they come or go.
            if any(part.credit.succeeded or (part.successes and part.successes.total) for part in parts):
                self._with_finished_work[number] = None
        self.left[number], self.size[number] = PLENTY if left is None else left, size
        commonest = self._budgets[number].most_common(1) if number in self._budgets else [(0, 0)]
        self.budget[number], self.covered[number] = commonest[0]
