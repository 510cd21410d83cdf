"""Lowers the weight of a queue that has used much, and lets that fade."""

import math
from collections.abc import Iterable, Mapping, Sequence

from py_scheduler.engine.sharing.account import Account
from py_scheduler.model.fair_queues import Key

STEP_SECONDS = 300
LEAST_FACTOR = 0.25


class Histories:
    """For each queue, the decayed mean of the share of the cluster that it used beyond its guarantee."""

    def __init__(self, half_life: float) -> None:
        self.stepped = -math.inf  # a multiple of STEP_SECONDS
        self._half_life = half_life
        self._use: dict[str, float] = {}  # by the queue's UID, or by name if it is implicit

    @property
    def next_step(self) -> float:
        return self.stepped + STEP_SECONDS if self._half_life else math.inf

    def of(self, account: Account) -> float:
        return self._use.get(account.spec.uid or account.name, 0.0)

    def adopt(self, accounts: Iterable[Account], now: float) -> None:
        """A queue that we meet for the first time goes on from its status."""
        if not self._use:
            self.stepped = now // STEP_SECONDS * STEP_SECONDS
        known, self._use = self._use, {}
        for spec in (account.spec for account in accounts):
            stored = spec.status.history
            use = min(1.0, max(0.0, stored.use)) * self._kept(self.stepped - stored.time.timestamp()) if stored else 0.0
            identity = spec.uid or spec.ref.name
            self._use[identity] = known.get(identity, use)

    def step(self, accounts: Iterable[Account], stock: Mapping[Key, int], now: float) -> None:
        """Call it before the accounts show what has changed since `next_step`."""
        before, self.stepped = self.stepped, now // STEP_SECONDS * STEP_SECONDS
        kept = self._kept(self.stepped - before)
        for account in accounts:
            beyond = (
                (amount - account.guaranteed.get(key, 0)) / stock[key]
                for key, amount in account.use.items()
                if not key.model and stock.get(key)
            )
            mean = kept * self.of(account) + (1 - kept) * min(1.0, max([0.0, *beyond]))
            self._use[account.spec.uid or account.name] = mean

    def weigh(self, siblings: Sequence[Account], share: float = 1.0) -> None:
        """A queue that has used just its weight's part of `share` has half its weight, so equals stay equal."""
        total = sum(account.spec.weight for account in siblings if account.spec.uid or self.of(account)) or 1
        for account in siblings:
            fair = share * account.spec.weight / total
            account.weight = account.spec.weight * max(LEAST_FACTOR, 0.5 ** (self.of(account) / fair))
            self.weigh(account.children, fair)

    def _kept(self, seconds: float) -> float:
        return 0.5 ** (max(0.0, seconds) / self._half_life) if self._half_life else 0.0
