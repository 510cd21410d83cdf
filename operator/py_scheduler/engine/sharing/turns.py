"""Which queue goes next: one whose first root is within its guarantee, and then level by level the least served."""

import math
from collections import defaultdict

from py_scheduler.engine.queue import Order
from py_scheduler.engine.ranking import Ranking
from py_scheduler.engine.sharing.account import Account

SYSTEM, GUARANTEED, OTHER = range(3)


class Turns:
    def __init__(self) -> None:
        self._below: defaultdict[Account | None, Ranking[Account]] = defaultdict(Ranking)
        self._outdated: dict[Account, None] = {}  # parents whose rank is yet to follow their children's

    def put(self, account: Account, standing: int, head: Order | None) -> None:
        """With no `head`, the queue has no root that is ready."""
        parent = account.parent
        if head is None:
            self._below[parent].discard(account)
        else:
            self._below[parent].put(account, (standing, served(account), head))
        if parent is not None:
            self._outdated[parent] = None

    def first(self) -> Order:
        while self._outdated:
            parent, _ = self._outdated.popitem()
            standing, _, head = below.lowest if (below := self._below[parent]) else (OTHER, 0, None)
            self.put(parent, standing, head)
        first: Order = self._below[None].lowest[2]
        return first


def served(account: Account) -> float:
    """Use over entitlement, of the resource for which that is highest."""
    most = 0.0
    for key, entitled in account.entitled.items():
        if not key.model and (part := account.use[key] / entitled if entitled else math.inf) > most:
            most = part
    return most
