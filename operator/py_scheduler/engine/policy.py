"""Who goes first, how much they may take, and whom they may evict. No other part of the engine compares priorities."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from py_scheduler.engine.queue import Order
from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import Settings


class Policy(ABC):
    """It may read the world, and changes nothing.

    Roots of one line and priority that ask for the same share one verdict, so only `order` may tell them apart.
    """

    @abstractmethod
    def order(self, root: Root) -> Order:
        """The root's line, and its place there. It is asked again whenever the root or one of its pods changes."""

    @abstractmethod
    def pick(self, heads: Sequence[Order]) -> Order:
        """Which root is planned next, given the first of each line that has one ready."""

    @abstractmethod
    def headroom(self, order: Order) -> Mapping[str, int]:
        """The most that one plan for a root may take, of each resource that has a limit."""

    @abstractmethod
    def outranks(self, order: Order, other: Order) -> bool:
        """Whether a root may take the room that another has evicted for."""

    @abstractmethod
    def evicts_below(self, order: Order) -> int:
        """The lowest priority that is safe from a root. It lets preemption rule out most pods without asking."""

    @abstractmethod
    def may_evict(self, order: Order, pod: Pod) -> bool:
        """Whether a root may evict a pod, whose priority is under `evicts_below`."""


class ByPriority(Policy):
    """One line: by priority, then gangs that lack members, then age. No limits. Victims have a lower priority."""

    def order(self, root: Root) -> Order:
        priority = root.priority
        return Order((-priority, not root.short, root.age), root.ref, priority)

    def pick(self, heads: Sequence[Order]) -> Order:
        return heads[0]

    def headroom(self, order: Order) -> Mapping[str, int]:
        return {}

    def outranks(self, order: Order, other: Order) -> bool:
        return order.priority > other.priority

    def evicts_below(self, order: Order) -> int:
        return order.priority

    def may_evict(self, order: Order, pod: Pod) -> bool:
        return True


def policy_for(world: World, settings: Settings) -> Policy:
    return ByPriority()
