"""What the pods of each priority and scheduler use, so that the room which they would leave is known at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from py_scheduler.engine.nodes.arrays import PLENTY, Floats, Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement, Tally, drop_empty
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.problem import Peers, Problem
from py_scheduler.model.pods import MIRROR, Pod, State


class Stratum(NamedTuple):
    priority: int
    scheduler: str
    terminating: bool


def permanent(pod: Pod) -> bool:
    """A DaemonSet's pod or a static pod, which would only come back to the same node."""
    return MIRROR in pod.annotations or (pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node"))


def _stratum(placement: Placement) -> Stratum | None:
    pod = placement.pod
    if placement.held or not pod.uses_node or permanent(pod):
        return None
    return Stratum(pod.priority, pod.scheduler, pod.state is State.TERMINATING)


class Strata:
    """Which strata have any pods. It is cheap, so that a cluster with one priority never pays for `Occupancy`."""

    def __init__(self, cluster: Cluster) -> None:
        self._counts: Counter[Stratum] = Counter()

    def update(self, placement: Placement, change: int) -> None:
        if (stratum := _stratum(placement)) is not None:
            self._counts[stratum] += change
            if not self._counts[stratum]:
                del self._counts[stratum]

    @property
    def present(self) -> list[Stratum]:
        return sorted(self._counts)


class Occupancy:
    def __init__(self, cluster: Cluster) -> None:
        self.used: dict[Stratum, defaultdict[str, Tally]] = {}
        self.largest: Counter[str] = Counter()  # the most that one pod has asked of each resource that is in use

    def update(self, placement: Placement, change: int) -> None:
        stratum = _stratum(placement)
        if stratum is None:
            return
        if stratum not in self.used:
            self.used[stratum] = defaultdict(Tally)
        used = self.used[stratum]
        for resource, amount in placement.pod.shape.requests.items():
            used[resource].add(placement.node, change * amount)
            if amount > self.largest[resource]:
                self.largest[resource] = amount
        if not used["pods"]:
            del self.used[stratum]

    def sweep(self) -> None:
        for used in self.used.values():
            drop_empty(used)
        self.largest = Counter({name: self.largest[name] for used in self.used.values() for name in used})


class Vacated(Nodes):
    """Nodes whose resources read as if the pods of some strata were gone."""

    __slots__ = ("_strata",)

    def __init__(self, cluster: Cluster, positions: Ints | None, strata: Sequence[Stratum]) -> None:
        super().__init__(cluster, positions)
        self._strata = strata

    @classmethod
    def of(cls, nodes: Nodes, strata: Sequence[Stratum]) -> "Vacated":
        return cls(nodes.cluster, None if len(nodes) == len(nodes.layout) else nodes.positions, strata)

    def used(self, resource: str) -> Ints:
        used = super().used(resource)
        occupancy = self.cluster.index(Occupancy).used
        for stratum in self._strata:
            if stratum in occupancy and (tally := occupancy[stratum].get(resource)):
                used = used - self.pick(tally.column(self.layout))
        return used

    def by_load(self, key: Hashable, resources: Sequence[str], measure: Callable[[Nodes], Floats]) -> Floats:
        return measure(self)

    def _at(self, positions: Ints) -> "Vacated":
        return Vacated(self.cluster, positions, self._strata)


class Prospect(Problem):
    """A problem whose sums, over Vacated nodes, say what could fit once pods are gone."""

    def room(self, peers: Peers, nodes: Nodes) -> Ints:
        room = self.rules.feasible(peers.pod, nodes, Cure.EVICTION | Cure.PLACEMENT) * PLENTY
        for plugin in self.rules.applicable(peers.pod.shape).dynamic:
            room = plugin.room(peers.pod, nodes, room)
        return room
