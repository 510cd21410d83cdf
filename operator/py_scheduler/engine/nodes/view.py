"""Some or all of the nodes, as a plugin sees them."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import ArrayT, Floats, Ints, Mask, entries
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.loads import Loads
from py_scheduler.model.nodes import Node


class Nodes:
    """Every array that a method returns has one entry for each node in view, in order of name."""

    __slots__ = ("_positions", "cluster", "layout")

    def __init__(self, cluster: Cluster, positions: Ints | None = None) -> None:
        self.cluster = cluster
        self.layout = cluster.layout
        self._positions = positions

    def __len__(self) -> int:
        return len(self.layout.nodes if self._positions is None else self._positions)

    @property
    def evicting(self) -> bool:
        """If so, `used` leaves out pods that are still in the cluster, and `Filter.room` may count on none staying."""
        return False

    @property
    def whole(self) -> bool:
        """Whether these are all the nodes, just as they are."""
        return self._positions is None and type(self) is Nodes

    @property
    def pass_ticks(self) -> float:
        """The work of a few array operations over the nodes in view."""
        return 2 + len(self) / 500

    def allocatable(self, resource: str) -> Ints:
        """In millicores for CPU, else in whole units."""
        return self.pick(self.layout.allocatable(resource))

    def used(self, resource: str) -> Ints:
        """What the pods on each node request."""
        return self.pick(self.cluster.used(resource))

    def used_for_scoring(self, resource: str) -> Ints:
        """With what is assumed for containers that leave out their requests."""
        return self.pick(self.cluster.used_for_scoring(resource))

    def free(self, resource: str) -> Ints:
        """Negative on a node that is overfull."""
        free = self._free(resource)
        return free.copy() if self._positions is None else free

    def short_of(self, resource: str, amount: int) -> Mask:
        """Where less than the amount is free."""
        return self._free(resource) < amount

    def has_label(self, key: str, *values: str) -> Mask:
        """Whether the label is there, with one of the values if any are given."""
        domains = self.layout.domains(key)
        work.spend(self.pass_ticks + len(domains.values) * (0.1 + len(values) / 50))
        wanted = [value is not None and (not values or value in values) for value in domains.values]
        return np.array(wanted)[self.pick(domains.ids)]

    def each(self, key: Hashable, measure: Callable[[Node], float]) -> Floats:
        """A number from each Node object. It is cached under `key`, which must cover all else that `measure` reads."""
        return self.pick(self.layout.each(("each", key), measure, np.float64))

    def by_load(self, key: Hashable, resources: Sequence[str], measure: Callable[["Nodes"], Floats]) -> Floats:
        """`measure(self)`, for a number that follows from `key` and from a node's amounts and use of `resources`."""
        cluster = self.cluster
        column = cluster.index(Loads).column(key, resources, lambda positions: measure(Nodes(cluster, positions)))
        if column is None:
            return measure(self)
        return column.copy() if self._positions is None else self.pick(column)

    def everywhere(self) -> Mask:
        return np.ones(len(self), np.bool_)

    @property
    def names(self) -> Sequence[str]:
        names = self.layout.names
        return names if self._positions is None else [names[position] for position in self._positions.tolist()]

    def name(self, index: int) -> str:
        return self.layout.names[index if self._positions is None else self._positions[index]]

    @property
    def positions(self) -> Ints:
        """Where each node stands among all nodes."""
        return np.arange(len(self)) if self._positions is None else self._positions

    def pick(self, column: ArrayT) -> ArrayT:
        """The entries in view, of an array over all nodes."""
        return column if self._positions is None else entries(column, self._positions)

    def where(self, mask: Mask) -> "Nodes":
        if np.count_nonzero(mask) == len(mask):
            return self
        chosen = mask.nonzero()[0]
        return self._at(chosen if self._positions is None else self._positions[chosen])

    def only(self, name: str) -> "Nodes":
        """A view of one node of the cluster."""
        return self._at(np.array([self.layout.position[name]]))

    def _free(self, resource: str) -> Ints:
        """It may change with the next placement."""
        return self.pick(self.cluster.free(resource, self.layout))

    def _at(self, positions: Ints) -> "Nodes":
        return Nodes(self.cluster, positions)


class Supposed(Nodes):
    """A view whose `used` is not the cluster's. So it reads nothing that the cluster has worked out from its own."""

    __slots__ = ()

    def by_load(self, key: Hashable, resources: Sequence[str], measure: Callable[[Nodes], Floats]) -> Floats:
        return measure(self)

    def _free(self, resource: str) -> Ints:
        return self.allocatable(resource) - self.used(resource)
