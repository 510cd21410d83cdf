"""For one set of claims, what each node would give them now. Only nodes whose stock has changed are asked again."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.layout import Edition, Layout
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.devices.claims import Ask, ClaimSpec
from py_scheduler.model.devices.demands import Need, Served
from py_scheduler.model.devices.shelves import NO_SHELF, Shelf
from py_scheduler.model.selectors import Record
from py_scheduler.plugins.devices import reasons
from py_scheduler.plugins.devices.menu import Menu, Question, menu_of
from py_scheduler.plugins.devices.search import Choice, GaveUp, Search
from py_scheduler.plugins.devices.taken import Stock, TakenDevices, untouched

KEPT_ORDERS = 128
KEPT_ANSWERS = 4096  # for one order
# The rows of `Answers.table`.
ROOM, MOST_ROOM, REFUSAL, RANK, SERIAL = range(5)

_serials = itertools.count()


class Order(Record, frozen=True, cache_hash=True):
    """The claims of one pod that have yet to be allocated."""

    needs: tuple[Need, ...]
    served: tuple[Served, ...]

    @property
    def question(self) -> Question:
        specs = [*(need.spec for need in self.needs), spec_of(self.served)]
        return Question.of(specs, dict.fromkeys(each.resource for each in self.served))


class Refused(NamedTuple):
    reason: str
    curable: bool  # the claims would fit if no device were taken


class Answer(NamedTuple):
    choices: list[Choice] | None  # the claim for extended resources comes last
    row: tuple[int, ...]


def spec_of(served: Sequence[Served]) -> ClaimSpec:
    return ClaimSpec(tuple((Ask(each.name, each.wanted, each.count),) for each in served))


def menus(question: Question, layout: Layout) -> tuple[Ints, tuple[Menu, ...]]:
    """An id for each node, and the menus by id."""
    split = layout.split(question, lambda node: menu_of(question, node))
    return split.ids, split.values


class Answers:
    """`table` has a column for each node, and these rows:

    - ROOM: an upper bound on the pods that the node takes. It is 0 only if the node is refused.
    - MOST_ROOM: the same if no device were taken.
    - REFUSAL: an index into `refusals`, or -1.
    - RANK: how far down the lists of alternatives the node has to go.
    - SERIAL: equal only for nodes with equal menus and stocks.
    """

    def __init__(self, order: Order) -> None:
        self._order, self._question = order, order.question
        self._known: dict[Hashable, Answer] = {}
        self._edition: Edition | None = None
        self._seen = np.zeros(0, np.int64)  # stamps
        self.table = np.zeros((5, 0), np.int64)
        self.refusals: list[Refused] = []
        self.by_node: list[Answer | None] = []

    def catch_up(self, taken: TakenDevices, layout: Layout) -> None:
        """If it is interrupted, the next call goes on from there."""
        stamps = taken.stamps()
        ids, found = menus(self._question, layout)
        if layout.edition is not self._edition:
            self._follow(layout)
        for position in work.each((self._seen != stamps).nonzero()[0].tolist(), 3):
            shelf = layout.nodes[position].devices or NO_SHELF
            answer = self.by_node[position] = self._answer(found[ids.item(position)], taken.stock(shelf), shelf)
            self.table[:, position], self._seen[position] = answer.row, stamps[position]

    def _follow(self, layout: Layout) -> None:
        """Keeps the answers for the nodes that are as they were."""
        carry = layout.carry(self._edition) if self._edition else None
        work.spend(10 + len(layout) / 20)
        if carry:
            self._seen, self.table = self._seen[carry.source], self.table.take(carry.source, axis=1)
            self._seen[carry.changed] = -1
            self.by_node = list(map(self.by_node.__getitem__, carry.source.tolist()))
        else:
            self._seen, self.table = np.full(len(layout), -1), np.zeros((5, len(layout)), np.int64)
            self.by_node = [None] * len(layout)
        self._edition = layout.edition

    def _answer(self, menu: Menu, stock: Stock, shelf: Shelf) -> Answer:
        # Counters that are left can be equal on nodes that had different amounts to begin with.
        key = menu, stock, untouched(shelf).counters if stock.counters else ()
        if (answer := self._known.get(key)) is None:
            answer = self._work_out(menu, stock, shelf)
            if len(self._known) >= KEPT_ANSWERS:
                self._known.clear()
            self._known[key] = answer
        return answer

    def _work_out(self, menu: Menu, stock: Stock, shelf: Shelf) -> Answer:
        order, question, empty = self._order, self._question, untouched(shelf)
        listed = {resource for resource, has in zip(question.resources, menu.listed, strict=True) if has}
        served = spec_of([each for each in order.served if each.resource not in listed])
        specs = [*(need.spec for need in order.needs), served]
        when_empty = None if stock == empty else self._answer(menu, empty, shelf)
        if (
            when_empty
            and when_empty.choices is None
            and self.refusals[when_empty.row[REFUSAL]].reason != reasons.GAVE_UP
        ):
            return Answer(None, (*when_empty.row[:SERIAL], next(_serials)))
        try:
            choices = Search(specs, question, menu).run(stock)
            reason = reasons.why_not(specs, question, menu, stock) if choices is None else ""
        except GaveUp:
            choices, reason = None, reasons.GAVE_UP
        room, refusal, rank = 0, -1, 0
        if choices is None:
            refusal = self._number(Refused(reason, curable=bool(when_empty and when_empty.choices is not None)))
        else:
            own = [*(need.spec for need in order.needs if not need.shared), served]
            room = max(1, Search(own, question, menu).copies(stock))
            rank = sum({(each.claim, each.ask.name): each.alternative for each in choices}.values())
        most = room if when_empty is None else when_empty.row[ROOM] or (PLENTY if room else 0)
        return Answer(choices, (room, most, refusal, rank, next(_serials)))

    def _number(self, refused: Refused) -> int:
        if refused not in self.refusals:
            self.refusals.append(refused)
        return self.refusals.index(refused)


class AnswersByOrder:
    """An index of the cluster, though only `TakenDevices` follows the placements."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._answers: Recent[Order, Answers] = Recent(KEPT_ORDERS)

    def update(self, placement: Placement, change: int) -> None:
        pass

    def sweep(self) -> None:
        self._answers.sweep()

    def of(self, order: Order) -> Answers:
        answers = self._answers.get(order, lambda: Answers(order))
        answers.catch_up(self._cluster.index(TakenDevices), self._cluster.layout)
        return answers
