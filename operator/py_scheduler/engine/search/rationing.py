"""What the search can ask of a filter that hands out things which different pods compete for, such as volumes."""

from abc import abstractmethod
from collections.abc import Sequence

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.plugin import Filter
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod


class Rationing(Filter):
    @abstractmethod
    def most_of(self, pods: Sequence[Pod], nodes: Nodes, room: Ints, domains: Ints) -> Ints | None:
        """By domain id, an upper bound on how many of the pods fit, if each node takes at most `room` of them."""

    @abstractmethod
    def order_matters(self, pods: Sequence[Pod], nodes: Nodes) -> bool:
        """Whether placing one of the pods hands out something that, chosen otherwise, might let the rest in."""
