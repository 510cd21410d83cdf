"""Pods of one shape that are placed in a row, with no other change to the nodes or their pods in between.

Most pods come so, as the replicas of one controller. Plugins then keep their answers current instead of working them
out anew: see `Filter.follow_filter` and `Score.follow_score`. The answers are exactly the same.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import ArrayT, Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.view import Nodes, Supposed
from py_scheduler.model.pods import Pod
from py_scheduler.model.quantity import LARGEST
from py_scheduler.model.shapes import Shape

# Following costs more at first than it saves, so it begins only after so many pods.
SHORTEST = 3
# It ends after so many, or after one for each node if that is more, so that what it keeps stays small.
LONGEST = 1024
AHEAD = 32  # copies on one node that are measured at once
# Many pods can be placed before a plugin is asked again. Past so many, it starts afresh instead of catching up.
MOST_BEHIND = 16


class Streak:
    def __init__(self, shape: Shape, cluster: Cluster) -> None:
        self.shape = shape
        self.nodes = Nodes(cluster)
        self.sample: Pod | None = None  # one of its pods that has been placed
        self.placed: list[int] = []  # the positions of its pods' nodes
        self.copies: dict[int, int] = {}  # how many of them each of those has got
        self._view = b"", self.nodes
        self._found: tuple[Nodes, int, int | None] = self.nodes, 0, 0
        self._supposed: tuple[Hashable, Nodes] = None, self.nodes

    def takes(self, placement: Placement) -> bool:
        """Hears of a new placement, and returns whether the streak goes on."""
        positions = self.nodes.layout.position
        position = positions.get(placement.node)
        if placement.pod.shape is not self.shape or placement.grants or placement.held or position is None:
            return False
        self.sample = placement.pod
        self.placed.append(position)
        self.copies[position] = self.copies.get(position, 0) + 1
        return len(self.placed) < LONGEST or len(self.placed) < len(positions)

    @property
    def worth_following(self) -> bool:
        """Never with requests so large that their multiples could overflow."""
        amounts = (*self.shape.requests.values(), *self.shape.scoring_requests.values())
        return len(self.placed) >= SHORTEST and max(amounts, default=0) * AHEAD < LARGEST

    def where(self, mask: Mask) -> Nodes:
        """Like `Nodes.where`, but it gives the very same view for as long as the mask is the same."""
        if (key := mask.tobytes()) != self._view[0]:
            self._view = key, self.nodes.where(mask)
        return self._view[1]

    def index(self, nodes: Nodes, position: int) -> int | None:
        """Where the node with this position stands in a view. Each plugin asks the same."""
        if nodes.whole:
            return position
        if self._found[0] is not nodes or self._found[1] != position:
            positions = nodes.positions
            index = int(positions.searchsorted(position))
            self._found = nodes, position, index if index < len(positions) and positions[index] == position else None
        return self._found[2]

    def by_load(self, measure: Callable[[Nodes], ArrayT]) -> Callable[[Nodes], ArrayT]:
        """A quicker `measure`, for one whose answer for a node follows from its amounts and use of resources.

        Its arrays must not be changed, nor kept.
        """
        return _Ahead(self, measure).answer

    def supposed(self, position: int | None) -> Nodes:
        """One node again and again, with one more pod each time. Or all nodes, with a pod on each that has got none."""
        if (key := (position, len(self.placed))) != self._supposed[0]:
            if position is None:
                positions, more = None, np.ones(len(self.nodes), np.int64)
                more[self.placed] = 0
            else:
                positions, more = np.full(AHEAD, position), np.arange(AHEAD)
            self._supposed = key, _WithMore(self.nodes.cluster, positions, self.shape, more)
        return self._supposed[1]


class Unseen:
    """The placements of a streak that one follower has not taken in yet.

    Work can be cut off at any tick. So a placement counts as taken in only once the follower is done with it.
    """

    def __init__(self, streak: Streak) -> None:
        self._placed = streak.placed
        self._seen = len(self._placed)

    @property
    def too_many(self) -> bool:
        """If so, to start afresh is quicker than to catch up."""
        return len(self._placed) - self._seen > MOST_BEHIND

    def clear(self) -> None:
        self._seen = len(self._placed)

    def __iter__(self) -> Iterator[int]:
        """The positions of their nodes."""
        for position in self._placed[self._seen :]:
            yield position
            self._seen += 1


class _Ahead(Generic[ArrayT]):
    """To measure one node takes almost as long as to measure many. So it measures what is likely to be asked next."""

    def __init__(self, streak: Streak, measure: Callable[[Nodes], ArrayT]) -> None:
        self._streak = streak
        self._measure = measure
        self._values: ArrayT | None = None  # of all nodes
        self._unseen = Unseen(streak)
        self._in_view: tuple[Nodes, ArrayT] | None = None
        self._with_one: ArrayT | None = None
        self._with_more: dict[int, tuple[int, ArrayT]] = {}  # by position: from how many copies on, and the values
        self._by_load: dict[Hashable, ArrayT] = {}  # the same values, since nodes of one size fill up alike

    def answer(self, nodes: Nodes) -> ArrayT:
        values = self._values
        if values is None or self._unseen.too_many:
            values = self._values = self._measure(self._streak.nodes)
            self._in_view = None
            self._unseen.clear()
        if self._in_view is None or self._in_view[0] is not nodes:
            self._in_view = nodes, nodes.pick(values)
        in_view = self._in_view[1]
        for position in self._unseen:
            values[position] = value = self._at(position)
            if in_view is not values and (index := self._streak.index(nodes, position)) is not None:
                in_view[index] = value
        return in_view

    def _at(self, position: int) -> Any:
        streak = self._streak
        if (copies := streak.copies[position]) == 1:
            if self._with_one is None:
                work.spend(10 * streak.nodes.pass_ticks)
                self._with_one = self._measure(streak.supposed(None))
            return self._with_one[position]
        ahead = self._with_more.get(position)
        if ahead is None or copies >= ahead[0] + AHEAD:
            if (load := _load(position, streak.nodes)) not in self._by_load:
                self._by_load[load] = self._measure(streak.supposed(position))
            ahead = self._with_more[position] = copies, self._by_load[load]
        return ahead[1][copies - ahead[0]]


def _load(position: int, nodes: Nodes) -> Hashable:
    """Equal for nodes of one size with pods of the same shapes."""
    node = nodes.layout.nodes[position]
    placements = nodes.cluster.on_node(node.name).values()
    work.count(2 + len(placements) / 5)
    return tuple(node.allocatable.items()), frozenset(Counter([each.pod.shape for each in placements]).items())


class _WithMore(Supposed):
    """Nodes whose resources read as if each had some more pods of one shape. It holds until anything is placed."""

    __slots__ = ("_more", "_shape", "_used")

    def __init__(self, cluster: Cluster, positions: Ints | None, shape: Shape, more: Ints) -> None:
        super().__init__(cluster, positions)
        self._shape = shape
        self._more = more
        self._used: dict[str, Ints] = {}

    def used(self, resource: str) -> Ints:
        if resource not in self._used:
            added = self._more * self._shape.requests.get(resource, 0)
            self._used[resource] = np.minimum(super().used(resource) + added, LARGEST)
        return self._used[resource]

    def used_for_scoring(self, resource: str) -> Ints:
        amount = self._shape.scoring_requests.get(resource, self._shape.requests.get(resource, 0))
        used: Ints = np.minimum(super().used_for_scoring(resource), LARGEST) + self._more * amount
        return used
