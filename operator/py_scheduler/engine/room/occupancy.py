"""What the pods of each priority and scheduler use, so that the room which they would leave is known at once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.tally import Tally, drop_empty
from py_scheduler.engine.nodes.view import Nodes, Supposed
from py_scheduler.engine.search.problem import Peers, Problem
from py_scheduler.engine.survival import is_recreated
from py_scheduler.model.pods import MIRROR, TERMINATING, Pod
from py_scheduler.model.quantity import LARGEST

KEPT_SUMS = 8
# A victim whose work would be lost costs more than the others of its priority, and less than any of the next.
FRAGILE = 0.5
_NOTHING: dict[str, Tally] = {}


class PodClass(NamedTuple):
    priority: int
    scheduler: str
    terminating: bool
    fragile: bool = False  # their work would not survive an eviction

    @property
    def level(self) -> float:
        """What evicting one costs, as `Cost.level`."""
        return -math.inf if self.terminating else self.priority + FRAGILE * self.fragile


def permanent(pod: Pod) -> bool:
    """A DaemonSet's pod or a static pod, which would only come back to the same node."""
    return MIRROR in pod.annotations or (pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node"))


def class_of(placement: Placement) -> PodClass | None:
    """From the pod alone. One that is not fragile here may yet be so because of its Job."""
    pod = placement.pod
    if placement.held or not pod.uses_node or permanent(pod):
        return None
    terminating = pod.state is TERMINATING
    return PodClass(pod.priority, pod.scheduler, terminating, not (terminating or is_recreated(pod)))


class PodClasses:
    """Which classes have any pods. It is cheap, and spares a cluster with one priority the work of `Occupancy`."""

    def __init__(self, cluster: Cluster) -> None:
        self._counts: Counter[PodClass] = Counter()

    def update(self, placement: Placement, change: int) -> None:
        if (pod_class := class_of(placement)) is not None:
            self._counts[pod_class] += change
            if not self._counts[pod_class]:
                del self._counts[pod_class]

    @property
    def present(self) -> list[PodClass]:
        return work.ordered(list(self._counts), lambda pod_class: pod_class, 2)


class Occupancy:
    """An index of the cluster: what the pods of each class request on each node."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.used: dict[PodClass, defaultdict[str, Tally]] = {}
        self._largest: dict[tuple[PodClass, str], int] = {}  # the most that one pod has asked of a resource
        self._layout: Layout | None = None
        self._sums: dict[frozenset[PodClass], dict[str, Ints]] = {}  # by resource; the last to be asked for is last

    def total(self, classes: frozenset[PodClass], resource: str, layout: Layout) -> Ints:
        """The live array of what the pods of these classes request."""
        if layout is not self._layout:
            self._layout, self._sums = layout, {}
        sums = self._sums[classes] = self._sums.pop(classes, {})
        if len(self._sums) > KEPT_SUMS:
            del self._sums[next(iter(self._sums))]
        if resource not in sums:
            total = np.zeros(len(layout), np.int64)
            with self._cluster.caching():  # each tally keeps its column
                for pod_class in work.each(classes, 1 + len(layout) / 2000):
                    if tally := self.used.get(pod_class, _NOTHING).get(resource):
                        total += tally.column(layout)
            sums[resource] = total
        return sums[resource]

    def largest(self, classes: Iterable[PodClass], resource: str) -> int:
        """No pod of these classes requests more."""
        return max((self._largest.get((pod_class, resource), 0) for pod_class in classes), default=0)

    def update(self, placement: Placement, change: int) -> None:
        pod_class = class_of(placement)
        if pod_class is None:
            return
        if pod_class not in self.used:
            self.used[pod_class] = defaultdict(Tally)
        used = self.used[pod_class]
        node, requests = placement.node, placement.pod.shape.requests
        position = self._layout.position.get(node) if self._layout else None
        kept = [] if position is None else [sums for classes, sums in self._sums.items() if pod_class in classes]
        work.count(2 + len(requests) * (1 + len(kept)) / 2)
        for resource, amount in requests.items():
            tally = used[resource]
            before = tally.by_node.get(node, 0)
            tally.add(node, change * amount)
            for sums in kept:
                if resource in sums:
                    sums[resource][position] += min(before + change * amount, LARGEST) - min(before, LARGEST)
            if amount > self._largest.get((pod_class, resource), 0):
                self._largest[pod_class, resource] = amount
        if not used["pods"]:
            del self.used[pod_class]

    def sweep(self) -> None:
        self._layout, self._sums = None, {}
        for used in self.used.values():
            drop_empty(used)
        self._largest = {(each, name): self._largest[each, name] for each, used in self.used.items() for name in used}


class NodesAfterEvictions(Supposed):
    """Nodes whose resources read as if the pods of some classes were gone."""

    __slots__ = ("_pod_classes",)

    def __init__(self, cluster: Cluster, positions: Ints | None, pod_classes: frozenset[PodClass]) -> None:
        super().__init__(cluster, positions)
        self._pod_classes = pod_classes

    @classmethod
    def of(cls, nodes: Nodes, pod_classes: Iterable[PodClass]) -> "NodesAfterEvictions":
        return cls(nodes.cluster, None if len(nodes) == len(nodes.layout) else nodes.positions, frozenset(pod_classes))

    @property
    def evicting(self) -> bool:
        return True

    def used(self, resource: str) -> Ints:
        used = super().used(resource)
        if not self._pod_classes:
            return used
        return used - self.pick(self.cluster.index(Occupancy).total(self._pod_classes, resource, self.layout))

    def _at(self, positions: Ints) -> "NodesAfterEvictions":
        return NodesAfterEvictions(self.cluster, positions, self._pod_classes)


class ProblemAfterEvictions(Problem):
    """A problem whose capacity bounds, over `NodesAfterEvictions`, say what could fit once pods are gone."""

    def room(self, peers: Peers, nodes: Nodes) -> Ints:
        room = self.rules.feasible(peers.pod, nodes, Cure.EVICTION | Cure.PLACEMENT) * PLENTY
        work.spend(3 * len(peers.requests) * nodes.pass_ticks)
        for plugin in self.rules.applicable(peers.pod.shape).dynamic:
            room = plugin.room(peers.pod, nodes, room)
        return room
