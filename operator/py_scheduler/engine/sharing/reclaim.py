"""Whom a root may evict under FairQueues.

- In other queues: only borrowers that have had their minimum run time, and only if its own queue then stays within its
  entitlement. They must borrow something that the root asks for.
- In its own queue: pods of lower priority. If the root would itself borrow, only those that borrow.

An *uncharged* unit asks for nothing that is shared, as a pod without accelerators does. It is never protected. A root
within its *guarantee* may evict those of other queues, if borrowers alone don't make room.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.policy import Claim, Rights
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.sharing.borrowers import Unit
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.engine.verdicts import facts
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.pods import Pod

SYSTEM_PRIORITY = 2_000_000_000


class Reclaim:
    """For one attempt."""

    def __init__(
        self, shares: Shares, world: World, account: Account, priority: int, ask: Mapping[Key, int], held: Amounts
    ) -> None:
        """`held` is the room that is kept for other roots of the queue."""
        self._shares, self._world, self._account, self._priority = shares, world, account, priority
        self._ask = {key: amount for key, amount in ask.items() if key in shares.stock}
        self._held = held
        self._entitled, self._use = account.entitled, dict(account.use)
        self._borrowers: dict[str, Pod] = {}  # of other queues, by UID
        self._uncharged: dict[str, Pod] = {}  # likewise
        self._own_borrowers: set[str] = set()  # and its uncharged pods
        self._ahead = amounts()  # what is protected in its own queue before the root would be
        self._ripe_at = math.inf
        self._settling = False  # only a recent change to the queues spares some borrower

    def rights(self, now: float, settled_at: float) -> Rights:
        """Nothing is reclaimed before `settled_at`."""
        account, priority = self._account, self._priority
        has_lower = any(each < priority for each in (*account.priorities, *self._shares.hierarchy.others.priorities))
        if has_lower:
            self._walk_own_queue()
        beyond = self._beyond(self._use, self._ask)
        entitled = not beyond or (has_lower and not self._would_borrow(self._ask))
        if self._ask and entitled and not account.overcommitted:
            self._find_borrowers(now, settled_at)
            if not beyond and self._is_guaranteed(self._use, self._ask):
                self._find_uncharged(now, settled_at)
        claims = list(self._claims(beyond=bool(beyond), has_lower=has_lower))
        return Rights(claims, tuple(self._notes(beyond)), self._ripe_at)

    def _claims(self, *, beyond: bool, has_lower: bool) -> Iterator[Claim]:
        queue, others = self._account.name, self._borrowers | self._uncharged
        if self._borrowers and not beyond:
            yield self._claim_on(self._borrowers)
        if self._uncharged:
            yield self._claim_on(others)
        if others and has_lower:
            below = max(self._priority, *(pod.priority + 1 for pod in others.values()))
            yield Claim(below, lambda pod: pod.uid in others or self._is_own(pod), self._every, self._accepts, queue)
        if has_lower:
            yield Claim(self._priority, self._is_own, self._every, self._accepts)

    def _claim_on(self, pods: Mapping[str, Pod]) -> Claim:
        below = 1 + max(pod.priority for pod in pods.values())
        return Claim(below, lambda pod: pod.uid in pods, pods.values, self._accepts, self._account.name, only_pods=True)

    def _notes(self, beyond: Key | None) -> Iterator[facts.Note]:
        name = self._account.name
        if beyond:
            used = self._use.get(beyond, 0) + self._held[beyond]
            yield facts.BeyondShare(name, beyond, used, self._entitled.get(beyond, 0), self._ask[beyond])
        elif self._ripe_at < math.inf:
            yield facts.BorrowersTooYoung(name, self._settling)
        elif self._ask:
            yield facts.NothingToReclaim(name, bool(self._account.overcommitted))

    def _beyond(self, use: Mapping[Key, int], more: Mapping[Key, int]) -> Key | None:
        """A key in which that is more than the entitlement."""
        over = (key for key, n in more.items() if use.get(key, 0) + self._held[key] + n > self._entitled.get(key, 0))
        return next(over, None)

    def _would_borrow(self, more: Mapping[Key, int]) -> bool:
        return not more or self._beyond(self._ahead, more) is not None

    def _walk_own_queue(self) -> None:
        for unit in work.each(self._shares.units(self._account), 1):
            if unit.borrows or not unit.charges:
                self._own_borrowers.update(pod.uid for pod in unit.pods)
            elif unit.priority >= self._priority:
                for key, amount in unit.charges.items():
                    self._ahead[key] += amount

    def _is_guaranteed(self, use: Mapping[Key, int], more: Mapping[Key, int]) -> bool:
        guaranteed = self._account.guaranteed
        fits = [
            use.get(key, 0) + self._held[key] + n <= guaranteed[key] for key, n in more.items() if key in guaranteed
        ]
        return bool(fits) and all(fits)

    def _find_borrowers(self, now: float, settled_at: float) -> None:
        for other in filter(self._shares.borrows, self._others(self._shares.strained())):
            units = (
                unit for unit in work.each(self._shares.units(other), 0.3) if not unit.borrows.isdisjoint(self._ask)
            )
            self._borrowers |= self._ripe(units, other.min_runtime, now, settled_at)

    def _find_uncharged(self, now: float, settled_at: float) -> None:
        for other in self._others(self._shares.books.with_uncharged):
            units = (unit for unit in work.each(self._shares.units(other), 0.3) if not unit.charges)
            self._uncharged |= self._ripe(units, other.min_runtime, now, settled_at)

    def _others(self, accounts: set[Account]) -> Iterator[Account]:
        return work.each(sorted(accounts - {self._account}, key=lambda each: each.name), 2)

    def _ripe(self, units: Iterable[Unit], patience: float, now: float, settled_at: float) -> dict[str, Pod]:
        """The pods that may be evicted now, by UID. It notes when the next of the others may."""
        found: dict[str, Pod] = {}
        for unit in (unit for unit in units if unit.priority < SYSTEM_PRIORITY):
            if (ripe_at := max(unit.start + patience, settled_at)) <= now:
                found.update((pod.uid, pod) for pod in unit.pods if pod.priority < SYSTEM_PRIORITY)
            else:
                self._ripe_at = min(self._ripe_at, ripe_at)
                self._settling |= unit.start + patience <= now
        return found

    def _is_own(self, pod: Pod) -> bool:
        """Other schedulers' pods are in no queue, and count as its own."""
        if pod.priority >= self._priority:
            return False
        if pod.uid not in self._account.running:
            return pod.scheduler not in self._world.forest.scheduler_names
        return pod.uid in self._own_borrowers or not self._would_borrow(self._ask)

    def _every(self) -> Iterable[Pod]:
        return [*self._borrowers.values(), *filter(None, map(self._world.pods.get, self._account.running))]

    def _accepts(self, placements: Sequence[Placement], victims: Sequence[Pod]) -> bool:
        plan = self._shares.charges((pod, node) for pod, node, _ in placements)
        # A root that may use any model is entitled to the resource, wherever it lands.
        more = {key: n for key, n in plan.items() if key in self._ask or (not key.model and key in self._shares.stock)}
        own = [pod for pod in victims if pod.uid in self._account.running]
        if any(pod.uid not in self._own_borrowers for pod in own) and self._would_borrow(more):
            return False
        freed = self._shares.charges((pod, pod.node or "") for pod in own)
        staying = {key: amount - freed[key] for key, amount in self._use.items()}
        if any(pod.uid in self._uncharged for pod in victims):
            return self._is_guaranteed(staying, more) and self._beyond(staying, more) is None
        return not any(pod.uid in self._borrowers for pod in victims) or self._beyond(staying, more) is None
