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

    def put(self, leaf: Account, standing: int, head: Order | None) -> None:
        """With no `head`, the queue has no root that is ready."""
        for account in leaf.path:
            if account is not leaf:
                standing, _, head = below.lowest if (below := self._below[account]) else (standing, 0, None)
            if head is None:
                self._below[account.parent].discard(account)
            else:
                self._below[account.parent].put(account, (standing, served(account), head))

    @property
    def first(self) -> Order:
        head: Order = self._below[None].lowest[2]
        return head


def served(account: Account) -> float:
    """Use over entitlement, of the resource for which that is highest."""
    most = 0.0
    for key, entitled in account.entitled.items():
        if not key.model:
            most = max(most, account.use[key] / entitled if entitled else math.inf)
    return most
