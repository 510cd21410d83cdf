"""A filter that also hands out things which pods compete for, such as volumes."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.cluster import Cluster, Grant
from py_scheduler.engine.nodes.plugin import Filter
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod


class Allocator(Filter):
    """What it grants becomes part of the pod's `Placement`, so it is undone, held and bound with that placement.

    To know what is taken, an allocator keeps an `Index` of the cluster that reads `Placement.grants`. Only `allocate`
    is required. The other methods let the search go faster, and their defaults are always safe. The search asks
    `most_of` only if `coupling` declares a `shared_supply`.
    """

    @abstractmethod
    def allocate(self, pod: Pod, node: str, cluster: Cluster) -> Iterable[Grant]:
        """What the pod would get on the node now. It changes nothing. Pods of equal `identity` may swap grants."""

    def most_of(self, pods: Sequence[Pod], nodes: Nodes, room: Ints, domains: Ints) -> Ints | None:
        """By domain id, an upper bound on how many of the pods fit, if each node takes at most `room` of them."""
        return None

    def order_matters(self, pods: Sequence[Pod], nodes: Nodes) -> bool:
        """Whether placing one of the pods hands out something that, chosen otherwise, might let the rest in."""
        return True
