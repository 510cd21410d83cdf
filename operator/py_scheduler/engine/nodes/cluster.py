"""Which pod is on which node, and all that is kept current from that.

Every pod is charged to its node, whoever placed it, and even before the Node object has been seen. Plans change the
cluster in place, through `place` and `lift`, and an undo log takes those changes back.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import msgspec

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.images import Images
from py_scheduler.engine.nodes.layout import MOST_CHANGED, Layout
from py_scheduler.engine.nodes.store import Store
from py_scheduler.engine.nodes.tally import Tally, drop_empty
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod

PLACEMENT_TICKS = 12  # to add one placement, or to remove it
_INDEXING_TICKS = 2  # to show one placement to a new index
_INDEXED_AT_ONCE = 8


@dataclass(frozen=True)
class Grant:
    """Something that a pod gets with its node, such as a volume. Each allocator has a subclass of its own."""

    @property
    def extra(self) -> Mapping[str, int]:
        """The resources that it takes beyond the pod's requests. They count against limits."""
        return {}


class Placement(NamedTuple):
    pod: Pod
    node: str
    grants: tuple[Grant, ...] = ()

    @property
    def held(self) -> bool:
        return False

    @property
    def amounts(self) -> Mapping[str, int]:
        """The pod's requests, with what its grants take beyond them."""
        requests = self.pod.shape.requests
        extras = [grant.extra for grant in self.grants if grant.extra]
        return sum(map(Counter, extras), Counter(requests)) if extras else requests


class HeldPlacement(Placement):
    """Room that is kept for a pod which is not there yet. It keeps others away, but no rule may count on it."""

    __slots__ = ()

    @property
    def held(self) -> bool:
        return True


class Index(Protocol):
    """Something that is derived from the placements, built on first use and then kept current."""

    def __init__(self, cluster: "Cluster") -> None: ...

    def update(self, placement: Placement, change: int) -> None:
        """The placement was added (+1) or removed (-1)."""


@runtime_checkable
class Cache(Protocol):
    """The layout, or an index that keeps things for pods that have left."""

    def sweep(self) -> None: ...


class Continuing(Protocol):
    """Something that holds only while all changes are placements that it takes."""

    def takes(self, placement: Placement) -> bool: ...


IndexT = TypeVar("IndexT", bound=Index)


class _Unfinished(NamedTuple):
    """An index that is being built. It is shown the placements as they were at first, and then what has changed."""

    building: Index
    unseen: list[Placement]
    changed: dict[str, Placement | None]  # by UID, the placement that it knows instead


