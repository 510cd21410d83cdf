"""Who goes first, how much they may take, and whom they may evict. No other part of the engine compares priorities."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from msgspec import Struct

from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.queue import Order
from py_scheduler.engine.roots import Root
from py_scheduler.engine.verdicts.facts import Note
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod


class Ask(Protocol):
    """What a root needs. Each answer is worked out only if it is asked for."""

    def least(self) -> Mapping[str, int]:
        """Of each resource."""

    def hopeless(self) -> bool:
        """True only if it would not fit even on empty nodes."""


class Limit(Struct, frozen=True):
    """The most that one plan may take of a resource, on the nodes of one model or on all."""

    resource: str
    left: int
    queue: str
    model: str
    model_label: str
    leaving: int  # what will be left besides, once the pods that are terminating have gone
    pods: Collection[str]  # the UIDs of the running pods that count against it
    reserved_for: Ref | None = None  # the first of the roots that this one must leave some of it to
    owed: int = 0  # what those roots have yet to collect


@dataclass(frozen=True)
class Claim:
    """One right to evict."""

    below: int  # the lowest priority that is safe from it; this rules out most pods without asking
    allows: Callable[[Pod], bool] = lambda _: True
    pods: Callable[[], Iterable[Pod]] = tuple  # those that it allows, if the root has any `Limit`
    accepts: Callable[[Sequence[Placement], Sequence[Pod]], bool] = lambda _plan, _victims: True
    reclaims_for: str = ""  # a queue, if the victims may be other queues'
    only_pods: bool = False  # it allows nobody but `pods`, so there is no need to search where those free too little


class Rights(NamedTuple):
    claims: Sequence[Claim]  # to be tried in this order
    notes: tuple[Note, ...] = ()  # for the verdict, if none serves
    until: float = math.inf  # when they will grow by the passing of time


class Policy:
    """One line: by priority, then gangs that lack members, then age. No limits. Victims have a lower priority.

    Roots of one line and priority that ask for the same share one verdict, so only `order` may tell them apart. Where
    a method takes `held`, those are the placements that are kept from the root for others, with their orders.
    """

    @property
    def alarm(self) -> float:
        return math.inf

    def order(self, root: Root) -> Order:
        """The root's line, and its place there. It is asked again whenever the root or one of its pods changes."""
        priority = root.priority
        return Order((-priority, not root.short, root.age), root.ref, priority, self._line(root))

    def _line(self, root: Root) -> str:
        return ""

    def pick(self, heads: Mapping[str, Order]) -> Order:
        """Which root is planned next, given the first of each line that has one ready."""
        return min(heads.values())

    def obstacle(self, root: Root) -> Verdict | None:
        """Why the root stands in no line."""
        return None

    def headroom(self, order: Order, held: "Held", reserved: "Held", most: Mapping[str, int] | None) -> Sequence[Limit]:
        """`reserved` is what other roots are collecting. It takes only what the limits have left.

        `most` is all that the root could take, if that is known. Limits that leave as much may be left out.
        """
        return ()

    def outranks(self, order: Order, other: Order) -> bool:
        """Whether a root may take the room that another has evicted for."""
        return order.priority > other.priority

    def takes_back(self, order: Order, home: Order, held: Sequence[Placement]) -> bool:
        """Whether a root may take the room of a gang's vacancies, although it doesn't outrank that gang."""
        return False

    def is_behind(self, order: Order, other: Order) -> bool:
        """Whether a root must keep out of the room that another reserves."""
        return order > other

    def reservation_pool(self, order: Order) -> str:
        """The roots of one pool share `maxReservations`."""
        return ""

    def rights(self, order: Order, ask: Ask, held: "Held", now: float) -> Rights:
        return Rights([Claim(order.priority)])

    def right_to_move(self, order: Order) -> Claim:
        return Claim(order.priority + 1)

    # A policy that keeps accounts follows the world through these.

    def hear(self, news: News) -> None:
        """Only takes notes."""

    def head_changed(self, line: str) -> None:
        """The line's first ready root may be another."""

    def keep_up(self, now: float) -> Iterator[Ref | None]:
        """Yields the roots to look at again, and None now and then. It may be left at any of them."""
        return iter(())

    def evicting(self, eviction: Evict, now: float) -> None:
        """It is told before the world shows it."""

    def parked(self, key: Hashable, root: Root, order: Order, *, at_limit: bool) -> None:
        """A waiting set has begun, or is renewed."""

    def unparked(self, key: Hashable) -> None:
        """A waiting set has ended."""

    def judge_again(self) -> None:
        """A waiting set may have begun on accounts that have changed since."""

    def take_helped(self) -> Iterable[Hashable]:
        """The waiting sets that a change in the accounts could help."""
        return ()


Held = Sequence[tuple[Order, Sequence[Placement]]]