class Cluster:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.objects = Store()
        self.placements: dict[str, Placement] = {}  # by the pod's UID
        self.held_nodes: Counter[str] = Counter()  # the held placements on each; whoever adds them counts them
        self.images = Images(self.nodes)
        self._on_node: dict[str, dict[str, Placement]] = {}
        self._used: defaultdict[str, Tally] = defaultdict(Tally)
        # What scores charge beyond the requests, for containers that leave theirs out.
        self._assumed_use: defaultdict[str, Tally] = defaultdict(Tally)
        self._layout: Layout | None = None
        self._former_layout: Layout | None = None  # from which the next one is made
        self._changed_nodes: set[str] = set()
        self._indexes: dict[type[Index], Any] = {}
        self._unfinished: dict[type[Index], _Unfinished] = {}
        self.defers_indexes = False  # whether work that asks for an unfinished index is interrupted at once
        self.cached_ticks = 0.0  # all that has been spent on indexes and on what they keep
        self._log: list[tuple[Placement, int]] = []
        self.streak: Continuing | None = None
        self.followers: list[set[str]] = []  # the UID of each placement that changes is added to each of these

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            former, changes = self._former_layout, {name: self.nodes.get(name) for name in self._changed_nodes}
            self._layout = (
                former.after(changes) if former and len(changes) <= MOST_CHANGED else Layout(self.nodes.values())
            )
            self._former_layout, self._changed_nodes = None, set()
        return self._layout

    def put_node(self, node: Node) -> bool:
        """Returns whether the change can bear on a filter."""
        old = self.nodes.get(node.name)
        self.nodes[node.name], self.streak = node, None
        self._changed_nodes.add(node.name)
        self.images.change(node.name, old.images if old else {}, node.images)
        if old is not None and msgspec.structs.replace(old, images=node.images) == node:
            return False
        self._outdate_layout()
        return True

    def remove_node(self, name: str) -> None:
        self.streak = None
        self.images.change(name, self.nodes.pop(name).images, {})
        self._changed_nodes.add(name)
        self._outdate_layout()

    def _outdate_layout(self) -> None:
        if self._layout is not None:
            self._layout, self._former_layout = None, self._layout

    def add(self, placement: Placement) -> None:
        """A lasting change, which the undo log doesn't see."""
        self.placements[placement.pod.uid] = placement
        self._on_node.setdefault(placement.node, {})[placement.pod.uid] = placement
        self._charge(placement, 1)

    def remove(self, uid: str) -> Placement:
        """A lasting change, which the undo log doesn't see."""
        placement = self.placements.pop(uid)
        neighbours = self._on_node[placement.node]
        del neighbours[uid]
        if not neighbours:
            del self._on_node[placement.node]
        self._charge(placement, -1)
        return placement

    def refresh(self, pod: Pod) -> None:
        """Takes a newer record of a placed pod, whose shape, labels and state must be the same."""
        old = self.placements[pod.uid]
        self.placements[pod.uid] = self._on_node[old.node][pod.uid] = new = old._replace(pod=pod)
        # Indexes know a pod by that very map of labels, and class it by its owner, which can adopt or orphan it.
        if pod.labels is not old.pod.labels or pod.owner != old.pod.owner:
            self._charge(old, -1)
            self._charge(new, 1)
        for changed in self.followers:
            changed.add(pod.uid)

    def place(self, placement: Placement) -> None:
        """For a placement that has its grants. `Rules.place` makes a new one."""
        work.spend(PLACEMENT_TICKS)
        self.add(placement)
        self._log.append((placement, 1))

    def lift(self, uid: str) -> None:
        work.spend(PLACEMENT_TICKS)
        self._log.append((self.remove(uid), -1))

    def checkpoint(self) -> int:
        return len(self._log)

    def rollback(self, checkpoint: int) -> None:
        while len(self._log) > checkpoint:
            work.spend(PLACEMENT_TICKS)
            placement, change = self._log.pop()
            if change > 0:
                self.remove(placement.pod.uid)
            else:
                self.add(placement)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes every `place` and `lift` within."""
        checkpoint = self.checkpoint()
        try:
            yield
        finally:
            self.rollback(checkpoint)

    @contextmanager
    def caching(self) -> Iterator[None]:
        """Goes around work whose results an index keeps, even if it is interrupted."""
        before = work.spent()
        try:
            yield
        finally:
            self.cached_ticks += work.spent() - before

    def on_node(self, name: str) -> Mapping[str, Placement]:
        return self._on_node.get(name, {})

    @property
    def resources_in_use(self) -> list[str]:
        return [name for name, tally in self._used.items() if tally]

    def used(self, resource: str) -> Ints:
        return self._used[resource].column(self.layout)

    def free(self, resource: str, layout: Layout) -> Ints:
        return self._used[resource].left_of(resource, layout)

    def used_for_scoring(self, resource: str) -> Ints:
        extra = self._assumed_use.get(resource)
        return self.used(resource) + extra.column(self.layout) if extra else self.used(resource)

    def load(self, name: str, resources: Sequence[str]) -> Hashable:
        """Equal for nodes that have, and use, the same amounts of these resources."""
        has, used, assumed = self.nodes[name].allocatable, self._used, self._assumed_use
        return tuple([(has.get(r), used[r].by_node.get(name), assumed[r].by_node.get(name)) for r in resources])

    def index(self, kind: type[IndexT]) -> IndexT:
        index: IndexT | None = self._indexes.get(kind)
        if index is None:
            if kind not in self._unfinished:
                self._unfinished[kind] = _Unfinished(kind(self), list(self.placements.values()), {})
                work.count(len(self.placements) / 50)
            if self.defers_indexes:
                work.give_way()
            with self.caching():
                index = cast(IndexT, self._finish(kind))
        return index

    @property
    def indexing(self) -> bool:
        """Whether the building of an index was interrupted. What it had done is kept."""
        return bool(self._unfinished)

    def finish_indexes(self) -> None:
        for kind in list(self._unfinished):
            self._finish(kind)

    def copy(self) -> "Cluster":
        """The copy builds indexes of its own, as they are asked for."""
        work.count(len(self.placements) // 8)
        other = Cluster()
        other.placements = dict(self.placements)
        other._on_node = {name: dict(placements) for name, placements in self._on_node.items()}
        for ours, theirs in ((self._used, other._used), (self._assumed_use, other._assumed_use)):
            for resource, tally in ours.items():
                theirs[resource].by_node.update(tally.by_node)
        other.copy_objects(self)
        return other

    def copy_objects(self, source: "Cluster") -> None:
        """Takes over another cluster's nodes, and all its other objects but the pods."""
        self._layout, self.streak = source.layout, None
        self.nodes = dict(source.nodes)
        self.images = source.images.copy(self.nodes)
        self.objects.copy_from(source.objects)

    def sweep(self) -> None:
        """Drops the cached answers that nobody has asked for since the last sweep, and unused resources."""
        self.streak = None
        for tallies in (self._used, self._assumed_use):
            drop_empty(tallies)
        for holder in (self._layout, self.images, *self._indexes.values()):
            if isinstance(holder, Cache):
                holder.sweep()

    def _finish(self, kind: type[Index]) -> Index:
        """Goes by the age of the placements and not by node, since pods that came together lie together in memory."""
        index, unseen, changed = self._unfinished[kind]
        while batch := min(len(unseen), _INDEXED_AT_ONCE):
            for _ in range(batch):
                index.update(unseen.pop(), 1)
            work.spend(_INDEXING_TICKS * batch)
        while changed:
            uid, old = changed.popitem()
            for placement, change in ((old, -1), (self.placements.get(uid), 1)):
                if placement is not None:
                    index.update(placement, change)
            work.spend(2 * _INDEXING_TICKS)
        self._indexes[kind] = self._unfinished.pop(kind)[0]
        return index

    def _charge(self, placement: Placement, change: int) -> None:
        shape, node = placement.pod.shape, placement.node
        for resource, amount in shape.requests.items():
            self._used[resource].add(node, change * amount)
        if shape.scoring_requests != shape.requests:
            for resource, amount in shape.scoring_requests.items():
                if extra := amount - shape.requests.get(resource, 0):
                    self._assumed_use[resource].add(node, change * extra)
        if self.streak is not None and not (change > 0 and self.streak.takes(placement)):
            self.streak = None
        for index in self._indexes.values():
            index.update(placement, change)
        for unfinished in self._unfinished.values():
            unfinished.changed.setdefault(placement.pod.uid, placement if change < 0 else None)
        for changed in self.followers:
            changed.add(placement.pod.uid)
